// cgra-compile invariant_stores_in_triangle.c --arch 64pe --function kernel --offload always --run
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

uint8_t a4[1456];
struct a6_item { uint8_t x; uint8_t y; uint8_t z; uint8_t w; };

__attribute__((noinline)) int64_t kernel(int n1, const uint8_t *a3, const uint8_t *table1,
    struct a6_item *a6) {
  for (int i1 = 0; i1 < n1; i1++) {
    int j1 = 0;
    for (int k1 = 0; k1 < i1; k1++) {
      a4[1] = table1[a3[j1]];
      a6[1].y = a3[j1] + 1;
    }
  }
  return 0;
}

int main(void) {
  uint8_t *a3 = calloc(2, sizeof *a3);
  for (size_t i = 0; i < 2; i++) a3[i] = noise(52449, i);
  uint8_t *table1 = calloc(37, sizeof *table1);
  for (size_t i = 0; i < 37; i++) table1[i] = noise(6555, i) % 16;
  for (size_t i = 0; i < 1456; i++) a4[i] = noise(20298, i);
  struct a6_item a6[1354];
  for (size_t i = 0; i < 1354; i++) a6[i].x = noise(27388, i);
  for (size_t i = 0; i < 1354; i++) a6[i].y = noise(27389, i);
  for (size_t i = 0; i < 1354; i++) a6[i].z = noise(27390, i);
  for (size_t i = 0; i < 1354; i++) a6[i].w = noise(27391, i);
  printf("kernel %lld\n", (long long)kernel(1, a3, table1, a6));
  DIGEST("a3", 2, a3[i]);
  DIGEST("table1", 37, table1[i]);
  DIGEST("a4", 1456, a4[i]);
  DIGEST("a6.x", 1354, a6[i].x);
  DIGEST("a6.y", 1354, a6[i].y);
  DIGEST("a6.z", 1354, a6[i].z);
  DIGEST("a6.w", 1354, a6[i].w);
  free(a3);
  free(table1);
}
