// clang-14 -Os -S -emit-llvm total_after_hoisting.c
// cgra-compile total_after_hoisting.ll --arch mesh4 --disable split --effort 0.02 --function kernel --offload always --run
// Hoisting pruned a reordered loop by itself, and dropped a total that the next statement stores.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))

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

__attribute__((noinline)) int64_t kernel(int n1, int n2, const uint8_t *a1, const uint32_t
    *restrict index1, const uint32_t *table1, const uint32_t *restrict a3, int *sums1) {
  sums1[0] = 0;
  for (int i1 = 0; i1 < n1; i1++) {
    for (int j1 = 0; j1 < n2; j1++) {
      uint8_t t1 = 0;
      switch (a1[j1] & 7) {
      case 2: {
        t1 = (int16_t)a1[j1];
      } break;
      case 3: {
        t1 = MIN(a1[j1] + table1[index1[i1 * n2 + j1]], 15);
      } break;
      case 4: {
        t1 = ((int8_t)a3[j1]) * a1[j1 + 9];
      } break;
      }
      sums1[0] += t1 - a1[j1];
    }
  }
  return 0;
}

int main(void) {
  uint8_t *a1 = calloc(137, sizeof *a1);
  for (size_t i = 0; i < 137; i++) a1[i] = noise(21783, i);
  uint32_t *index1 = calloc(4096, sizeof *index1);
  for (size_t i = 0; i < 4096; i++) index1[i] = noise(32630, i) % 1000;
  uint32_t *table1 = calloc(1000, sizeof *table1);
  for (size_t i = 0; i < 1000; i++) table1[i] = noise(39408, i);
  uint32_t *a3 = calloc(128, sizeof *a3);
  for (size_t i = 0; i < 128; i++) a3[i] = noise(36664, i);
  int *sums1 = calloc(1, sizeof *sums1);
  for (size_t i = 0; i < 1; i++) sums1[i] = noise(30724, i) % 101;
  printf("kernel %lld\n", (long long)kernel(32, 128, a1, index1, table1, a3, sums1));
  printf("kernel %lld\n", (long long)kernel(1, 15, a1, index1, table1, a3, sums1));
  DIGEST("a1", 137, a1[i]);
  DIGEST("index1", 4096, index1[i]);
  DIGEST("table1", 1000, table1[i]);
  DIGEST("a3", 128, a3[i]);
  DIGEST("sums1", 1, sums1[i]);
  free(a1);
  free(index1);
  free(table1);
  free(a3);
  free(sums1);
}
