/* Nests that pass arrays to each other, with the CPU's own accesses and calls between them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

APART void scale(int n, double *x, double by) {
  for (int i = 0; i < n; i++) x[i] = x[i] * by + 1;
}

APART void product(int n, const double *a, const double *b, double *c) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[j * n + k];
      c[i * n + j] = sum;
    }
}

APART void eliminate(int n, double *a) {
  for (int k = 0; k < n; k++) {
    a[k * n + k] = sqrt(fabs(a[k * n + k]) + 1);
    for (int i = k + 1; i < n; i++) a[i * n + k] /= a[k * n + k];
    for (int i = k + 1; i < n; i++)
      for (int j = k + 1; j <= i; j++) a[i * n + j] -= a[i * n + k] * a[j * n + k] * 1e-3;
  }
}

APART long count_and_least(int n, const double *x) {
  int count = 0, least = 1 << 30;
  for (int i = 0; i < n; i++) {
    count += x[i] > 40;
    least = (int)x[i] < least ? (int)x[i] : least;
  }
  return count * 100000L + least;
}

APART void gather(int n, const int *index, const double *from, double *to) {
  for (int i = 0; i < n; i++) to[i] = exp(from[index[i]] * 1e-4);
}

APART void where(int n, const int *mask, double *to) {
  for (int i = 0; i < n; i++)
    if (mask[i] < 0) to[i] = i;
}

APART void from_own_frame(int n, double *sum) {
  double own[500];
  for (int i = 0; i < n; i++) own[i] = i * sum[0];
  scale(n, own, 3);
  sum[1] = own[n - 1];
  scale(n, own, 5); /* this is left on the GPU when the frame ends */
}

APART double overwrite_the_stack(int n) {
  volatile double junk[600];
  for (int i = 0; i < n; i++) junk[i] = 7;
  getpid();
  return junk[n - 20] + junk[n / 2];
}

static void show(const char *name, int n, const double *x) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * (i % 5 + 1);
  printf("%s %a\n", name, sum);
}

int main(int argc, char **argv) {
  int n = 36 + argc, size = n * n;
  double *a = malloc(8 * size), *b = malloc(8 * size), *c = malloc(8 * size);
  int *index = malloc(4 * size);
  for (int i = 0; i < size; i++) a[i] = i % 7, b[i] = i % 3, index[i] = i * 11 % size;

  product(n, a, b, c);
  scale(size, c, 0.5);
  scale(size / 2, c + 100, 2);
  eliminate(n, c);
  show("in a row", size, c);

  scale(size, a, 2);
  b[3] = a[5];
  scale(size, b, 3);
  a[5] = -1;
  product(n, a, b, c);
  printf("between %ld\n", count_and_least(size, c));

  gather(size, index, c, a);
  scale(size - 1, a + 1, a[0]);
  product(n, a, b, a); /* in place, so in order */
  show("gathered", size, a);

  double pair[2] = {argc, 0};
  from_own_frame(400 + n, pair);
  printf("frames %a %a\n", overwrite_the_stack(600), pair[1]);

  /* The loop could reach a page that is not there. */
  double *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(page + 512, 4096);
  index[9] = -1;
  where(size, index, page);
  where(size, index, b);
  printf("guarded %a %a\n", page[9], b[9] + b[10]);

  fflush(stdout);
  scale(size, c, 1e-9);
  if (!fork()) {
    scale(size, c, 2);
    show("child", size, c);
    fflush(stdout);
    _exit(0);
  }
  wait(NULL);
  scale(size, c, 3);
  show("parent", size, c);
}
