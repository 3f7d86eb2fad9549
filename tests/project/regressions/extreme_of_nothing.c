// clang-14 -O2 -S -emit-llvm extreme_of_nothing.c
// cgra-compile extreme_of_nothing.ll --arch 16pe --disable split,reorder,similarity --effort 0.02 --function kernel --offload always --run
// The vectoriser's other path never runs. The least of its addresses was 2**63 - 1, and wrapped.
#include <stdio.h>

long data[24 * 24];

__attribute__((noinline)) void kernel(int n, int pitch, long *a) {
  for (int i = 0; i < n; i += 2)
    for (int k = 0; k < i; k++)
      for (int j = k + 1; j < n; j++)
        a[i * pitch + j] = (a[i * pitch + j] * 3 + a[i * pitch + k] * a[k * pitch + j]) & 15;
}

int main(void) {
  for (int i = 0; i < 24 * 24; i++) data[i] = i * 7 % 13;
  kernel(24, 24, data);
  printf("%ld %ld\n", data[49], data[22 * 24 + 20]);
}
