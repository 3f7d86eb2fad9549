/* Overlay blending of a layer onto an image: multiply in the shadows, screen in the highlights. */
#include "../workloads/workload.h"

KERNEL void kernel(int n, float opacity, const float *base, const float *layer, float *out) {
  for (int i = 0; i < n; i++) {
    float a = base[i], b = layer[i];
    if (a < 0.5f) {
      float dark = 2 * a * b;
      out[i] = a + opacity * (dark - a);
    } else {
      float light = 2 * (1 - a) * (1 - b);
      out[i] = a + opacity * (1 - a - light);
    }
  }
}

int main(void) {
  int n = 30000;
  float *base = NEW(float, n), *layer = NEW(float, n), *out = NEW(float, n);
  FILL(base, n, rand_unit());
  FILL(layer, n, rand_unit());
  kernel(n, 0.7f, base, layer, out);
  PRINT_DIGEST(out, n);
}
