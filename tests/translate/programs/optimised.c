/* Loops that gcc -O3 takes apart. With DRIVER, a caller that tries that one on every remainder. */
#include <stdio.h>

#ifdef DRIVER
#define LOOPS(name, ...) void name(int n, void *, void *, void *);
#else
#define LOOPS(name, type, ...) \
  void name(int n, type *a, type *b, type *c) { for (int i = 1; i < 4 + n % 3; i++) { __VA_ARGS__ } }
#endif
#define COLUMNS for (int j = 0; j < n; j++)

LOOPS(stencil, float, for (int j = 1; j < n; j++) c[i * n + j] = a[i * n + j - 1] + a[i * n + j - n];)
LOOPS(ordered_sum, float, float sum = 0; COLUMNS sum += a[i * n + j] * b[j]; c[i] = sum;)
LOOPS(indexed, float, COLUMNS c[i * n + j] = i * j + 1;)
LOOPS(copied, int, COLUMNS c[2 * i * n + j] = a[i * n + j];)
LOOPS(masked, int, COLUMNS if (a[i * n + j] & 64) c[i * n + j] = a[i * n + j] - 5;)
LOOPS(saturated, int, COLUMNS { int v = (a[j] & 255) + i * 50; c[i * n + j] = v > 255 ? 255 : v; })
LOOPS(in_place, double, COLUMNS c[i * (n + 1) + j + 1] -= c[i * (n + 1)] * c[j + 1];)
LOOPS(recurrence, double, for (int j = 1; j < n; j++) c[i * 64 + j] = c[i * 64 + j - 1] - c[i * 64 + j + 1];)

#ifdef DRIVER
static unsigned data[3][1000] __attribute__((aligned(8)));

int main(void) {
  for (int n = 0; n < 36; n++) {
    unsigned digest = 0;
    for (int at = 0; at < 3000; at++) data[at / 1000][at % 1000] = 0x3f000000 + at * 2654435761u % 0xffffff;
    DRIVER(n, data[0], data[1], data[2]);
    for (int at = 0; at < 1000; at++) digest = 31 * digest + data[2][at];
    printf("%u\n", digest);
  }
}
#endif
