/* One step of advection with a limited upwind scheme: the wind's sign picks the neighbours. */
#include <math.h>
#include "../workloads/workload.h"

/* van Leer's limited slope. */
static float limited(float a, float b) { return (a * fabsf(b) + fabsf(a) * b) / (fabsf(a) + fabsf(b) + 1e-12f); }

KERNEL void kernel(int n, const float *wind, const float *u, float *flux) {
  for (int i = 1; i < n - 2; i++) {
    float c = wind[i];
    if (c > 0) flux[i] = c * (u[i] + 0.5f * (1 - c) * limited(u[i] - u[i - 1], u[i + 1] - u[i]));
    else flux[i] = c * (u[i + 1] - 0.5f * (1 + c) * limited(u[i + 1] - u[i], u[i + 2] - u[i + 1]));
  }
}

int main(void) {
  int n = 30000;
  float *wind = NEW(float, n), *u = NEW(float, n), *flux = NEW(float, n);
  FILL(wind, n, rand_unit() - 0.5f);
  FILL(u, n, rand_unit());
  kernel(n, wind, u, flux);
  PRINT_DIGEST(flux, n);
}
