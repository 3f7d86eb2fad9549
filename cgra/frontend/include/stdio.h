#pragma once
#include <features.h>

#pragma push_macro("fgetln")
#pragma push_macro("asprintf")
#pragma push_macro("vasprintf")
#pragma push_macro("getline")
#pragma push_macro("getdelim")
#pragma push_macro("dprintf")
#undef fgetln
#define fgetln __musl_fgetln
#if !defined _GNU_SOURCE
#undef asprintf
#define asprintf __musl_asprintf
#undef vasprintf
#define vasprintf __musl_vasprintf
#endif
#if _POSIX_C_SOURCE + 0 < 200809L
#undef getline
#define getline __musl_getline
#undef getdelim
#define getdelim __musl_getdelim
#undef dprintf
#define dprintf __musl_dprintf
#endif
#include_next <stdio.h>
#pragma pop_macro("fgetln")
#pragma pop_macro("asprintf")
#pragma pop_macro("vasprintf")
#pragma pop_macro("getline")
#pragma pop_macro("getdelim")
#pragma pop_macro("dprintf")
