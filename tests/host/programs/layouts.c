/* Types that clang 14 lays out for x86-64 with wide integers aligned to 8, in every kind of place. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

struct fields { double w; unsigned long a : 40, b : 24, c : 40, d : 24; };
struct wider { char tag; long w; unsigned long a : 60, b : 60, c : 60, d : 12; short last; };
struct nested { int first; struct fields inner[3]; struct wider more; long double x; char *name; };
struct exact { char tag; _BitInt(128) value; int after; };
struct aligned { char tag; __int128 value; };

struct fields zeroed[5];
struct nested table[2] = {{1, {{2, 3, 4, 5, 6}}, {7, 8, 9, 10, 11, 12, 13}, 14, "name"}};
struct exact exact[3] = {{1, -2, 3}, {4, 5, 6}};
struct aligned aligned[2] = {{1, 2}, {3, 4}};
int *inside = &exact[1].after;

APART static void dump(const void *start, size_t bytes) {
  unsigned sum = 0;
  for (size_t i = 0; i < bytes; i++) sum = 31 * sum + ((const unsigned char *)start)[i];
  printf("%zu %u\n", bytes, sum);
}

APART long kernel(struct fields *s, int n) {
  long total = 0;
  for (int i = 0; i < n; i++) total += s[i].b + s[i].d;
  return total;
}

APART struct wider changed(struct wider given, int by) {
  given.c += by, given.last -= by;
  return given;
}

int main(int count, char **words) {
  struct fields *heap = calloc(8, sizeof *heap), local[4], sized[count + 2];
  memset(local, 0, sizeof local);
  for (int i = 0; i < 4; i++) {
    local[i].w = i, local[i].a = 1, local[i].b = i + 1, local[i].c = 2, local[i].d = 100 * (i + 1);
    zeroed[i + count].d = i, table[count].inner[i % 3].c = i;
  }
  memcpy(heap, local, sizeof local);
  memcpy(sized, local, sizeof sized);
  printf("%zu %td %ld %ld\n", sizeof *heap, (char *)&heap[count] - (char *)heap, kernel(heap, 4),
         kernel(sized, 3));
  struct wider result = changed(table[count - 1].more, 5);
  printf("%lu %d %s %d\n", (long)result.c, result.last, table[count - 1].name, *inside);
  exact[2].value = exact[count - 1].value * 7, exact[2].after = 9;
  printf("%td %ld\n", (char *)&table[1].more.last - (char *)table, (long)aligned[count].value);
  dump(heap, 8 * sizeof *heap);
  dump(zeroed, sizeof zeroed);
  dump(table[1].inner, sizeof table[1].inner);
  dump(&exact[count + 1], sizeof *exact);
}
