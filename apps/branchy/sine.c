/* An oscillator: the sine of a phase, from a polynomial for each quadrant. */
#include "../workloads/workload.h"

static float sine(float x) {
  float q = x * x;
  return x * (1 + q * (-0.16666657f + q * (0.00833302f + q * -0.00019807f)));
}

static float cosine(float x) {
  float q = x * x;
  return 1 + q * (-0.49999905f + q * (0.04166358f + q * -0.00138537f));
}

KERNEL void kernel(int n, const uint16_t *phase, float *wave) {
  for (int i = 0; i < n; i++) {
    uint16_t centred = phase[i] + 8192;
    float x = ((centred & 16383) - 8192) * 9.5873799e-5f;
    switch (centred >> 14) {
    case 0: wave[i] = sine(x); break;
    case 1: wave[i] = cosine(x); break;
    case 2: wave[i] = -sine(x); break;
    default: wave[i] = -cosine(x);
    }
  }
}

int main(void) {
  int n = 30000;
  uint16_t *phase = NEW(uint16_t, n);
  float *wave = NEW(float, n);
  FILL(phase, n, rand32());
  kernel(n, phase, wave);
  PRINT_DIGEST(wave, n);
}
