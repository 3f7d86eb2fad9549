/* Which object does a pointer belong to? Linked only into programs whose launchers ask.
   extent.py lists the globals and makes functions announce their stack arrays, and keeps a gap
   after each, so a pointer into one object or one past it belongs to no other. */
#include "heap.h"

#define MOST_STACK_ARRAYS 65536
#define SEARCHED_STACK_ARRAYS 256

struct range {
  uint32_t low, high;
};
struct extent {
  uint64_t low, high;
};

extern const struct range __cgra_globals[], __cgra_globals_end[]; /* sorted */
struct range __cgra_stack_arrays[MOST_STACK_ARRAYS];
size_t __cgra_stack_depth;

void __cgra_track(uintptr_t low, size_t bytes) {
  size_t depth = __cgra_stack_depth++;
  if (depth < MOST_STACK_ARRAYS) __cgra_stack_arrays[depth] = (struct range){low, low + bytes};
}

/* Forget the arrays that a longjmp, an exception or the end of a block has left below the stack. */
void __cgra_prune(void) {
  uintptr_t callers_top = (uintptr_t)__builtin_frame_address(0);
  size_t depth = __cgra_stack_depth;
  while (depth - 1 < MOST_STACK_ARRAYS && __cgra_stack_arrays[depth - 1].low < callers_top) depth--;
  __cgra_stack_depth = depth;
}

static int holds(struct range range, uint64_t pointer) {
  return range.low <= pointer && pointer <= range.high;
}

static struct range search_stack(uint64_t pointer) {
  size_t depth = __cgra_stack_depth;
  if (depth <= MOST_STACK_ARRAYS)
    for (size_t back = 1; back <= depth && back <= SEARCHED_STACK_ARRAYS; back++)
      if (holds(__cgra_stack_arrays[depth - back], pointer)) return __cgra_stack_arrays[depth - back];
  return (struct range){0, 0};
}

static struct range search_globals(uint64_t pointer) {
  const struct range *first = __cgra_globals;
  size_t count = __cgra_globals_end - first;
  while (count > 1) {
    size_t half = count / 2;
    if (first[half].low <= pointer) first += half;
    count -= half;
  }
  return count ? *first : (struct range){0, 0};
}

struct extent __cgra_extent(uint64_t pointer) {
  struct slot *slot = slot_of(pointer);
  struct range found;
  if (slot)
    found = (struct range){slot->data, slot->data + slot->size};
  else if (pointer > (uintptr_t)&found)
    found = search_stack(pointer);
  else
    found = search_globals(pointer);
  if (found.low && holds(found, pointer)) return (struct extent){found.low, found.high};
  return (struct extent){MEMORY_START, MEMORY_END};
}
