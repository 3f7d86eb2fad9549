/* Gaussian elimination: every cluster needs the pivot row. */
#include "sized.h"

KERNEL void kernel(int n, int m, float a[n][m]) {
  FOR(k, 0, n - 1) {
    FOR(i, k + 1, n) a[i][k] /= a[k][k];
    FOR(i, k + 1, n) FOR(j, k + 1, m) a[i][j] -= a[i][k] * a[k][j];
  }
}

MAIN {
  RANDOM(float, a, n * m);
  FOR(i, 0, n) a[i * m + i] += n;
  kernel(n, m, (void *)a);
  PRINT_DIGEST(a, n * m);
}
