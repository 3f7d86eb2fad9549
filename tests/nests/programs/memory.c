/* Accumulators, bounds and private arrays in memory, block operations, and choices of pointer. */
#include "../../workloads/workload.h"

typedef struct { int count; int *data; } list;
typedef struct __attribute__((packed)) { char tag; int value; short low, high; } record;

KERNEL void accumulates(int n, const int *a, int *total) {
  for (int i = 0; i < n; i++) *total += a[i];
}

KERNEL void accumulates_twice_nested(int n, const int *a, int *out) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++) out[i] += a[j * n + k] ^ i;
}

KERNEL void bound_in_memory(list *l) {
  for (int i = 0; i < l->count; i++) l->data[i] = l->data[i] / 2 + 1;
}

KERNEL void through_a_reloaded_pointer(int n, int m, list *l, int *out) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < m; j++) l->data[j] += l->data[0] + l->count;
    out[i] ^= i;
  }
}

KERNEL void slides(int n, const int *restrict a, int *restrict out) {
  for (int i = 1; i < n; i++) out[i] = a[i - 1] + 2 * a[i] - a[i + 1];
}

KERNEL void keeps_the_previous(int n, const int *a, int *out) {
  int previous = a[0];
  for (int i = 1; i < n; i++) {
    int now = a[i];
    out[i] = now - previous;
    previous = now;
  }
}

KERNEL void recurs(int n, unsigned *a, unsigned *b) {
  for (int i = 1; i < n; i++) {
    a[i] = a[i - 1] * 3 + 1;
    b[i] += 2;
  }
}

KERNEL void chooses(int n, const int *a, int *even, int *odd) {
  for (int i = 0; i < n; i++) (a[i] & 1 ? odd : even)[i] += a[i];
}

KERNEL void moves_blocks(int n, int w, int *a, const int *b) {
  for (int y = 0; y < n; y++) {
    memset(a + y * 40, y, w);
    memcpy(a + y * 40 + 10, b + y, w * sizeof *a);
    memmove(a + y * 40 + 4, a + y * 40 + (y & 7), w * sizeof *a);
  }
}

KERNEL void unaligned(int n, record *r) {
  for (int i = 0; i < n; i++) {
    record copy = r[i + 1];
    copy.value += copy.low;
    r[i] = copy;
  }
}

KERNEL void private_array(int n, const int *a, int *out) {
  for (int i = 0; i < n; i++) {
    int window[12] = {0};
    for (int k = 0; k < 12; k++) window[k] += a[i + k] * k;
    for (int k = 1; k < 12; k++) window[k] ^= window[k - 1];
    out[i] = window[11] - window[5];
  }
}

KERNEL void kernel(int n, int *a, int *b) {
  accumulates(n, a, b);
  accumulates_twice_nested(n, a, b + 3);
  list l = {n, b};
  bound_in_memory(&l);
  list inside = {n, &inside.count};
  inside.count = n > 0;
  bound_in_memory(&inside);
  through_a_reloaded_pointer(n, n & 3, n & 3 ? &l : NULL, a + 700);
  slides(n, a, b + 500);
  keeps_the_previous(n, a, b);
  recurs(n, (unsigned *)b, (unsigned *)a);
  chooses(n, a, b, b + 50);
  moves_blocks(n, n, b, a + 900);
  unaligned(n, (record *)b);
  private_array(n, a, b + 1);
}

int main(void) {
  int *a = NEW(int, 1200), *b = NEW(int, 1200);
  for (int n = 0; n < 19; n++) {
    FILL(a, 1200, rand_int(0, 150));
    kernel(n, a, n % 5 == 4 ? a + n % 2 : b);
    PRINT_DIGEST(a, 1200);
    PRINT_DIGEST(b, 1200);
  }
}
