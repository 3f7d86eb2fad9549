/* Every width and signedness, with divisors that are constants and that are not. */
#include "sized.h"

#define ALL(type, x, y)                                                                   \
  ((type)((type)x / 7) ^ (type)((type)x % 10) ^ (type)((type)x / -4) * 3 ^                \
   (type)((type)x / (type)(y & 63 | 2)) * 5 ^ (type)((type)x >> (y & 7)) * 9 ^            \
   ((type)x < (type)y) * 17 ^ (type)((type)x > (type)y ? x : y) * 33)

KERNEL void kernel(int n, const int64_t *a, const int64_t *b, int64_t (*out)[7]) {
  FOR(i, 0, n) {
    int64_t x = a[i], y = b[i];
    out[i][0] = ALL(int8_t, x, y) + ALL(uint8_t, x, y);
    out[i][1] = ALL(int16_t, x, y) + ALL(uint16_t, x, y);
    out[i][2] = ALL(uint32_t, x, y);
    out[i][3] = (int32_t)x / 7 + (int32_t)x % 1000 + (int32_t)y / -8;
    out[i][4] = x / 16 ^ x % 9 ^ (uint64_t)y / 10;
    out[i][5] = __builtin_clz(x | 1) + __builtin_ctzll(y | 1 << 20) + __builtin_popcount(y);
    out[i][6] = __builtin_bswap32(x) ^ __builtin_bswap16(y) ^ __builtin_rotateleft8(x, y);
  }
}

MAIN {
  int64_t edges[] = {0, -1, 1, 127, 128, 32768, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN + 1};
  RANDOM(int64_t, a, n); RANDOM(int64_t, b, n); RANDOM(int64_t, out, 7 * n);
  FILL(a, n, i % m ? (int64_t)((uint64_t)rand32() << 32 | rand32()) : edges[rand32() % 10]);
  FILL(b, n, i % m ? (int64_t)((uint64_t)rand32() << 32 | rand32()) : edges[rand32() % 10]);
  kernel(n, a, b, (void *)out);
  PRINT_DIGEST(out, 7 * n);
}
