// cgra-compile sunk_store_of_guarded_load.c --arch 16pe --function kernel --offload always --run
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

struct a2_item { int x; int y; };

__attribute__((noinline)) int64_t kernel(size_t n2, int n3, const int *a1, struct a2_item *a2,
    int *a4) {
  int i1 = 1;
  for (size_t j1 = 0; j1 < n2; j1++) {
    int64_t sum1 = 0;
    for (int k1 = 0; k1 < n3; k1++) {
      a2[1].y = a1[i1];
      sum1 -= a1[i1];
    }
    a4[1] = sum1;
  }
  return 0;
}

int main(void) {
  int *a1 = calloc(21, sizeof *a1);
  for (size_t i = 0; i < 21; i++) a1[i] = (int64_t)(noise(9743, i) % 511) - 255;
  struct a2_item *a2 = calloc(1383, sizeof *a2);
  for (size_t i = 0; i < 1383; i++) a2[i].x = (int64_t)(noise(52492, i) % 511) - 255;
  for (size_t i = 0; i < 1383; i++) a2[i].y = (int64_t)(noise(52493, i) % 2047) - 1023;
  int *a4 = calloc(147, sizeof *a4);
  for (size_t i = 0; i < 147; i++) a4[i] = noise(41310, i) % 256;
  printf("kernel %lld\n", (long long)kernel(1, 1, a1, a2, a4));
  DIGEST("a1", 21, a1[i]);
  DIGEST("a2.x", 1383, a2[i].x);
  DIGEST("a2.y", 1383, a2[i].y);
  DIGEST("a4", 147, a4[i]);
  free(a1);
  free(a2);
  free(a4);
}
