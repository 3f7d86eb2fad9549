// cgra-compile stepped_at_every_level.c --arch 16pe --effort 0.02 --function kernel --offload always --run
// Estimating the range of z followed all 13 million iterations of the outer loops.
int a[2000], b[2000];

__attribute__((noinline)) void kernel(int n) {
  unsigned w = 1;
  for (int h = 0; h < 60; h++) {
    unsigned x = w = w * 11 % 997;
    for (int i = 0; i < 60; i++) {
      unsigned y = x = x * 5 % 991;
      for (int j = 0; j < 60; j++) {
        unsigned z = y = y * 3 % 983;
        for (int k = 0; k < 60; k++) {
          z = z * 7 % 977;
          for (int l = 0; l < n; l++) b[z + l] += a[l];
        }
      }
    }
  }
}

int main(int argc, char **argv) {
  if (argc > 1) kernel(argc);
}
