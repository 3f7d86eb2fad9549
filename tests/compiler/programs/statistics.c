/* Several reductions over a whole nest, combined across copies and clusters. */
#include "sized.h"

KERNEL void kernel(int n, int m, const short *a, long *out) {
  int least = 1000, most = -1000, large = 0;
  long squares = 7;
  FOR(i, 0, n) FOR(j, 0, m) {
    int x = a[i * m + j] - 30;
    least = x < least ? x : least;
    most = x > most ? x : most;
    if (x > 50) large++;
    squares += x * x;
  }
  out[0] = least, out[1] = most, out[2] = large, out[3] = squares;
}

MAIN {
  RANDOM(short, a, n * m); RANDOM(long, out, 4);
  kernel(n, m, a, out);
  PRINT_DIGEST(out, 4);
}
