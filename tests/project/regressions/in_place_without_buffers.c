// cgra-compile in_place_without_buffers.c --arch 64pe --set 'scratchpad={size: 1024, banks: 128}' --effort 0.02 --function kernel --offload always --run
// With no room for buffers, nothing orders the load of an element before its store.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
int x[3000], y[3000], next[64];
__attribute__((noinline)) int kernel(int n, const int *in, int *out) {
  int sum = 0;
  for (int i = 0; i < n; i++) {
    if (y[i] % 7 == 3) sum += in[i];
    out[i] = y[i];
  }
  return sum;
}
int main(void) {
  for (int i = 0; i < 3000; i++) x[i] = 5, y[i] = i;
  printf("%d\n", kernel(3000, x, x));
}
