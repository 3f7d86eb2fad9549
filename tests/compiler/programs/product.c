/* A matrix product whose rows may be longer than a scratchpad. */
#include "sized.h"

KERNEL void kernel(int n, int m, const float *a, const float *b, float *c) {
  FOR(i, 0, n) FOR(j, 0, n) {
    float sum = c[i * n + j];
    FOR(k, 0, m) sum += a[i * m + k] * b[k * n + j];
    c[i * n + j] = sum;
  }
}

MAIN {
  RANDOM(float, a, n * m); RANDOM(float, b, n * m); RANDOM(float, c, n * n);
  kernel(n, m, a, b, c);
  PRINT_DIGEST(c, n * n);
}
