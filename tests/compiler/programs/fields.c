/* Several sweeps a step over arrays that stay in the scratchpads, with halos to exchange. */
#include "sized.h"

KERNEL void kernel(int n, int m, float e[n][m], float h[n][m], const float *source) {
  FOR(t, 0, 5) {
    FOR(j, 0, m) e[0][j] = source[t];
    FOR(i, 1, n) FOR(j, 0, m) e[i][j] -= 0.5f * (h[i][j] - h[i - 1][j]);
    FOR(i, 0, n - 2) FOR(j, 0, m - 1) h[i][j] -= 0.3f * (e[i + 2][j] - e[i][j + 1]);
  }
}

MAIN {
  RANDOM(float, e, n * m); RANDOM(float, h, n * m); RANDOM(float, source, 5);
  kernel(n, m, (void *)e, (void *)h, source);
  PRINT_DIGEST(e, n * m);
  PRINT_DIGEST(h, n * m);
}
