/* Exits, live-out values and the ways in which people count. */
#include "../../workloads/workload.h"

KERNEL int leaves_two_levels(int h, int w, const int *a, int *where) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) {
      if (a[y * w + x] == 77) { *where = y * 1000 + x; return 1; }
      if (a[y * w + x] == 99) goto skipped;
      if (a[y * w + x] == 5) break;
    }
  return 0;
skipped:
  return -h;
}

KERNEL int counts_down(unsigned n, int *a) {
  int sum = 0;
  while (n--) sum += a[n] += n;
  return sum;
}

KERNEL void strides(int low, int high, int step, int *a) {
  for (int i = low; i <= high; i += step) a[i] ^= i;
}

KERNEL void by_threes(size_t n, int (*a)[3]) {
  for (int *p = a[0]; p != a[n]; p += 3) p[0] += p[2];
}

KERNEL void wraps_a_byte(uint8_t from, uint8_t to, int *a) {
  for (uint8_t i = from; i != to; i++) a[i] += i;
}

KERNEL void at_least_once(int n, int *a) {
  int i = 0;
  do a[i] = a[i] * 3 + 1; while (++i < n);
}

KERNEL size_t unbounded_search(const int *a, size_t limit) {
  size_t i = 0;
  for (; i < limit; i++)
    if (a[i] == 99) break;
  return i;
}

KERNEL void bumps_across_rows(int h, int w, const int *from, int *to) {
  for (int y = 0; y < h; y++)
    for (int x = 0; x < w; x++) *to++ = *from++ + y;
}

KERNEL int compacts(int n, const int *from, int *to) {
  int *out = to;
  for (int i = 0; i < n; i++)
    if (from[i] & 1) *out++ = from[i];
  return out - to;
}

KERNEL void under_a_flag(int n, int m, const int *bias, int *a) {
  for (int i = 0; i < n; i++) {
    int sum = a[i];
    if (bias)
      for (int j = 0; j < m; j++) sum += bias[j] ^ i;
    a[i] = sum * 5;
  }
}

KERNEL void triangle(int n, int *a) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < i; j++) a[i * n + j] -= a[j * n + i];
}

KERNEL void unsigned_offset(unsigned n, unsigned offset, int *a) {
  for (unsigned i = 3; i < n; i++) a[i + offset] += i;
}

KERNEL void kernel(int n, int *a, int *b) {
  int where = 0, found = leaves_two_levels(n, n + 2, a, &where);
  printf("%d %d %zu\n", found, where, unbounded_search(a, n & 1 ? (size_t)-1 : (size_t)n));
  printf("%d\n", counts_down(n, b));
  strides(n / 3, n, n % 4 + 1, b);
  by_threes(n, (int (*)[3])b);
  wraps_a_byte(250 - n, n * 9, b);
  at_least_once(n, b);
  bumps_across_rows(n, n - 2, a, b + 400);
  printf("%d\n", compacts(n * 5, a, b + 200));
  under_a_flag(n, n + 1, n & 1 ? a : NULL, b);
  triangle(n, b);
  unsigned_offset(n * 3, -(n & 3), b);
}

int main(void) {
  int *a = NEW(int, 1000), *b = NEW(int, 1000);
  for (int n = 0; n < 20; n++) {
    FILL(a, 1000, i == 900 ? 99 : rand_int(0, 150));
    kernel(n, a, b);
    PRINT_DIGEST(b, 1000);
  }
}
