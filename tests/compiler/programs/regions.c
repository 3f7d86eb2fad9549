/* Adjacent nests. The arguments are two sizes, and where `b` starts within `a`'s block. */
#include <stdio.h>
#include <stdlib.h>

#define SIZE 2048
#define KERNEL __attribute__((noinline))

int block[2 * SIZE], c[SIZE];

#if defined CHAIN
KERNEL int kernel(int n, int m, int *a, int *b) {
  for (int i = 0; i < SIZE; i++) b[i] = a[i] + n;
  for (int i = 0; i < SIZE; i++) a[i] ^= b[i];
  return m;
}
#elif defined INDEX_BETWEEN
KERNEL int kernel(int n, int m, int *a, int *b) {
  for (int i = 0; i < SIZE; i++) c[i] = i + n;
  int *from = c + (c[3] & 7);
  for (int i = 0; i < SIZE - 8; i++) block[i] = from[i];
  return m;
}
#elif defined CALL_BETWEEN
KERNEL int kernel(int n, int m, int *a, int *b) {
  for (int i = 0; i < SIZE; i++) b[i] = a[i] + n;
  printf("%d\n", b[m]);
  for (int i = 0; i < SIZE; i++) a[i] ^= b[i];
  return m;
}
#else
KERNEL int kernel(int n, int m, int *a, int *b) {
  int sum = 0, bits = 0;
  for (int i = 0; i < n; i++) sum += b[i] = a[i] + 1;
  int first = c[0] = b[0] + sum;
  for (int i = 0; i < m; i++) bits |= a[i] = b[i] ^ first;
  return printf("%d %d %d\n", sum, first, bits);
}
#endif

int main(int argc, char **argv) {
  for (int i = 0; i < 2 * SIZE; i++) block[i] = i * 37 % 101;
  unsigned digest = kernel(atoi(argv[1]), atoi(argv[2]), block, block + atoi(argv[3]));
  for (int i = 0; i < 2 * SIZE; i++) digest = digest * 31 + block[i];
  printf("%u %d\n", digest, c[0]);
}
