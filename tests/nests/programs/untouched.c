/* Pointers that are null, unmapped or read-only, behind guards that never hold. */
#include <stdint.h>
#include <stdio.h>
#define LOOP __attribute__((noinline))
enum { N = 2000 };
uint8_t kind[N];
int x[N], y[N], z[N], low[10], high[10];
const int limits[256] = {1000};
struct node { int at; } nodes[N], *slots[N];

/* Private tables, which start from 0 or from another identity. */
LOOP void tally(int n, int *counts, int *restrict least) {
  for (int i = 0; i < n; i++)
    if (x[i] < 0) counts[kind[i]]++, least[kind[i]] = x[i] < least[kind[i]] ? x[i] : least[kind[i]];
}

/* The index's type could reach from each of these tables into the other. */
LOOP void neighbours(int n) {
  for (int i = 0; i < n; i++) low[kind[i]] += x[i], high[kind[i]] |= x[i];
}

/* A value that is loaded only on the way out. */
LOOP int find(int n, const int *values) {
  for (int i = 0; i < n; i++)
    if (x[i] < 0 && values[i] > 0) return printf("%d\n", values[i]);
  return 7;
}

/* An inner loop that runs idle, and whose sum goes from one nest to the next. */
LOOP void weigh(int n, int k, const int *weights, int *restrict out) {
  for (int i = 0; i < n; i++) {
    int sum = 0;
    if (weights) {
      sum = weights[i];
      for (int j = 0; j < k; j++) sum = sum * 3 % 1001 + weights[i + j];
    }
    for (int j = 0; j < k; j++) out[i * k + j] = weights ? sum : j;
  }
}

/* A place that the loop reads, and never has cause to write. */
LOOP void lift(int n, int *restrict limit) {
  for (int i = 0; i < n; i++) {
    y[i] = *limit - x[i];
    if (x[i] > *limit) *limit = x[i];
  }
}

/* A pointer that is null until the loop has stored it. */
LOOP void follow(int n, struct node **all, struct node **first) {
  for (int i = 0; i < n; i++) all[i] = &nodes[i], y[i] += x[(*first)->at + i];
}

/* A guard that would always hold, if the index before it did not wrap. */
LOOP void shift(int n, int by, const int *table) {
  for (int i = 0; i < n; i++) {
    if (x[i] < 0) y[i] = table[(unsigned)(i + by)];
    if (i + by >= 0) z[i] = x[*table + i];
  }
}

LOOP int kernel(int n, int *absent, int *constant) {
  volatile int none = 0, short_side = 40;
  tally(n, absent, absent + 256);
  tally(n, constant, absent);
  neighbours(n);
  weigh(short_side, short_side, none ? absent : NULL, z);
  lift(n, constant);
  slots[0] = NULL;
  follow(n, slots, slots + none);
  shift(n, -n - none, absent);
  return find(n, absent);
}

int main(void) {
  int *volatile absent[] = {NULL, (int *)0x40000000, (int *)0x7000000000};
  for (int i = 0; i < N; i++) kind[i] = i * 7 % 10, x[i] = i % 50 + 1;
  uint32_t sum = 0;
  for (int call = 0; call < 3; call++) {
    sum += kernel(N, absent[call], (int *)limits);
    for (int i = 0; i < N; i++) sum = sum * 31 + y[i] + z[i] + low[i % 10] + high[i % 10];
  }
  printf("%u\n", sum);
}
