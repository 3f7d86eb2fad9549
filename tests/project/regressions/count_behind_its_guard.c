// clang-14 -O2 -S -emit-llvm seed181-nests.c
// cgra-compile seed181-nests.ll --arch 1024pe --set 'array={rows: 7, columns: 20}' --set 'cluster={rows: 7, columns: 5}' --set 'memory_units={count: 14, indexed: 11, direct: 2}' --set 'pe_types.divider=null' --set 'links.topology=torus' --set 'pe.write_ports=2' --set 'dma.port_bytes=8' --set 'controller.configurations=2' --set 'host.barrier_cycles=41' --disable source-order --effort 0.02 --function kernel --offload profitable -o case.cgra --run
// cgra-compile seed181-nests.ll --arch 1024pe --set 'array={rows: 7, columns: 20}' --set 'cluster={rows: 7, columns: 5}' --set 'memory_units={count: 14, indexed: 11, direct: 2}' --set 'pe_types.divider=null' --set 'links.topology=torus' --set 'pe.write_ports=2' --set 'dma.port_bytes=8' --set 'controller.configurations=2' --set 'host.barrier_cycles=41' --disable reorder --effort 0.02 --function kernel --offload profitable -o case.cgra --run
//
// differs from the run with offloading off, in the source order
// the byte at 0x50d044: its 32-bit word is 0x00000094, and 0x000000ab with offloading off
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

__attribute__((noinline)) int64_t kernel(int64_t ld1, int A1[restrict 27][ld1], int x1[restrict
    27], int A2[27][27]) {
  for (int i = 25; i >= 1; i--) {
    for (int j = 26; j >= 0; j--) {
      if (j < i) {
        A2[i][j] = ((((A1[i][j] + x1[-j + 26]) + A2[i + 1][j]) + A1[i + 1][j]) >> 1) & 255;
      }
    }
  }
  for (int i = 26; i >= 0; i--) {
    for (int j = i + 1; j < 38; j++) {
      for (int k = i + 1; k < 27; k++) {
        A1[i][j] = (A1[i][j] + (A1[i][k] * A1[k][j])) & 255;
      }
    }
  }
  for (int k = 0; k < 27; k += 2) {
    for (int i = k + 1; i < 27; i++) {
      x1[i] = (x1[i] - (A2[i][k] * x1[k])) & 255;
    }
    for (int i = k + 1; i < 27; i++) {
      int sum1 = (5 * A2[i][i]) + (3 * x1[i]);
      for (int p = 0; p < i; p++) {
        sum1 = ((uint32_t)sum1) + A1[k][p];
      }
      x1[i] = (sum1 ^ A1[i][i]) & 255;
    }
  }
  return 0;
}

int main(void) {
  int *A1 = calloc(1053, sizeof *A1);
  for (size_t i = 0; i < 1053; i++) A1[i] = (int64_t)(noise(6444, i) % 511) - 255;
  int x1[27];
  for (size_t i = 0; i < 27; i++) x1[i] = (int64_t)(noise(6338, i) % 511) - 255;
  int *A2 = calloc(729, sizeof *A2);
  for (size_t i = 0; i < 729; i++) A2[i] = (int64_t)(noise(6911, i) % 511) - 255;
  printf("kernel %lld\n", (long long)kernel(39, (void *)A1, x1, (void *)A2));
  DIGEST("A1", 1053, A1[i]);
  DIGEST("x1", 27, x1[i]);
  DIGEST("A2", 729, A2[i]);
  free(A1);
  free(A2);
}
