/* Each call takes another loop, and the larger constant rules the first one out. */
#include <stdio.h>

int x[9000], y[3000];

__attribute__((noinline)) void kernel(int n, int step) {
  if (step < 3)
    for (int i = 0; i < n; i++) y[i] += x[i] * step;
  else
    for (int i = 0; i < n; i++) y[i] ^= x[i] + step;
}

int main(void) {
  for (int i = 0; i < 9000; i++) x[i] = i;
  kernel(3000, 2);
  kernel(3000, 7);
  printf("%d\n", y[2999]);
}
