/* Integer sums over two inner loops, none of which divides by its copies. */
#include "sized.h"

KERNEL void kernel(int n, int m, const uint8_t *in, const int *taps, int *out) {
  FOR(y, 0, n - m + 1) FOR(x, 0, n - m + 1) {
    int sum = 0;
    FOR(i, 0, m) FOR(j, 0, m) sum += abs(in[(y + i) * n + x + j] - taps[i * m + j]);
    out[y * n + x] = sum;
  }
}

MAIN {
  RANDOM(uint8_t, in, n * n); RANDOM(int, taps, m * m); RANDOM(int, out, n * n);
  kernel(n, m, in, taps, out);
  PRINT_DIGEST(out, n * n);
}
