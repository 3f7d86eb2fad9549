/* The floating-point instructions on special values, in four rounding modes, with their flags. On
   RISC-V each is the instruction itself, and elsewhere what the ISA manual says of it, in C. */
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static const uint64_t patterns_s[] = {
    0, 1, 0x007fffff, 0x00800000, 0x3f000000, 0x3f7fffff, 0x3f800001, 0x40200000, 0x4effffff,
    0x4f000000, 0x4f800000, 0x5f000000, 0x5f800000, 0x7f7fffff, 0x7f800000, 0x7f800001, 0x7fc00123};
static const uint64_t patterns_d[] = {
    0, 1, 0x000fffffffffffff, 0x0010000000000000, 0x3fe0000000000000, 0x3fefffffffffffff,
    0x3ff0000000000001, 0x4004000000000000, 0x41dfffffffe00000, 0x41e0000000100000,
    0x41effffffff00000, 0x43e0000000000000, 0x43f0000000000000, 0x7fefffffffffffff,
    0x7ff0000000000000, 0x7ff0000000000001, 0x7ff8000000000123};
enum { COUNT = 2 * sizeof patterns_s / sizeof *patterns_s };
typedef float s;
typedef double d;

#define FORMAT(T, WIDTH, QUIET, NAN_BITS)                                                        \
  static uint64_t bits_##T(T x) { uint64_t u = 0; memcpy(&u, &x, sizeof x); return u; }          \
  static T from_##T(uint64_t u) { T x; memcpy(&x, &u, sizeof x); return x; }                     \
  static T value_##T(int n) { return from_##T(patterns_##T[n / 2] | (n & 1UL) << (WIDTH - 1)); } \
  static int nan_##T(T x) { return bits_##T(x) << (65 - WIDTH) > (NAN_BITS ^ QUIET) << (65 - WIDTH); } \
  static int signals_##T(T x) { return nan_##T(x) && !(bits_##T(x) & QUIET); }                   \
  static T canonical_##T(T x) { return nan_##T(x) ? from_##T(NAN_BITS) : x; }                    \
  static T choose_##T(T a, T b, int larger) {                                                    \
    if (signals_##T(a) || signals_##T(b)) feraiseexcept(FE_INVALID);                             \
    if (nan_##T(a) || nan_##T(b)) return canonical_##T(nan_##T(a) ? b : a);                      \
    return (a == b ? !!signbit(a) : a < b) != larger ? a : b;                                    \
  }                                                                                              \
  static T fused_##T(T a, T b, T c) {                                                            \
    return canonical_##T(WIDTH == 32 ? fmaf(a, b, c) : fma(a, b, c));                            \
  }                                                                                              \
  static int class_##T(T x) {                                                                    \
    if (nan_##T(x)) return signals_##T(x) ? 256 : 512;                                           \
    int size = isinf(x) ? 3 : isnormal(x) ? 2 : x != 0;                                          \
    return 1 << (signbit(x) ? 3 - size : 4 + size);                                              \
  }
FORMAT(s, 32, 1UL << 22, 0x7fc00000UL)
FORMAT(d, 64, 1UL << 51, 0x7ff8000000000000UL)

static uint64_t whole(double x, double low, double end, uint64_t least, uint64_t most) {
  double rounded = nearbyint(x);
  if (nan_d(x) || rounded < low || rounded >= end)
    return feraiseexcept(FE_INVALID), !nan_d(x) && x < 0 ? least : most;
  if (rounded != x) feraiseexcept(FE_INEXACT);
  return rounded < 0 ? (uint64_t)(int64_t)rounded : (uint64_t)rounded;
}

#ifdef __riscv
#define RUN(text, kind, model) __asm__ volatile(text : kind(out) : "f"(a), "f"(b), "f"(c), "r"(n))
#else
#define RUN(text, kind, model) out = (model)
#endif

static uint64_t digest;
static void record(uint64_t result) {
  static const int flags[] = {FE_INEXACT, FE_UNDERFLOW, FE_OVERFLOW, FE_DIVBYZERO, FE_INVALID};
  int raised = fetestexcept(FE_ALL_EXCEPT);
  digest = (digest ^ result ^ result >> 32) * 0x100000001b3;
  for (int i = 0; i < 5; i++) digest = digest * 3 + !!(raised & flags[i]);
}

