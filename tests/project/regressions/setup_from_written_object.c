// cgra-compile setup_from_written_object.c --arch 16pe --effort 0.02 --function kernel --offload always --run
// The host loaded an offset before the launch, from a global array that the nest then changes.
#include <stdio.h>

int offsets[64], out[64][64];

__attribute__((noinline)) void kernel(int n) {
  for (int i = 0; i < n; i++) {
    int k = offsets[3] & 7;
    for (int j = 0; j < 50; j++) out[i][j + k] = j + 1;
    offsets[i] = i + 2;
  }
}

int main(int argc, char **argv) {
  kernel(59 + argc);
  printf("%d\n", out[10][6]);
}
