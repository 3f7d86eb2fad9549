/* Loops that are slow as written, and with -DMENDED as their remedies would have them. */
#include <math.h>
#define APART __attribute__((noinline))
enum { N = 4096 };
float x[N], y[N];

#ifdef MENDED
typedef long Size;
static float decay(float v) { return 1 + v * (1 + v * (0.5f + v * (1.f / 6))); }
#define CLAMP(i, n) (i = i < 0 ? 0 : i, i = i < n - 1 ? i : n - 1)
#else
typedef int Size;
#define decay expf
#define CLAMP(i, n) (i = i < 0 ? 0 : i >= n ? n - 1 : i)
#endif
typedef struct { Size height, width; float *pixel; } Image;

APART float total(int n, const float *v) {
#ifdef MENDED
#pragma clang fp reassociate(on)
#endif
  float sum = 0;
  for (int i = 0; i < n; i++) sum += v[i];
  return sum;
}

APART void activate(int n, float *v) {
  for (int i = 0; i < n; i++) v[i] = decay(v[i]);
}

APART void square(Image image) {
  for (int i = 0; i < image.height * image.width; i++) image.pixel[i] *= image.pixel[i];
}

static float at(Image image, int row, int column) {
  CLAMP(row, image.height), CLAMP(column, image.width);
  return image.pixel[row * image.width + column];
}

APART void blur(Image in, float *out) {
  for (int row = 0; row < in.height; row++)
    for (int i = 0; i < in.width; i++) {
      float sum = 0;
      for (int k = -1; k <= 1; k++) sum += at(in, row + k, i);
      out[row * in.width + i] = sum;
    }
}

APART int kernel(int n) {
  activate(n, x);
  square((Image){n / 64, 64, x});
  blur((Image){n / 64, n / 64, x}, y);
  return total(n, y) < 0;
}

int main(int argc, char **argv) { return kernel(N / argc); }
