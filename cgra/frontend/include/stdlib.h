#pragma once
#include <features.h>

#pragma push_macro("setkey")
#pragma push_macro("qsort_r")
#undef setkey
#define setkey __musl_setkey
#if !defined _GNU_SOURCE
#undef qsort_r
#define qsort_r __musl_qsort_r
#endif
#include_next <stdlib.h>
#pragma pop_macro("setkey")
#pragma pop_macro("qsort_r")

typedef int (*__compar_fn_t)(const void *, const void *);
#ifdef _GNU_SOURCE
typedef __compar_fn_t comparison_fn_t;
#endif

#ifdef _DEFAULT_SOURCE
#include <sys/types.h>

struct drand48_data {
  unsigned short __state[3];
};

__BEGIN_DECLS
int srand48_r(long, struct drand48_data *);
int drand48_r(struct drand48_data *, double *);
int lrand48_r(struct drand48_data *, long *);
int mrand48_r(struct drand48_data *, long *);
char *ecvt(double, int, int *, int *);
char *fcvt(double, int, int *, int *);
char *gcvt(double, int, char *);
long long strtoq(const char *, char **, int);
unsigned long long strtouq(const char *, char **, int);
__END_DECLS
#endif
