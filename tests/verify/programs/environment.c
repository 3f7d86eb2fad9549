/* Loops and constants under each rounding mode. With -DFLAGS, their exception flags too. */
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
enum { N = 300 };
float in[N], out[N];
long whole[N];

APART void nearby(int n) {
  for (int i = 0; i < n; i++) out[i] = nearbyintf(in[i]) + rintf(in[i] * 3), whole[i] = lrintf(in[i]);
}

APART void integers(int n) {
  for (int i = 0; i < n; i++) whole[i] = whole[i] * 3 + i;
}

/* The factor is rounded up, and the loop that uses it to nearest. */
APART void scale(int n, float a, float b) {
  fesetround(FE_UPWARD);
  float factor = a / b;
  fesetround(FE_TONEAREST);
  for (int i = 0; i < n; i++) out[i] = in[i] / factor;
}

static void show(const char *name) {
#ifdef FLAGS
  printf("%d%d%d ", !!fetestexcept(FE_INEXACT), !!fetestexcept(FE_DIVBYZERO), !!fetestexcept(FE_INVALID));
#endif
  unsigned long digest = 0;
  for (volatile int i = 0; i < N; i++) digest = digest * 31 + whole[i] + (long)((double)out[i] * 0x1p30);
  printf("%s %lx\n", name, digest);
  feclearexcept(FE_ALL_EXCEPT);
}

int main(int count, char **words) {
  static const int modes[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
  for (volatile int i = 0; i < N; i++) in[i] = (i - 150) * 0.375f;
  for (volatile int mode = 0; mode < 4; mode++) {
    float one = 1, three = 3, unknown = count;
    double half = 2.5;
    long wide = 16777217;
    feclearexcept(FE_ALL_EXCEPT), fesetround(modes[mode]);
    out[0] = one / three, out[1] = -unknown / three, out[2] = sqrtf(three), out[3] = wide;
    out[4] = half / three, out[5] = nearbyint(half) + rint(-half) * 8, whole[0] = lrint(half);
    fesetround(FE_TONEAREST);
    show("constants");
    fesetround(modes[mode]), nearby(N), fesetround(FE_TONEAREST);
    show("nearby");
    fesetround(modes[mode]), integers(N), fesetround(FE_TONEAREST);
    show("integers");
    fesetround(modes[mode]);
    printf("%.1f %.1f %.0f %.3e ", 0.25 * count, -0.26 * count, 2.5 * count, 0x1.1p-9 * count);
    printf("%a %a\n", strtod("0.1", 0), strtof("-0.7", 0));
    fesetround(FE_TONEAREST);
  }
  scale(N, 5 * count, 6);
  show("scale");
  scale(N, count - 1, 3);
  for (volatile int i = 0; i < N; i++) out[i] = 0;
  show("by zero");
}
