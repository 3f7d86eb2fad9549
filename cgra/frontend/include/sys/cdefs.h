/* glibc's own spellings, which have leaked into programs. Every header of its shows them. */
#pragma once
#include <features.h>

#ifdef __cplusplus
#define __BEGIN_DECLS extern "C" {
#define __END_DECLS }
#else
#define __BEGIN_DECLS
#define __END_DECLS
#endif

#define __WORDSIZE 64
#define __THROW
#define __THROWNL
#define __P(parameters) parameters
#define __CONCAT(left, right) left##right
#define __STRING(text) #text
#define __GNUC_PREREQ(major, minor) (__GNUC__ * 1000 + __GNUC_MINOR__ >= (major) * 1000 + (minor))
#define __glibc_likely(condition) __builtin_expect((condition), 1)
#define __glibc_unlikely(condition) __builtin_expect((condition), 0)
#define __nonnull(positions) __attribute__((__nonnull__ positions))
#define __attribute_const__ __attribute__((__const__))
#define __attribute_malloc__ __attribute__((__malloc__))
#define __attribute_maybe_unused__ __attribute__((__unused__))
#define __attribute_noinline__ __attribute__((__noinline__))
#define __attribute_pure__ __attribute__((__pure__))
#define __attribute_used__ __attribute__((__used__))
#define __wur
#undef __always_inline
#define __always_inline __inline __attribute__((__always_inline__))

typedef __INT8_TYPE__ __int8_t;
typedef __INT16_TYPE__ __int16_t;
typedef __INT32_TYPE__ __int32_t;
typedef __INT64_TYPE__ __int64_t;
typedef __UINT8_TYPE__ __uint8_t;
typedef __UINT16_TYPE__ __uint16_t;
typedef __UINT32_TYPE__ __uint32_t;
typedef __UINT64_TYPE__ __uint64_t;
typedef long __clock_t, __intptr_t, __off_t, __off64_t, __ssize_t, __suseconds_t, __time_t;
typedef int __pid_t;
typedef unsigned __mode_t, __useconds_t;
