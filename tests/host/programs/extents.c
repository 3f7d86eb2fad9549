/* Prints each case in which __cgra_extent does not give exactly the object. */
#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

struct extent { uint64_t low, high; } __cgra_extent(uint64_t pointer);

int first[16], second[16], filled[4] = {1};
static const int table[4] = {1, 2, 3, 4};
static jmp_buf back;
static int checked;

APART void exact(const char *name, const void *object, size_t bytes) {
  uintptr_t low = (uintptr_t)object;
  for (int half = 0; half <= 2; half++, checked++) {
    struct extent found = __cgra_extent(low + bytes * half / 2);
    if (found.low != low || found.high != low + bytes) printf("%s %d\n", name, half);
  }
}
#define EXACT(array) exact(#array, array, sizeof array)

APART void unknown(const char *name, uintptr_t pointer) {
  struct extent found = __cgra_extent(pointer);
  if (found.high - found.low < 1 << 30) puts(name);
}

APART void recurse(int depth, int *outer, int jumps) {
  char own[24];
  EXACT(own);
  exact("outer", outer, 40);
  if (depth) recurse(depth - 1, outer, jumps);
  else if (jumps) longjmp(back, 1);
  EXACT(own);
}

APART void lone(void) {
  long number;
  unknown("a lone number", (uintptr_t)&number);
}

int main(int count, char **words) {
  EXACT(first), EXACT(second), EXACT(filled), EXACT(table);
  exact("text", "0123456789abcdef", 17);
  for (size_t size = 0; size < 1 << 22; size = size * 2 + size / 8 + 1) {
    char *a = malloc(size), *b = aligned_alloc(256, size);
    exact("malloc", a, size), exact("aligned", b, size);
    a = realloc(a, size + 9);
    exact("realloc", a, size + 9);
    free(a);
    unknown("freed", (uintptr_t)a);
  }
  int local[10];
  _Alignas(64) double other[8];
  EXACT(local), EXACT(other);
  for (int size = 300 * count; size > 0; size--) {
    short varying[size];
    EXACT(varying), EXACT(local);
  }
  { char early[64]; EXACT(early); }
  { char late[512]; EXACT(late); }
  recurse(5, local, 0);
  lone();
  if (!setjmp(back)) recurse(5, local, 1);
  lone();
  recurse(2, local, 0);
  unknown("null", 0), unknown("high", -64), unknown("argument", (uintptr_t)words[0]);
  printf("%s", checked > 2000 ? "done" : "too few");
}
