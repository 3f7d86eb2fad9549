// cgra-compile nest_after_private_tables.c --arch 1024pe --disable similarity,source-order --effort 0.02 --function kernel --offload always --run
// The next nest's buffer lay where the tables' copies had been, and wrote their bytes back.
#include <stdio.h>

unsigned char keys[20000];
unsigned masks[256], out[40000];

__attribute__((noinline)) void kernel(int n) {
  for (int i = 0; i < n; i++) {
    masks[keys[i]] &= i | 64;
    out[2 * i] = i;
  }
}

int main(void) {
  for (int i = 0; i < 20000; i++) keys[i] = i * 37, masks[i % 256] = -1;
  kernel(20000);
  printf("%u %u\n", masks[7], out[1]);
}
