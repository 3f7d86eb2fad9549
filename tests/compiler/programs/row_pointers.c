/* A product of matrices that are arrays of row pointers. m says how their rows lie. */
#include "sized.h"

enum { APART, INTERLEAVED, SWAPPED, DESCENDING, SAME_ROW, SHIFTED_INPUT, TOO_CLOSE };

typedef struct {
  int size;
  unsigned **rows;
} Matrix;

KERNEL void kernel(const Matrix *a, unsigned **b, unsigned **c) {
  FOR(i, 0, a->size) FOR(j, 0, a->size) {
    unsigned sum = c[i][j];
    FOR(k, 0, a->size) sum += a->rows[i][k] * b[k][j];
    c[i][j] = sum;
  }
}

MAIN {
  RANDOM(unsigned, block, 3 * n * n + 1);
  unsigned **a = NEW(unsigned *, n + 1), **b = NEW(unsigned *, n + 1), **c = NEW(unsigned *, n + 1);
  int apart = m == INTERLEAVED ? n : n * n, pitch = m == INTERLEAVED ? 3 * n : n;
  FOR(i, 0, n) {
    a[i] = block + i * pitch, b[i] = a[i] + apart, c[i] = b[i] + apart;
    if (m == DESCENDING) c[i] = block + (3 * n - 1 - i) * n;
    if (m == SAME_ROW) c[i] = c[0];
    if (m == SHIFTED_INPUT) c[i] = a[i] + 1;
    if (m == TOO_CLOSE) c[i] = c[0] + i * (n - 1);
  }
  if (m == SWAPPED) {
    unsigned *last = b[n - 1];
    b[n - 1] = b[n - 2], b[n - 2] = last;
  }
  kernel(&(Matrix){n, a}, b, c);
  PRINT_DIGEST(block, 3 * n * n + 1);
}
