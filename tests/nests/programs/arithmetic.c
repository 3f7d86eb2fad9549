/* What compilers turn into intrinsics and odd widths. */
#include <math.h>
#include "../../workloads/workload.h"

typedef struct { unsigned low : 5; int middle : 13; unsigned high : 6; } fields;

#define CLAMP(v, low, high) ((v) < (low) ? (low) : (v) > (high) ? (high) : (v))

KERNEL void integers(int n, const int64_t *in, int64_t (*out)[20]) {
  for (int i = 0; i < n; i++) {
    int64_t a = in[i], b = in[i + 1], wide, *o = out[i];
    uint32_t x = a, y = b, narrow;
    int small;
    *o++ = CLAMP((int16_t)a + (int16_t)b, -32768, 32767);
    *o++ = CLAMP((int8_t)a - (int8_t)b, -128, 127);
    *o++ = x + y < x ? UINT32_MAX : x + y;
    *o++ = x > y ? x - y : 0;
    *o++ = x << (y & 31) | x >> (-y & 31);
    *o++ = x << 7 | y >> 25;
    *o++ = (uint32_t)(((uint64_t)x << 32 | y) >> (a >> 40 & 31));
    *o++ = __builtin_bswap32(x) + __builtin_popcountll(a) + __builtin_bitreverse16(y);
    *o++ = (x ? __builtin_clz(x) : 32) + (b ? __builtin_ctzll(b) : 64);
    *o++ = __builtin_add_overflow(a, b, &wide) ? 1 : wide;
    *o++ = __builtin_sub_overflow(a, b, &wide) ? 2 : wide;
    *o++ = __builtin_mul_overflow(a, b, &wide) ? 3 : wide;
    *o++ = __builtin_mul_overflow((uint64_t)a, (uint64_t)b, (uint64_t *)&wide) ? 4 : wide;
    *o++ = __builtin_mul_overflow(x, y, &narrow) ? 5 : narrow;
    *o++ = __builtin_add_overflow((int)a, (int)b, &small) ? 6 : small;
    *o++ = (a > b) - (a < b);
    *o++ = (_BitInt(24))a / ((_BitInt(24))(b & 1023) + 1) >> 2;
    *o++ = (_BitInt(37))a < (_BitInt(37))b ? (unsigned _BitInt(37))a * (unsigned _BitInt(37))b : 7;
  }
}

KERNEL void floats(int n, const float *in, float (*out)[8]) {
  for (int i = 0; i < n; i++) {
    float a = in[i], b = in[i + 1], *o = out[i];
    *o++ = copysignf(3, a);
    *o++ = a == a ? roundf(a) : 0;
    *o++ = isfinite(a) ? floorf(a) + ceilf(a) * truncf(a) - rintf(a) : 1;
    *o++ = __builtin_isnormal(a) + 2 * (b != 0 && __builtin_fpclassify(0, 0, 0, 1, 0, b)) + 4 * (fabsf(a) == INFINITY);
    *o++ = isunordered(a, b) + 2 * islessgreater(a, b) + 4 * !(a > b);
    *o++ = fabsf(a) < 1e6f ? lroundf(a) + lrintf(a) : 2;
    *o++ = fmaxf(fminf(a, 2), -1);
    *o++ = a > 0 ? sqrtf(a) : 3;
  }
}

KERNEL void bit_fields(int n, fields *f) {
  for (int i = 0; i < n; i++) f[i].middle = f[i].middle / 3 + f[i].low - f[i + 1].high;
}

KERNEL void kernel(int n, const int64_t *a, const float *x, int64_t *b, float *y) {
  integers(n, a, (int64_t(*)[20])b);
  floats(n, x, (float(*)[8])y);
  bit_fields(n, (fields *)b);
}

int main(void) {
  enum { N = 600 };
  int64_t edges[] = {0, 1, -1, INT64_MIN, INT64_MAX, INT32_MIN, INT32_MAX, 32767, -128, 1ll << 32};
  float reals[] = {0, -0.0f, 0.5f, -0.5f, 0.49999997f, 2.5f, -1.5f, 1e-40f, 8388609, INFINITY, NAN};
  int64_t *a = NEW(int64_t, N + 1), *b = NEW(int64_t, 20 * N);
  float *x = NEW(float, N + 1), *y = NEW(float, 8 * N);
  FILL(a, N + 1, rand32() % 3 ? edges[rand_int(0, 9)] : (int64_t)((uint64_t)rand32() << 32 | i));
  FILL(x, N + 1, rand32() % 3 ? reals[rand_int(0, 10)] : rand_unit() * 100 - 50);
  kernel(N, a, x, b, y);
  PRINT_DIGEST(b, 20 * N);
  PRINT_DIGEST(y, 8 * N);
}
