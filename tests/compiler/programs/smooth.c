/* A stencil with a halo, which must leave the border of its output alone. */
#include "sized.h"

KERNEL void kernel(int n, int m, const uint8_t *in, uint8_t *out) {
  FOR(y, 1, n - 1) FOR(x, 2, m - 2) {
    const uint8_t *p = in + y * m + x;
    out[y * m + x] = (p[-2] + p[-1] + p[0] + p[1] + p[2] + p[-m] + p[m]) / 7;
  }
}

MAIN {
  RANDOM(uint8_t, in, n * m); RANDOM(uint8_t, out, n * m);
  kernel(n, m, in, out);
  PRINT_DIGEST(out, n * m);
}
