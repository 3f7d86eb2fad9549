// cgra-compile sunk_store_of_lookup.c --arch 1024pe --function kernel --offload always --run
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t noise(uint64_t salt, uint64_t i) {
  uint64_t x = (i + 1 + (salt << 32)) * 0x9e3779b97f4a7c15ull;
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ull;
  return x ^ x >> 31;
}

#define DIGEST(name, count, value)                                            \
  do {                                                                        \
    uint64_t hash = 0;                                                        \
    for (size_t i = 0; i < (count); i++)                                      \
      hash = ((hash ^ hash >> 29) + (uint64_t)(value)) * 0x100000001b3ull;    \
    printf("%s %016llx\n", name, (unsigned long long)hash);                   \
  } while (0)

__attribute__((noinline)) int64_t kernel(int n2, size_t n3, int (*a2)[23], const int16_t
    *table2, int *a4) {
  int i1 = 0;
  for (int j1 = 0; j1 < n2; j1++) {
    for (size_t k1 = 0; k1 < n3; k1++) {
      a4[1] = table2[a2[i1][j1] & 3];
    }
    for (size_t k2 = 0; k2 < n3; k2++) {
      uint16_t t1 = k2;
      i1 += t1;
    }
  }
  return 0;
}

int main(void) {
  int (*a2)[23] = calloc(4, sizeof *a2);
  for (size_t i = 0; i < 92; i++) a2[i / 23][i % 23] = (int64_t)(noise(8258, i) % 31) - 15;
  int16_t *table2 = calloc(4, sizeof *table2);
  for (size_t i = 0; i < 4; i++) table2[i] = noise(21806, i);
  int *a4 = calloc(4484, sizeof *a4);
  for (size_t i = 0; i < 4484; i++) a4[i] = noise(3035, i) % 32768;
  printf("kernel %lld\n", (long long)kernel(1, 1, a2, table2, a4));
  DIGEST("a2", 92, a2[i / 23][i % 23]);
  DIGEST("table2", 4, table2[i]);
  DIGEST("a4", 4484, a4[i]);
  free(a2);
  free(table2);
  free(a4);
}
