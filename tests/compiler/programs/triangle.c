/* An inner bound that grows with the outer counter. */
#include "sized.h"

KERNEL void kernel(int n, int m, const int *a, int *c) {
  FOR(i, 0, n) FOR(j, 0, i) {
    int sum = 0;
    FOR(k, 0, m) sum += a[i * m + k] * a[j * m + k];
    c[i * n + j] += sum;
  }
}

MAIN {
  RANDOM(int, a, n * m); RANDOM(int, c, n * n);
  kernel(n, m, a, c);
  PRINT_DIGEST(c, n * n);
}
