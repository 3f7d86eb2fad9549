/* Rows that are independent but for their scratch line, whose last contents are results too. */
#include "sized.h"

KERNEL void kernel(int n, int m, float a[n][m], float *line) {
  FOR(i, 0, n) {
    FOR(j, 0, m) line[j] = a[i][j] * a[i][j] + 1;
    FOR(j, 0, m) a[i][j] = line[m - 1 - j];
  }
}

MAIN {
  RANDOM(float, a, n * m);
  RANDOM(float, line, m);
  kernel(n, m, (void *)a, line);
  PRINT_DIGEST(a, n * m);
  PRINT_DIGEST(line, m);
}
