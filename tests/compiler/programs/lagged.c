/* A dependence whose distance is a parameter: near, far, or past the end. */
#include "sized.h"

KERNEL void kernel(int n, int lag, unsigned *a) { FOR(i, 0, n) a[i + lag] += a[i] * 3; }

MAIN {
  RANDOM(unsigned, a, n + m);
  kernel(n, m, a);
  PRINT_DIGEST(a, n + m);
}
