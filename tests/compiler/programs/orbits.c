/* An inner loop that only its data ends. */
#include "sized.h"

KERNEL void kernel(int n, int m, int *steps) {
  FOR(i, 0, n) {
    int count = 0;
    for (unsigned long x = i + m; x != 1; x = x & 1 ? 3 * x + 1 : x / 2) count++;
    steps[i] = count;
  }
}

MAIN {
  RANDOM(int, steps, n);
  kernel(n, m, steps);
  PRINT_DIGEST(steps, n);
}
