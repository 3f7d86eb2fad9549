/* malloc for the host, in every build. Blocks of 256 bytes or more start on a memory line.
   All of it is weak, so that a program may bring its own. */
#include "heap.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <wchar.h>

#define WEAK __attribute__((weak))
#define LINE_BYTES 64UL
#define ALIGNED_FROM 256UL
#define LARGEST_SLOT 4096UL
#define SLOT_SPAN_BYTES (16 * PAGE_BYTES)

long syscall(long number, ...);

struct span __cgra_spans[MEMORY_END / PAGE_BYTES];

/* Slots of one stride: those that were freed, then those never used. */
static struct {
  struct slot *free;
  uintptr_t next, end;
} classes[LARGEST_SLOT / sizeof(struct slot) + 1];

/* Free runs of pages, in address order. */
static struct run {
  struct run *next;
  size_t bytes;
} *free_runs;

static uintptr_t heap_end;

static size_t round_up(size_t value, size_t step) { return (value + step - 1) & -step; }

static void set_span(uintptr_t start, size_t bytes, struct span span) {
  for (size_t page = start / PAGE_BYTES; page < (start + bytes) / PAGE_BYTES; page++)
    __cgra_spans[page] = span;
}

/* First fit. `*is_zero` says whether the pages are new. */
static uintptr_t take_pages(size_t bytes, int *is_zero) {
  for (struct run **link = &free_runs, *run; (run = *link); link = &run->next) {
    if (run->bytes < bytes) continue;
    run->bytes -= bytes;
    if (!run->bytes) *link = run->next;
    *is_zero = 0;
    return (uintptr_t)run + run->bytes;
  }
  if (!heap_end) heap_end = round_up(syscall(SYS_brk, 0), PAGE_BYTES);
  if ((uintptr_t)syscall(SYS_brk, heap_end + bytes) != heap_end + bytes) return 0;
  *is_zero = 1;
  heap_end += bytes;
  return heap_end - bytes;
}

/* The library's own always fail. */
WEAK int brk(void *end) {
  if (syscall(SYS_brk, end) != (long)end) {
    errno = ENOMEM;
    return -1;
  }
  heap_end = round_up((uintptr_t)end, PAGE_BYTES);
  return 0;
}

WEAK void *sbrk(intptr_t bytes) {
  char *end = (char *)syscall(SYS_brk, 0);
  return bytes && brk(end + bytes) ? (void *)-1 : end;
}

static void join_next(struct run *run) {
  if ((char *)run + run->bytes != (char *)run->next) return;
  run->bytes += run->next->bytes;
  run->next = run->next->next;
}

static void give_pages(uintptr_t start, size_t bytes) {
  struct run *run = (struct run *)start, *before = NULL, **link = &free_runs;
  while (*link && *link < run) before = *link, link = &before->next;
  *run = (struct run){*link, bytes};
  *link = run;
  join_next(run);
  if (before) join_next(before);
}

static struct slot *take_slot(size_t stride, int *is_zero) {
  __auto_type class = &classes[stride / sizeof(struct slot)];
  struct slot *slot = class->free;
  if (slot) {
    class->free = slot->next_free;
  } else {
    if (class->next + stride > class->end) {
      uintptr_t start = take_pages(SLOT_SPAN_BYTES, is_zero);
      if (!start) return NULL;
      /* What used pages hold could be mistaken for the heads of slots. */
      if (!*is_zero) memset((void *)start, 0, SLOT_SPAN_BYTES);
      /* Pages that follow the last ones extend their span, so that blocks stay evenly spaced. */
      uintptr_t origin = start;
      if (start == class->end)
        origin = __cgra_spans[start / PAGE_BYTES - 1].start;
      else
        class->next = start;
      set_span(start, SLOT_SPAN_BYTES, (struct span){origin, stride});
      class->end = start + SLOT_SPAN_BYTES;
    }
    *is_zero = 1;
    slot = (struct slot *)class->next;
    class->next += stride;
  }
  return slot;
}

