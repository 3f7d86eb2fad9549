/* The parts of C whose IR differs most between targets. It prints the same everywhere. */
#include <assert.h>
#include <complex.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

typedef struct { double x, y, z; int tag; } big;
typedef struct { float x, y; } pair;

static volatile int minus_three = -3;
static struct { jmp_buf place; long after; } jump = {.after = 42};
static _Thread_local int per_thread = 7;
static int constructed;

__attribute__((constructor)) static void construct(void) { constructed = 11; }
static void farewell(void) { puts("farewell"); }

APART big scaled(big b, double k) {
  b.x *= k, b.y *= k, b.z *= k, b.tag++;
  return b;
}

APART pair swapped(pair p) { return (pair){p.y, p.x}; }

APART double total(const char *kinds, ...) {
  va_list rest, again;
  va_start(rest, kinds);
  va_copy(again, rest);
  double sum = va_arg(again, int);
  for (; *kinds; kinds++)
    sum += *kinds == 'i' ? va_arg(rest, int) : *kinds == 'L' ? (double)va_arg(rest, long double) : va_arg(rest, double);
  va_end(again);
  va_end(rest);
  return sum;
}

APART void say(const char *format, ...) {
  char text[100];
  va_list rest;
  va_start(rest, format);
  vsnprintf(text, sizeof text, format, rest);
  va_end(rest);
  puts(text);
}

APART void dive(int depth) {
  if (depth == 0) longjmp(jump.place, 5);
  dive(depth - 1);
  puts("not reached");
}

static int ascending(const void *a, const void *b) { return (int)(*(const long *)a - *(const long *)b); }

static int by_x(const void *a, const void *b) { return ((const pair *)a)->x - ((const pair *)b)->x; }

int main(void) {
  atexit(farewell);
  big b = {1, 2, 3, 4}, c = scaled(b, minus_three);
  pair p = swapped((pair){1.5f, minus_three});
  printf("%g %g %d %g %g\n", b.x, c.z, c.tag, p.x, p.y);
  printf("%g\n", total("idiLdiiiiiidddddddd", -1, 2.5, 3, 4.25L, 5.0, 1, 2, 3, 4, 5, 6, 1., 2., 3., 4., 5., 6., 7., 8.));
  say("%d %s %.2f %ld", minus_three, "text", 0.5, 1L << 40);

  long double third = 1.0L / minus_three;
  printf("%.15Lf %.15Lf %d\n", third * 2.5L, sqrtl(fabsl(third)), (int)(third * -30.5L));
  float complex z = (1 + 2 * I) * minus_three, w = z * z / (z + 1);
  printf("%.3f %.3f %.3f %.3f\n", crealf(w), cimagf(cexpf(w / 9)), cabsf(z), creal(csqrt(z)));
  printf("%.6f %.6f %g %g %g\n", sin(minus_three), pow(1.5, minus_three), floor(minus_three / 2.0),
         fmin(minus_three, NAN), round(minus_three * 0.5));

  long numbers[] = {5, -7, 1L << 20, 0, minus_three};
  qsort(numbers, 5, sizeof *numbers, ascending);
  for (int i = 0; i < 5; i++) printf("%ld ", numbers[i]);
  int (*volatile magnitude)(int) = abs;
  volatile long wide = (1L << 40) - 9;
  div_t parts = div(minus_three * 7, 4);
  printf("%d %d %d %g\n", magnitude((int)wide), parts.quot, parts.rem, ldexp(1, (int)wide));

  printf("%d ", rand());
  srand(-5);
  pair ties[40];
  for (int i = 0; i < 40; i++) ties[i] = (pair){rand() % 4, i};
  qsort(ties, 40, sizeof *ties, by_x);
  for (int i = 0; i < 40; i++) printf("%g ", ties[i].y);

  int number;
  char word[16], copy[32];
  assert(sscanf("-12 Hello", "%d %15s", &number, word) == 2);
  strcpy(copy, word);
  strcat(copy, "!");
  char *owned = strdup(copy);
  errno = 0;
  long huge = strtol("99999999999999999999", NULL, 10);
  printf("%d %s %d %c %d\n", number, owned, !!isalpha(word[0]), toupper(word[1]), huge == LONG_MAX && errno == ERANGE);
  free(owned);

  int code = setjmp(jump.place);
  if (!code) dive(3);
  atomic_int counter = 1;
  atomic_fetch_add(&counter, minus_three);
  unsigned __int128 square = (unsigned __int128)wide * wide;
  printf("%ld %d %d %d %llx\n", jump.after, counter, per_thread, constructed, (unsigned long long)(square / 1000 >> 32));
  __asm__ volatile("" : : "r"(word) : "memory");
  return 3;
}
