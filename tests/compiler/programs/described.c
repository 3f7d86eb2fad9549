/* Sizes and pointers in structures, which any store of a byte might change, and two arrays in one. */
#include "sized.h"

typedef struct {
  int rows, columns;
  uint8_t *pixels;
  uint8_t before[4000], after[4000];
} Image;

KERNEL void kernel(Image *a, Image *b) {
  FOR(y, 0, a->rows) FOR(x, 0, a->columns) b->pixels[y * b->columns + x] = a->pixels[y * a->columns + x] / 3;
  FOR(y, 0, a->rows) a->after[y] = a->before[y] + 1;
}

MAIN {
  Image *a = NEW(Image, 1), *b = NEW(Image, 1);
  RANDOM(uint8_t, in, n * m); RANDOM(uint8_t, out, n * (m + 1));
  *a = (Image){n, m, in}, *b = (Image){n, m + 1, out};
  kernel(a, b);
  PRINT_DIGEST(out, n * (m + 1));
  PRINT_DIGEST(a->after, n);
}
