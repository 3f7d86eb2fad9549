// cgra-compile inspector_of_empty_loop.c --arch 16pe --effort 0.02 --function kernel --offload always --run
// The host followed the middle loop to bound i * i, before checking that the loop runs at all.
int a[100], b[9000];

__attribute__((noinline)) void kernel(int steps, long n, int m) {
  for (int step = 0; step < steps; step++)
    for (long i = 0; i < n; i += 4)
      for (int j = 0; j < m; j++) b[i * i + j] += a[j] + step;
}

int main(int argc, char **argv) {
  kernel(argc + 1, 80 * argc, 50 * argc);
  kernel(argc + 1, -8 * argc, 50 * argc);
}
