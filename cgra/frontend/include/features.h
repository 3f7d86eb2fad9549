/* The headers in this folder stand before musl's, and make each show the names that glibc's does.
   Where musl's shows a name that glibc leaves to the program, they rename it out of the way.

   This one chooses features by the rules of feature_test_macros(7). */
#pragma once

#if defined _BSD_SOURCE || defined _SVID_SOURCE || defined _GNU_SOURCE ||                  \
    !(defined _POSIX_SOURCE || defined _POSIX_C_SOURCE || defined _XOPEN_SOURCE ||         \
      defined _ISOC99_SOURCE || defined _ISOC11_SOURCE || defined __STRICT_ANSI__)
#undef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1
#endif

#ifdef _GNU_SOURCE
#undef _XOPEN_SOURCE
#define _XOPEN_SOURCE 700
#undef _LARGEFILE64_SOURCE
#define _LARGEFILE64_SOURCE 1
#endif

#ifdef _DEFAULT_SOURCE
#undef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L
#elif !defined _POSIX_C_SOURCE && !defined _POSIX_SOURCE
#if !defined _XOPEN_SOURCE || _XOPEN_SOURCE + 0 >= 700
#define _POSIX_C_SOURCE 200809L
#elif _XOPEN_SOURCE + 0 >= 600
#define _POSIX_C_SOURCE 200112L
#else
#define _POSIX_C_SOURCE 199506L
#endif
#endif

#if defined _POSIX_C_SOURCE && !defined _POSIX_SOURCE
#define _POSIX_SOURCE 1
#endif

#include_next <features.h>
#include <sys/cdefs.h>
