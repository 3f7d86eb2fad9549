/* A carried value that stands for a load, which in turn is at hand from before the loop. */
#include "../../workloads/workload.h"

KERNEL void kernel(int n, int m, const int *a, int *b, int *out) {
  for (int i = 0; i < n; i++) {
    int sum = 0, now = a[i];
    for (int j = 0; j < m; j++) {
      b[i * m + j] = now + j;
      now = a[i];
      sum -= now >> j;
    }
    out[i] = sum;
  }
}

int main(void) {
  int a[20], b[200] = {0}, out[20];
  FILL(a, 20, rand_int(0, 9999));
  kernel(20, 10, a, b, out);
  PRINT_DIGEST(b, 200);
  PRINT_DIGEST(out, 20);
}
