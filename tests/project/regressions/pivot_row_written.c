// cgra-compile pivot_row_written.c --arch 1024pe --effort 0.02 --function kernel --offload always --run
// In one step, the row that is sent to all clusters is the row being written.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
unsigned a[64][100];
__attribute__((noinline)) void kernel(int n) {
  for (int t = 0; t < n; t++) {
    for (int j = 1; j < 100; j++) a[t][j] += a[5][j - 1];
    for (int i = 0; i < n; i++)
      for (int j = 0; j < 100; j++) a[i][j] = a[i][j] * 3 + t;
  }
}
int main(int argc, char **argv) {
  for (int i = 0; i < 6400; i++) a[i / 100][i % 100] = i;
  kernel(64);
  uint32_t sum = 0;
  for (int i = 0; i < 6400; i++) sum = sum * 31 + a[i / 100][i % 100];
  printf("%u\n", sum);
}
