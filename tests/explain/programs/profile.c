/* Host time in loops, in library calls, in a callback and outside any loop. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
float x[1024], y[1024];
int keys[64];

static inline void activate(float *v, int n) {
  for (int i = 0; i < n; i++) v[i] = lgammaf(v[i]);
}

static inline void scale(float *v, int n) {
  for (int i = 0; i < n; i++) v[i] = v[i] * v[i] + 1;
}

static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

__attribute__((noinline)) int ways(int n) { return n < 2 ? 1 : ways(n - 1) ^ ways(n - 2) * 3; }

__attribute__((noinline)) int kernel(int n) {
  activate(x, n / 4);
  activate(y, n);
  scale(x, n), scale(y, n);
  qsort(keys, 64, sizeof *keys, compare);
  if (n < 0) scale(x + 1, -n);
  return ways(14);
}

int main(int argc, char **argv) {
  for (int i = 0; i < 1024; i++) x[i] = y[i] = 1 + i % 5, keys[i % 64] = i * 37 % 101;
  printf("%d\n", kernel(1024 * argc));
}
