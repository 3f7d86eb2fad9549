/* The heap's layout, which lets any pointer into a block find that block in a few instructions. */
#include <stddef.h>
#include <stdint.h>

#define PAGE_BYTES 4096UL

/* The heap is cut into spans of whole pages, and each span into equal slots. A large block is a
   span of one slot. Every page of a span in use has a copy of this; other pages have stride 0. */
struct span {
  uint32_t start, stride;
};
extern struct span __cgra_spans[MEMORY_END / PAGE_BYTES];

/* The head of a slot. As it comes first, one past the end of a block is never inside another. */
struct slot {
  uint32_t data; /* the block's address, or 0 while the slot is free */
  uint32_t size; /* as requested */
  struct slot *next_free;
};

/* The slot that `pointer` is in or at the end of, or null. */
static inline struct slot *slot_of(uintptr_t pointer) {
  uintptr_t before = pointer - 1;
  if (before >= MEMORY_END) return NULL;
  struct span span = __cgra_spans[before / PAGE_BYTES];
  if (!span.stride) return NULL;
  return (struct slot *)(before - (before - span.start) % span.stride);
}
