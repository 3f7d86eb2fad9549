/* Pixels of three bytes, changed in place and from a source that is m bytes behind. */
#include "sized.h"

KERNEL void kernel(int n, const unsigned char *in, unsigned char *out) {
  FOR(i, 0, n) {
    out[3 * i] = 255 - in[3 * i];
    out[3 * i + 1] = in[3 * i + 1] + in[3 * i + 2];
    out[3 * i + 2] = in[3 * i + 2] >> 1;
  }
}

MAIN {
  RANDOM(uint8_t, image, 3 * n + m);
  kernel(n, image, image + m);
  PRINT_DIGEST(image, 3 * n + m);
}
