// cgra-compile hashed_counter.c --arch 1024pe --effort 0.02 --function kernel --offload always --run
// The product wraps, so its ends do not bound the index.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
uint32_t table[256], out[4000];
__attribute__((noinline)) void kernel(int n) {
  for (int i = 0; i < n; i++) out[i] = table[(uint64_t)i * 0x61c8864680b583ebull >> 56];
}
int main(void) {
  for (int i = 0; i < 256; i++) table[i] = i * 7 + 1;
  for (int n = 3000; n < 3004; n++) {
    kernel(n);
    uint32_t sum = 0;
    for (int i = 0; i < n; i++) sum = sum * 31 + out[i];
    printf("%u\n", sum);
  }
}
