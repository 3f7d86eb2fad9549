/* Three histograms, one of maxima, with an index that nothing bounds. */
#include "sized.h"

KERNEL void kernel(int n, const uint8_t *a, const int *key, int (*counts)[256], int *largest) {
  FOR(i, 0, n) {
    counts[0][a[i]]++;
    if (key[i] & 1) counts[1][a[i] >> 1] += key[i];
    largest[key[i]] = largest[key[i]] > a[i] ? largest[key[i]] : a[i];
  }
}

MAIN {
  RANDOM(uint8_t, a, n); RANDOM(int, key, n); RANDOM(int, counts, 512); RANDOM(int, largest, m);
  FILL(key, n, rand_int(0, m - 1));
  kernel(n, a, key, (int (*)[256])counts, largest);
  PRINT_DIGEST(counts, 512);
  PRINT_DIGEST(largest, m);
}
