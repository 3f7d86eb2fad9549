/* Each row needs what lies ahead in the row before, so rows cannot run side by side. */
#include "sized.h"

KERNEL void kernel(int n, int m, unsigned a[n][m]) {
  FOR(i, 1, n) FOR(j, 0, m - 2) a[i][j] = a[i - 1][j + 2] * 3 + a[i - 1][j] * a[i][j];
}

MAIN {
  RANDOM(unsigned, a, n * m);
  kernel(n, m, (void *)a);
  PRINT_DIGEST(a, n * m);
}
