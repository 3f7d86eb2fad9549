/* What every host executable needs beside the C library. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define WEAK __attribute__((weak))

/* The linker puts this right after the program's own code, and the libraries after it. */
__asm__(".pushsection .text.boundary, \"axR\"\n"
        ".globl __cgra_library\n"
        "__cgra_library: unimp\n"
        ".popsection");

WEAK char __cgra_offload = 1;

/* Lines show as they are printed, and cost the same, whether or not a terminal is watching. */
__attribute__((constructor(101))) static void buffer_lines(void) {
  setvbuf(stdout, NULL, _IOLBF, 0);
}

/* A module without main stops here, with its constructors run, for the simulator to call into. */
WEAK int main(void) { return 0; }

/* The library's versions of these go byte by byte unless they know the alignment, which would
   make the baseline slower than a real processor. Each moves eight words a turn. */
typedef uint64_t __attribute__((may_alias)) word;
#define TURN (8 * sizeof(word))

WEAK void *memset(void *target, int value, size_t bytes) {
  unsigned char *to = target, *end = to + bytes;
  if (bytes >= sizeof(word)) {
    word pattern = (unsigned char)value * 0x0101010101010101;
    for (unsigned char *stop = to + bytes / TURN * TURN; to != stop; to += TURN)
      for (int i = 0; i < 8; i++) ((word *)to)[i] = pattern;
    for (; to + sizeof(word) <= end; to += sizeof(word)) *(word *)to = pattern;
  }
  while (to != end) *to++ = value;
  return target;
}

WEAK void *memmove(void *target, const void *source, size_t bytes) {
  unsigned char *to = target, *end = to + bytes;
  const unsigned char *from = source;
  if ((uintptr_t)to - (uintptr_t)from >= bytes) {
    for (unsigned char *stop = to + bytes / TURN * TURN; to != stop; to += TURN, from += TURN)
      for (int i = 0; i < 8; i++) ((word *)to)[i] = ((const word *)from)[i];
    for (; to + sizeof(word) <= end; to += sizeof(word), from += sizeof(word))
      *(word *)to = *(const word *)from;
    while (to != end) *to++ = *from++;
  } else {
    from += bytes;
    for (unsigned char *stop = to + bytes % TURN; end != stop; end -= TURN, from -= TURN)
      for (int i = 1; i <= 8; i++) ((word *)end)[-i] = ((const word *)from)[-i];
    while (end != to) *--end = *--from;
  }
  return target;
}

WEAK void *memcpy(void *, const void *, size_t) __attribute__((alias("memmove")));
