/* Names that glibc leaves to the program, and musl's headers would take. */
#define memmem found_in
#include <byteswap.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef unsigned long long uint64_t;
static const double HUGE = 1e30, MAXFLOAT = 2;
enum { ARG_MAX = 3, LONG_BIT, WORD_BIT };
static int strlcpy = 1, fgetln = 2, asprintf = 3, stime = 4, encrypt = 5, setkey = 6, swab = 7;
static int memmem = 8, qsort_r = 9, pow10 = 10, error = 11, pipe2 = 12;

#ifndef _DEFAULT_SOURCE
static int getline = 13, strndup = 14, uint = 15, y1 = 16;
#else
double gamma(double x) { return x + lgamma(x); }
#endif

int main(void) {
  printf("%g %d ", HUGE * MAXFLOAT, ARG_MAX + LONG_BIT + WORD_BIT + found_in + error + pipe2);
  printf("%d ", strlcpy + fgetln + asprintf + stime + encrypt + setkey + swab + qsort_r + pow10);
#ifndef _DEFAULT_SOURCE
  printf("%d\n", getline + strndup + uint + y1);
#else
  printf("%g\n", gamma(strlcpy));
#endif
}
