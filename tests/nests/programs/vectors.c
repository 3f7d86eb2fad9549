/* Inner loops that get vectorised or unrolled, run at every length of remainder. */
#include "../../workloads/workload.h"

KERNEL void maps(int h, int w, const uint8_t *in, uint8_t *out) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) out[y * w + x] = (in[y * w + x] + in[y * w + x + 1] + 1) >> 1;
}

KERNEL void sums(int h, int w, const int *in, int *out) {
  for (int y = 0; y < h; y++) {
    int sum = y, largest = 0;
    for (int x = 0; x < w; x++) {
      sum += in[y * w + x];
      largest = in[y * w + x] > largest ? in[y * w + x] : largest;
    }
    out[y] = sum ^ largest;
  }
}

KERNEL void sums_floats(int h, int w, const float *in, float *out) {
  for (int y = 0; y < h; y++) {
    float sum = 0;
    for (int x = 0; x < w; x++) sum += in[y * w + x] * in[x];
    out[y] = sum;
  }
}

KERNEL void counts(int h, int w, const int *in, int *out) {
  for (int y = 0; y < h; y++) {
    int sum = 0;
    for (int x = y; x < w; x++)
      if (in[x] > y) sum += in[x] * x;
    out[y] = sum;
  }
}

KERNEL void reverses(int h, int w, const int *in, int *out) {
  for (int y = 0; y < h; y++)
    for (int x = w - 1; x >= 0; x--) out[y * w + x] = in[x] + x * y;
}

KERNEL void interleaves(int h, int w, const int *in, int *out) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      out[2 * (y * w + x)] = in[2 * x] + in[2 * x + 1];
      out[2 * (y * w + x) + 1] = in[2 * x] - in[2 * x + 1];
    }
}

KERNEL void in_place(int h, int w, int distance, int *a) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) a[y * w + x + distance] += a[y * w + x] >> 1;
}

KERNEL void peeled(int h, int w, const int *in, int *out) {
  for (int y = 0; y < h; y++) {
    out[y * (w + 1)] = in[0] * y;
    for (int x = 1; x <= w; x++) out[y * (w + 1) + x] = in[x] * y;
  }
}

KERNEL int totals(int n, const int *in) {
  int sum = 7;
  for (int i = 0; i < n; i++) sum += in[i] * 3;
  return sum;
}

KERNEL void kernel(int w, int *a, int *b, float *x) {
  maps(3, w, (uint8_t *)a, (uint8_t *)b);
  sums(3, w, a, b + 100);
  sums_floats(3, w, x, x + 400);
  counts(5, w, a, b + 110);
  reverses(3, w, a, b + 120);
  interleaves(2, w, a, b + 400);
  in_place(2, w, w % 11 - 4, b + 700);
  peeled(2, w, a, b + 560);
  printf("%d\n", totals(w, a));
}

int main(void) {
  int *a = NEW(int, 1000), *b = NEW(int, 1000);
  float *x = NEW(float, 500);
  for (int w = 0; w < 80; w++) {
    FILL(a, 1000, rand_int(-99, 99));
    FILL(x, 400, rand_unit());
    kernel(w, a, w % 7 == 6 ? a + 1 - w % 2 : b, x);
    PRINT_DIGEST(a, 1000);
    PRINT_DIGEST(b, 1000);
    PRINT_DIGEST(x, 500);
  }
}
