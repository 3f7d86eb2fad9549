/* Loops over `r` that only repeat their work, and loops that resemble them. */
#include <math.h>
#include <stdint.h>
#define LOOP __attribute__((noinline)) void
#define REPEAT for (int r = 0; r < repeats; r++)
#define EACH(i) for (int i = 0; i < n; i++)

float a[999], b[999], c[999], m[99][99], w[99][99], p[99][99], real;
uint32_t u[999], v[999], whole;
uint8_t bytes[999];
static float costly(float x) { return sqrtf(x * x + 1) / (x * x * x + 3) - x; }
static uint32_t hash(int n) { uint32_t h = 1; EACH(i) h = (h >> 3 ^ h << 5) + bytes[i]; return h; }

LOOP repeat_last_result(int n, int repeats) { REPEAT whole = hash(n); }
LOOP repeat_every_result(int n, int repeats) { REPEAT v[r] = hash(n); }
LOOP repeat_digest(int n, int repeats) { REPEAT whole = whole * 31 + (hash(n) ^ r); }
LOOP repeat_total(int n, int repeats) { REPEAT EACH(i) whole += u[i]; }
LOOP repeat_largest(int n, int repeats) { REPEAT EACH(i) whole = u[i] > whole ? u[i] : whole; }
LOOP repeat_map(int n, int repeats) { REPEAT EACH(i) b[i] = costly(a[i]); }
LOOP repeat_salted(int n, int repeats) { REPEAT EACH(i) b[i] = costly(a[i]) + r; }
LOOP repeat_sampled(int n, int repeats) { REPEAT { EACH(i) b[i] = costly(a[i]); real += b[r % n]; } }
LOOP repeat_saxpy(int n, int repeats) { REPEAT EACH(i) b[i] += 3 * a[i]; }
LOOP repeat_histogram(int n, int repeats) { REPEAT EACH(i) v[bytes[i]]++; }
LOOP repeat_rows(int n, int repeats, float **in, float **out) { REPEAT EACH(i) EACH(j) out[i][j] = costly(in[i][j]); }
LOOP repeat_short(int repeats, const int *in, int *out) { REPEAT for (int i = 0; i < 8; i++) out[i] = in[i] * in[i]; }
LOOP repeat_flat(int repeats, const int *in, int *out) { REPEAT *out = in[0] * in[1] + in[2] / in[3]; }
LOOP repeat_inside(int n, int repeats) { EACH(i) REPEAT EACH(j) m[i][j] = costly(w[i][j]); }
LOOP repeat_two_stages(int n, int repeats) {
  REPEAT {
    EACH(i) b[i] = costly(a[i]);
    EACH(i) c[i] = b[i] + b[i + 1];
  }
}
LOOP repeat_gemm(int n, int repeats) {
  REPEAT EACH(i) EACH(j) {
    float sum = 0;
    EACH(k) sum += m[i][k] * w[k][j];
    p[i][j] = 0.5f * p[i][j] + sum;
  }
}

LOOP real_fill(int n) { EACH(i) a[i] = b[0]; }
LOOP real_generator(int n) { EACH(i) whole = whole * u[0] + u[1]; }
LOOP real_broadcast(int n, int repeats) { REPEAT EACH(i) m[r][i] = costly(a[i]); }
LOOP real_normalise(int n, int repeats) { REPEAT v[r] = u[r] / hash(n); }
LOOP real_ramp(int n, int repeats) { REPEAT v[r] = r * hash(n); }
LOOP real_orbits(int n, int repeats) { REPEAT EACH(i) a[i] = a[i] * a[i] + b[i]; }
LOOP real_particles(int n, int repeats) { REPEAT EACH(i) b[i] += c[i] * 0.1f, a[i] += b[i] * 0.1f; }
LOOP real_thresholds(int n, int repeats) { REPEAT EACH(i) whole += u[i] > r; }
LOOP real_descent(int n, int repeats) {
  REPEAT {
    float slope = 0;
    EACH(i) slope += a[i] * real * b[i];
    real -= slope;
  }
}
LOOP real_relaxation(int n, int repeats) {
  REPEAT {
    a[0] = 1;
    EACH(i) a[i + 1] = a[i + 2] + costly(costly(costly(b[i])));
  }
}
LOOP real_steps_on_rows(int n, int repeats, float **one, float **other) {
  REPEAT {
    EACH(i) EACH(j) other[i][j] = one[i][j] + one[i + 1][j];
    EACH(i) EACH(j) one[i][j] = other[i][j] - other[i][j + 1];
  }
}
