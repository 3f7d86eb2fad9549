/* One triangular matrix and many right-hand sides. The first row's inner loop is skipped. */
#include "sized.h"

KERNEL void kernel(int n, int m, const float l[n][n], float b[n][m]) {
  FOR(c, 0, m) FOR(i, 0, n) {
    FOR(k, 0, i) b[i][c] -= l[i][k] * b[k][c];
    b[i][c] /= l[i][i];
  }
}

MAIN {
  RANDOM(float, l, n * n);
  RANDOM(float, b, n * m);
  FOR(i, 0, n) l[i * n + i] += n;
  kernel(n, m, (void *)l, (void *)b);
  PRINT_DIGEST(b, n * m);
}
