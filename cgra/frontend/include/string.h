#pragma once
#include <features.h>

#pragma push_macro("strlcpy")
#pragma push_macro("strlcat")
#pragma push_macro("memmem")
#pragma push_macro("strndup")
#pragma push_macro("strnlen")
#pragma push_macro("stpcpy")
#if !defined __cplusplus
#undef strlcpy
#define strlcpy __musl_strlcpy
#undef strlcat
#define strlcat __musl_strlcat
#endif
#if !defined _GNU_SOURCE
#undef memmem
#define memmem __musl_memmem
#endif
#if _POSIX_C_SOURCE + 0 < 200809L
#undef strndup
#define strndup __musl_strndup
#undef strnlen
#define strnlen __musl_strnlen
#undef stpcpy
#define stpcpy __musl_stpcpy
#endif
#include_next <string.h>
#pragma pop_macro("strlcpy")
#pragma pop_macro("strlcat")
#pragma pop_macro("memmem")
#pragma pop_macro("strndup")
#pragma pop_macro("strnlen")
#pragma pop_macro("stpcpy")
