/* Loops whose bounds, taken one by one, reach past the arrays: a last block, and p / m with p % m. */
#include "sized.h"

KERNEL void kernel(int n, int m, const float *a, float *b, float *c) {
  for (int block = 0; block < n * m; block += 1024)
    FOR(i, block, block + 1024 < n * m ? block + 1024 : n * m) b[i] = a[i] * a[i] + block;
  FOR(p, 0, n * m) c[p % m * n + p / m] = p % m ? a[p] : 1;
}

MAIN {
  RANDOM(float, b, n * m); RANDOM(float, c, n * m); RANDOM(float, a, n * m);
  kernel(n, m, a, b, c);
  PRINT_DIGEST(b, n * m);
  PRINT_DIGEST(c, n * m);
}
