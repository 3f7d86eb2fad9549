/* What stands behind the panics and the allocator of Rust's IR. rust.py calls it. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MALLOC_ALIGNMENT 16

struct location {
  const char *file;
  size_t file_bytes;
  uint32_t line, column;
};

static void say_where(const struct location *at) {
  fputs("panicked", stderr);
  if (at) fprintf(stderr, " at %.*s:%u:%u", (int)at->file_bytes, at->file, at->line, at->column);
}

[[noreturn]] void __cgra_rust_panic(const struct location *at, const char *text, size_t bytes) {
  say_where(at);
  fprintf(stderr, ": %.*s\n", (int)bytes, text);
  abort();
}

[[noreturn]] void __cgra_rust_bounds(const struct location *at, size_t index, size_t length) {
  say_where(at);
  fprintf(stderr, ": index %zu is out of bounds for a length of %zu\n", index, length);
  abort();
}

[[noreturn]] void __cgra_rust_exit(int status) { exit(status); }

void *__cgra_rust_alloc(size_t bytes, size_t alignment) {
  return alignment <= MALLOC_ALIGNMENT ? malloc(bytes) : aligned_alloc(alignment, bytes);
}

void *__cgra_rust_alloc_zeroed(size_t bytes, size_t alignment) {
  if (alignment <= MALLOC_ALIGNMENT) return calloc(bytes, 1);
  void *block = aligned_alloc(alignment, bytes);
  return block ? memset(block, 0, bytes) : NULL;
}

void __cgra_rust_dealloc(void *block, size_t, size_t) { free(block); }

void *__cgra_rust_realloc(void *block, size_t old_bytes, size_t alignment, size_t bytes) {
  if (alignment <= MALLOC_ALIGNMENT) return realloc(block, bytes);
  void *moved = aligned_alloc(alignment, bytes);
  if (!moved) return NULL;
  memcpy(moved, block, old_bytes < bytes ? old_bytes : bytes);
  free(block);
  return moved;
}