static const int modes[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
#define TRY(T, operands, text, R, kind, bits, model)                                   \
  digest = 0;                                                                          \
  for (int mode = 0; mode < 4; mode++)                                                 \
    for (int i = 0; i < (operands > 1 ? COUNT * COUNT : COUNT); i++) {                 \
      volatile T a = value_##T(i % COUNT), b = value_##T(i / COUNT);                   \
      volatile T c = value_##T((i * 7 + i / COUNT + mode) % COUNT);                    \
      if (operands == 3 && nan_##T(c) && !signals_##T(c) && (a == 0 || b == 0))        \
        continue; /* C leaves open whether 0 * infinity + NaN is invalid */            \
      volatile int64_t n = bits_d(value_d(i % COUNT)) + bits_s(value_s(i % COUNT));    \
      volatile R out;                                                                  \
      fesetround(modes[mode]), feclearexcept(FE_ALL_EXCEPT);                           \
      RUN(text, kind, model);                                                          \
      record(bits(out));                                                               \
    }                                                                                  \
  printf("%s %016lx\n", text, digest);
#define REAL(T, operands, text, model) TRY(T, operands, text, T, "=f", bits_##T, model)
#define INTEGER(T, operands, text, model) TRY(T, operands, text, uint64_t, "=r", +, model)
#define SIGN(T, x) (bits_##T(x) & bits_##T(-(T)0))

#define ALL(T, OTHER, ROOT)                                                                  \
  REAL(T, 2, "fadd." #T " %0, %1, %2", canonical_##T(a + b))                                 \
  REAL(T, 2, "fsub." #T " %0, %1, %2", canonical_##T(a - b))                                 \
  REAL(T, 2, "fmul." #T " %0, %1, %2", canonical_##T(a * b))                                 \
  REAL(T, 2, "fdiv." #T " %0, %1, %2", canonical_##T(a / b))                                 \
  REAL(T, 1, "fsqrt." #T " %0, %1", canonical_##T(ROOT(a)))                                  \
  REAL(T, 2, "fmin." #T " %0, %1, %2", choose_##T(a, b, 0))                                  \
  REAL(T, 2, "fmax." #T " %0, %1, %2", choose_##T(a, b, 1))                                  \
  REAL(T, 3, "fmadd." #T " %0, %1, %2, %3", fused_##T(a, b, c))                              \
  REAL(T, 3, "fmsub." #T " %0, %1, %2, %3", fused_##T(a, b, -c))                             \
  REAL(T, 3, "fnmsub." #T " %0, %1, %2, %3", fused_##T(-a, b, c))                            \
  REAL(T, 3, "fnmadd." #T " %0, %1, %2, %3", fused_##T(-a, b, -c))                           \
  REAL(T, 2, "fsgnj." #T " %0, %1, %2", from_##T(bits_##T(a) ^ SIGN(T, a) ^ SIGN(T, b)))     \
  REAL(T, 2, "fsgnjn." #T " %0, %1, %2", from_##T(bits_##T(a) ^ SIGN(T, a) ^ SIGN(T, -b)))   \
  REAL(T, 2, "fsgnjx." #T " %0, %1, %2", from_##T(bits_##T(a) ^ SIGN(T, b)))                 \
  REAL(T, 1, "fcvt." #T ".w %0, %4", (int32_t)n)                                             \
  REAL(T, 1, "fcvt." #T ".wu %0, %4", (uint32_t)n)                                           \
  REAL(T, 1, "fcvt." #T ".l %0, %4", n)                                                      \
  REAL(T, 1, "fcvt." #T ".lu %0, %4", (uint64_t)n)                                           \
  TRY(T, 1, "fcvt." #OTHER "." #T " %0, %1", OTHER, "=f", bits_##OTHER, canonical_##OTHER(a)) \
  INTEGER(T, 2, "feq." #T " %0, %1, %2", a == b)                                             \
  INTEGER(T, 2, "flt." #T " %0, %1, %2", a < b)                                              \
  INTEGER(T, 2, "fle." #T " %0, %1, %2", a <= b)                                             \
  INTEGER(T, 1, "fclass." #T " %0, %1", class_##T(a))                                        \
  INTEGER(T, 1, "fcvt.w." #T " %0, %1", whole(a, -0x1p31, 0x1p31, INT32_MIN, INT32_MAX))     \
  INTEGER(T, 1, "fcvt.wu." #T " %0, %1", (int32_t)whole(a, 0, 0x1p32, 0, UINT32_MAX))        \
  INTEGER(T, 1, "fcvt.l." #T " %0, %1", whole(a, -0x1p63, 0x1p63, INT64_MIN, INT64_MAX))     \
  INTEGER(T, 1, "fcvt.lu." #T " %0, %1", whole(a, 0, 0x1p64, 0, UINT64_MAX))

int main(void) {
  ALL(s, d, sqrtf)
  ALL(d, s, sqrt)
}
