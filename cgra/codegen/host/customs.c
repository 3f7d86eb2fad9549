/* Where C leaves a choice that shows in a program's output, the choice that glibc makes, so that
   a program prints here what it prints on the user's own machine. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WEAK __attribute__((weak))

/* The additive generator r[i] = r[i - 31] + r[i - 3], seeded by Park and Miller's. */
#define LONG_LAG 31
#define SHORT_LAG 3
static uint32_t history[LONG_LAG];
static int oldest = -1;

static void seed_with(unsigned seed);

static long next_random(void) {
  if (oldest < 0) seed_with(1);
  int recent = oldest < SHORT_LAG ? oldest + LONG_LAG - SHORT_LAG : oldest - SHORT_LAG;
  uint32_t value = history[oldest] += history[recent];
  if (++oldest == LONG_LAG) oldest = 0;
  return value >> 1;
}

static void seed_with(unsigned seed) {
  int64_t value = seed ? (int32_t)seed : 1;
  for (int i = 0; i < LONG_LAG; i++) {
    history[i] = value;
    value = (16807 * value % INT32_MAX + INT32_MAX) % INT32_MAX;
  }
  oldest = SHORT_LAG;
  for (int i = 0; i < 10 * LONG_LAG; i++) next_random();
}

WEAK long random(void) { return next_random(); }
WEAK int rand(void) { return next_random(); }
WEAK void srandom(unsigned seed) { seed_with(seed); }
WEAK void srand(unsigned seed) { seed_with(seed); }

/* The library's own drops the upper 16 bits of the seed. */
WEAK void srand48(long seed) { seed48((unsigned short[]){0x330E, seed, seed >> 16}); }

/* A merge sort: elements that compare equal keep their order. */
typedef int comparison(const void *, const void *);

static void merge_sort(char *first, size_t count, size_t size, comparison *compare, char *spare) {
  if (count < 2) return;
  char *middle = first + count / 2 * size, *end = first + count * size;
  merge_sort(first, count / 2, size, compare, spare);
  merge_sort(middle, count - count / 2, size, compare, spare);
  char *left = first, *right = middle, *next = spare;
  for (; left < middle && right < end; next += size) {
    char **lesser = compare(left, right) <= 0 ? &left : &right;
    memcpy(next, *lesser, size);
    *lesser += size;
  }
  memcpy(next, left, middle - left);
  memcpy(first, spare, right - first);
}

WEAK void qsort(void *first, size_t count, size_t size, comparison *compare) {
  char *spare = malloc(count * size);
  if (spare)
    merge_sort(first, count, size, compare, spare);
  else
    qsort_r(first, count, size, (int (*)(const void *, const void *, void *))compare, NULL);
  free(spare);
}

/* The library's own accept a closed descriptor, and an address in the middle of a page. */
WEAK int dup2(int old, int new) {
  if (old == new) return syscall(SYS_fcntl, old, F_GETFD) < 0 ? -1 : new;
  return syscall(SYS_dup3, old, new, 0);
}

WEAK int mprotect(void *start, size_t bytes, int protection) {
  return syscall(SYS_mprotect, start, bytes, protection);
}
