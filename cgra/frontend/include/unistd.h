#pragma once
#include <features.h>

#pragma push_macro("encrypt")
#pragma push_macro("optreset")
#pragma push_macro("pipe2")
#pragma push_macro("swab")
#undef encrypt
#define encrypt __musl_encrypt
#undef optreset
#define optreset __musl_optreset
#if !defined _GNU_SOURCE
#undef pipe2
#define pipe2 __musl_pipe2
#endif
#if !defined _XOPEN_SOURCE
#undef swab
#define swab __musl_swab
#endif
#include_next <unistd.h>
#pragma pop_macro("encrypt")
#pragma pop_macro("optreset")
#pragma pop_macro("pipe2")
#pragma pop_macro("swab")

#define __NEED_socklen_t
#include <bits/alltypes.h>

#ifdef _GNU_SOURCE
#define TEMP_FAILURE_RETRY(call)                             \
  ({                                                         \
    long __outcome;                                          \
    while ((__outcome = (call)) == -1 && errno == EINTR) {}  \
    __outcome;                                               \
  })
#endif