static void *allocate(size_t size, size_t alignment, int wants_zero) {
  size_t least = size < ALIGNED_FROM ? sizeof(struct slot) : LINE_BYTES;
  if (alignment < least) alignment = least;
  struct slot *slot = NULL;
  int is_zero = 0;
  if (size < MEMORY_END && alignment < MEMORY_END) {
    size_t stride = round_up(size + alignment, least);
    if (stride <= LARGEST_SLOT) {
      slot = take_slot(stride, &is_zero);
    } else {
      stride = round_up(stride, PAGE_BYTES);
      slot = (struct slot *)take_pages(stride, &is_zero);
      if (slot) set_span((uintptr_t)slot, stride, (struct span){(uintptr_t)slot, stride});
    }
  }
  if (!slot) {
    errno = ENOMEM;
    return NULL;
  }
  uintptr_t data = round_up((uintptr_t)(slot + 1), alignment);
  *slot = (struct slot){data, size, NULL};
  return wants_zero && !is_zero ? memset((void *)data, 0, size) : (void *)data;
}

static struct slot *live_slot(void *block) {
  struct slot *slot = slot_of((uintptr_t)block);
  if (slot && slot->data == (uintptr_t)block) return slot;
  fputs("free or realloc of a pointer that is not a live block\n", stderr);
  abort();
}

static size_t stride_of(struct slot *slot) {
  return __cgra_spans[(uintptr_t)slot / PAGE_BYTES].stride;
}

WEAK void free(void *block) {
  if (!block) return;
  struct slot *slot = live_slot(block);
  size_t stride = stride_of(slot);
  if (stride <= LARGEST_SLOT) {
    __auto_type class = &classes[stride / sizeof(struct slot)];
    *slot = (struct slot){0, 0, class->free};
    class->free = slot;
  } else {
    set_span((uintptr_t)slot, stride, (struct span){0, 0});
    give_pages((uintptr_t)slot, stride);
  }
}

WEAK void *malloc(size_t size) { return allocate(size, 1, 0); }

static size_t product(size_t count, size_t size) {
  size_t bytes;
  return __builtin_mul_overflow(count, size, &bytes) ? SIZE_MAX : bytes;
}

WEAK void *calloc(size_t count, size_t size) { return allocate(product(count, size), 1, 1); }

WEAK void *realloc(void *block, size_t size) {
  if (!block) return malloc(size);
  struct slot *slot = live_slot(block);
  if (size <= (uintptr_t)slot + stride_of(slot) - slot->data) {
    slot->size = size;
    return block;
  }
  /* Room to spare, so that growing a little at a time does not copy every time. */
  void *moved = size < MEMORY_END ? allocate(size + size / 4, 1, 0) : NULL;
  if (!moved && !(moved = allocate(size, 1, 0))) return NULL;
  slot_of((uintptr_t)moved)->size = size;
  memcpy(moved, block, slot->size);
  free(block);
  return moved;
}

WEAK void *reallocarray(void *block, size_t count, size_t size) {
  return realloc(block, product(count, size));
}

WEAK void *aligned_alloc(size_t alignment, size_t size) {
  if (!(alignment & (alignment - 1))) return allocate(size, alignment, 0);
  errno = EINVAL;
  return NULL;
}

WEAK void *memalign(size_t alignment, size_t size) { return aligned_alloc(alignment, size); }

WEAK void *valloc(size_t size) { return aligned_alloc(PAGE_BYTES, size); }

WEAK int posix_memalign(void **result, size_t alignment, size_t size) {
  void *block = aligned_alloc(alignment, size);
  if (!block) return errno;
  *result = block;
  return 0;
}

WEAK size_t malloc_usable_size(void *block) { return block ? live_slot(block)->size : 0; }

/* The library's own copies of these have its malloc built in. */
static void *duplicate(const void *text, size_t bytes, size_t terminator) {
  char *copy = malloc(bytes + terminator);
  if (!copy) return NULL;
  memset(copy + bytes, 0, terminator);
  return memcpy(copy, text, bytes);
}

WEAK char *strdup(const char *text) { return duplicate(text, strlen(text), 1); }

WEAK char *strndup(const char *text, size_t most) { return duplicate(text, strnlen(text, most), 1); }

WEAK wchar_t *wcsdup(const wchar_t *text) {
  return duplicate(text, wcslen(text) * sizeof *text, sizeof *text);
}
