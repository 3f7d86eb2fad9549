// cgra-compile pivot_with_border_stores.c --arch 1024pe --disable factor,unroll,source-order --effort 0.02 --function kernel --offload always --run
// Planning a reordered form of these nests crashed.
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX(a, b) ((a) > (b) ? (a) : (b))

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

uint64_t A1[1764];
uint64_t x1[42];
uint64_t A2[1764];
uint64_t A3[1764];

__attribute__((noinline)) int64_t kernel(int n, int steps1, uint64_t *A1, uint64_t *x1, const
    uint64_t *A2, uint64_t *A3) {
  for (int t = 0; t < steps1; t++) {
    for (int i = 1; i < n - 1; i++) {
      for (int j = n - 2; j >= 1; j--) {
        A3[i * n + j] = ((4 * A1[i * n + j - 1]) + (4 * A1[(i + 1) * n + j])) - (5 * A1[i * n + j]);
      }
    }
    for (int i = n - 2; i >= 1; i--) {
      for (int j = n - 2; j >= 1; j--) {
        A1[i * n + j] = MAX(A3[i * n + j] + 7, A3[(i - 1) * n + j] + 3);
      }
    }
  }
  for (int k = 0; k < n; k++) {
    for (int i = 0; i < n; i++) {
      for (int j = 0; j < n; j++) {
        A1[i * n + j] = A1[i * n + j] + (A1[k * n + i] * A1[k * n + j]);
      }
      A1[i * n + n - 1] = A1[i * n + n - 1] - (A1[k * n + i] * A1[(n - 1) * n + k]);
      A1[(n - 1) * n + i] = A1[i * n + n - 1];
    }
  }
  x1[0] = MAX(x1[0] + 3, A1[0 * n + 0] + 7);
  for (int i = 1; i < n - 1; i++) {
    x1[i] = (((3 * A1[i * n + i - 1]) - (4 * x1[i - 1])) + (4 * A2[i * n + i - 1])) + (2 * x1[i + 1]);
  }
  x1[n - 1] = A2[(n - 1) * n + n - 1] + x1[n - 1];
  for (int i = 1; i < n - 1; i++) {
    if (i == 3) {
      x1[i] = x1[i] + A1[i * n + i - 1];
    }
  }
  return 0;
}

int main(void) {
  for (size_t i = 0; i < 1764; i++) A1[i] = noise(31954, i);
  for (size_t i = 0; i < 42; i++) x1[i] = noise(43524, i);
  for (size_t i = 0; i < 1764; i++) A2[i] = noise(2775, i);
  for (size_t i = 0; i < 1764; i++) A3[i] = noise(31955, i);
  printf("kernel %lld\n", (long long)kernel(42, 4, A1, x1, A2, A3));
  printf("kernel %lld\n", (long long)kernel(1, 0, A1, x1, A2, A3));
  DIGEST("A1", 1764, A1[i]);
  DIGEST("x1", 42, x1[i]);
  DIGEST("A2", 1764, A2[i]);
  DIGEST("A3", 1764, A3[i]);
}
