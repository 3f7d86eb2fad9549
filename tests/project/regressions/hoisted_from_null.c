// cgra-compile hoisted_from_null.c --arch 1024pe --disable split --effort 0.02 --function kernel --offload always --run
// The products go to a table, although the pointer is null and none of them is used.
#include <stdio.h>
float out[33][9], weights[12] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
__attribute__((noinline)) void kernel(int n, const float *optional) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < 8; j++) {
      double sum = j;
      for (int k = 1; k < 11; k++) sum += (optional ? optional[k] : 0) * (optional ? k : 0);
      out[i][j] += sum;
    }
}
int main(void) {
  kernel(30, NULL);
  kernel(9, weights);
  printf("%g %g\n", out[3][2], out[29][7]);
}
