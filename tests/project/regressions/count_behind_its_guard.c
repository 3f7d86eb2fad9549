// clang-14 -O2 -S -emit-llvm count_behind_its_guard.c
// cgra-compile count_behind_its_guard.ll --arch 64pe --disable reorder,similarity --effort 0.02 --function kernel --offload always --run
// Where the unrolled inner loop is skipped, its count is near 2**63. The bound on it wrapped to 1.
#include <stdio.h>

int data[27 * 39];

__attribute__((noinline)) void kernel(long pitch, int a[restrict 27][pitch]) {
  for (int i = 26; i >= 0; i--)
    for (int j = i + 1; j < 38; j++)
      for (int k = i + 1; k < 27; k++) a[i][j] = (a[i][j] + a[i][k] * a[k][j]) & 255;
}

int main(void) {
  for (int i = 0; i < 27 * 39; i++) data[i] = i * 37 % 251;
  kernel(39, (void *)data);
  printf("%d %d\n", data[22 * 39 + 23], data[5]);
}
