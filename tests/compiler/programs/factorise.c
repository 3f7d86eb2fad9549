/* Cholesky's method as textbooks write it: every entry is a dot product of earlier ones. */
#include "sized.h"

KERNEL void kernel(int n, int pitch, double *a) {
  FOR(j, 0, n) {
    double s = a[j * pitch + j];
    FOR(k, 0, j) s -= a[j * pitch + k] * a[j * pitch + k];
    a[j * pitch + j] = sqrt(s);
    FOR(i, j + 1, n) {
      double t = a[i * pitch + j];
      FOR(k, 0, j) t -= a[i * pitch + k] * a[j * pitch + k];
      a[i * pitch + j] = t / a[j * pitch + j];
    }
  }
}

MAIN {
  RANDOM(double, a, n * m);
  FOR(i, 0, n) a[i * m + i] += n;
  kernel(n, m, a);
  PRINT_DIGEST(a, n * m);
}
