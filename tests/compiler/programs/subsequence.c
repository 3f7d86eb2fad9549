/* A wavefront: each cell needs the ones above it and to its left. */
#include "sized.h"

KERNEL void kernel(int n, int m, const char *s, const char *t, short d[n + 1][m + 1]) {
  FOR(i, 1, n + 1) FOR(j, 1, m + 1) {
    short skip = d[i - 1][j] > d[i][j - 1] ? d[i - 1][j] : d[i][j - 1];
    d[i][j] = (s[i - 1] & 3) == (t[j - 1] & 3) ? d[i - 1][j - 1] + 1 : skip;
  }
}

MAIN {
  RANDOM(char, s, n); RANDOM(char, t, m); RANDOM(short, d, (n + 1) * (m + 1));
  kernel(n, m, s, t, (void *)d);
  PRINT_DIGEST(d, (n + 1) * (m + 1));
}
