/* A box filter that finds the border by letting unsigned coordinates wrap. */
#include "sized.h"

KERNEL void kernel(unsigned n, unsigned m, const uint8_t *in, uint8_t *out) {
  for (unsigned y = 0; y < n; y++)
    for (unsigned x = 0; x < m; x++) {
      unsigned sum = 0;
      FOR(dy, -1, 2) FOR(dx, -1, 2) if (y + dy < n && x + dx < m) sum += in[(y + dy) * m + x + dx];
      out[y * m + x] = sum / 9;
    }
}

MAIN {
  RANDOM(uint8_t, in, n * m); RANDOM(uint8_t, out, n * m);
  kernel(n, m, in, out);
  PRINT_DIGEST(out, n * m);
}
