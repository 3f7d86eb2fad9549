#pragma once
#include <features.h>

#pragma push_macro("stime")
#undef stime
#define stime __musl_stime
#include_next <time.h>
#pragma pop_macro("stime")

#ifdef _DEFAULT_SOURCE
__BEGIN_DECLS
time_t timelocal(struct tm *);
__END_DECLS
#endif

#ifdef _GNU_SOURCE
#define __NEED_suseconds_t
#define __NEED_struct_timeval
#include <bits/alltypes.h>
#endif
