// cgra-compile table_beside_output.c --arch 1024pe --effort 0.02 --function kernel --offload always --run
// The index's type reaches past the table, into an array that the loop writes.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
int least[10], doubled[6000], x[6000];
uint8_t kind[6000];
__attribute__((noinline)) void kernel(int n) {
  for (int i = 0; i < n; i++) {
    int k = kind[i];
    least[k] = x[i] < least[k] ? x[i] : least[k];
    doubled[i] = 2 * x[i];
  }
}
int main(void) {
  for (int i = 0; i < 6000; i++) x[i] = i * 37 % 1001, kind[i] = i % 10;
  for (int k = 0; k < 10; k++) least[k] = 5000;
  kernel(6000);
  uint32_t sum = 0;
  for (int i = 0; i < 6000; i++) sum = sum * 31 + doubled[i] + least[i % 10];
  printf("%u\n", sum);
}
