/* Strides and directions that only the run knows. */
#include "sized.h"

KERNEL void kernel(int n, int step, const int *x, int *y) {
  FOR(i, 0, n) y[n - 1 - i] += x[i * step] - i;
}

MAIN {
  RANDOM(int, x, 2 * n * abs(m) + 1); RANDOM(int, y, n);
  kernel(n, m, x + n * abs(m), y);
  PRINT_DIGEST(y, n);
}
