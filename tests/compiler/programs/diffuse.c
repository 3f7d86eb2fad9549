/* One dimension, and pointers that swap after each step. */
#include "sized.h"

KERNEL void kernel(int n, int steps, double *a, double *b) {
  FOR(t, 0, steps) {
    FOR(i, 1, n - 1) b[i] = (a[i - 1] + a[i] + a[i + 1]) * 0.333;
    double *swap = a;
    a = b, b = swap;
  }
}

MAIN {
  RANDOM(double, a, n); RANDOM(double, b, n);
  kernel(n, m, a, b);
  PRINT_DIGEST(a, n);
  PRINT_DIGEST(b, n);
}
