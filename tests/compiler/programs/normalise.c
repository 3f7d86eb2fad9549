/* Sibling inner loops that hand a value to each other. */
#include "sized.h"

KERNEL void kernel(int n, int m, const float *a, float *b) {
  FOR(i, 0, n) {
    float sum = 0;
    FOR(j, 0, m) sum += a[i * m + j] * a[i * m + j];
    FOR(j, 0, m) b[i * m + j] = a[i * m + j] / sqrtf(sum);
  }
}

MAIN {
  RANDOM(float, a, n * m); RANDOM(float, b, n * m);
  kernel(n, m, a, b);
  PRINT_DIGEST(b, n * m);
}
