/* What nests written as C by interpreter.py stand on. A launch works on the program's own memory
   and is undone if it declines, so that the original loop can run instead. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t word;
enum { PAGE = 4096, PAGES = 1 << 14, SEVERAL = 255, WRITTEN = 1, SETUP = 2 };
typedef struct { word number; uint8_t pointer[PAGE], state[PAGE], old[PAGE]; } page;

char __cgra_offload = 1;
static page *table[PAGES];
static int used[PAGES], used_count, version, optimistic, declined;
static long launches, refusals;

static void report(void) { fprintf(stderr, "%ld %ld\n", launches, refusals); }

__attribute__((constructor)) static void start(void) {
  version = atoi(getenv("NEST_VERSION"));
  __cgra_offload = version >= 0;
  atexit(report);
}

static page *page_of(word address) {
  word number = address / PAGE;
  int slot = number % PAGES;
  while (table[slot] && table[slot]->number != number) slot = (slot + 1) % PAGES;
  if (!table[slot]) {
    table[slot] = calloc(1, sizeof(page));
    table[slot]->number = number;
    used[used_count++] = slot;
  }
  return table[slot];
}

/* Notes who touches each byte, and declines when an assumption of the nest fails. */
static void touch(word address, int size, int pointer, int how) {
  page *p = page_of(address);
  for (word at = address; at < address + size; at++) {
    int i = at % PAGE;
    if (i == 0) p = page_of(at);
    if (how == WRITTEN && !(p->state[i] & WRITTEN)) p->old[i] = *(uint8_t *)at;
    p->state[i] |= how;
    p->pointer[i] = p->pointer[i] && p->pointer[i] != pointer ? SEVERAL : pointer;
    if (p->state[i] & WRITTEN)
      declined |= p->state[i] & SETUP || (optimistic && p->pointer[i] == SEVERAL);
  }
}

static word load(word address, int size, int pointer, int how) {
  word value = 0;
  touch(address, size, pointer, how);
  memcpy(&value, (void *)address, size);
  return value;
}

static void store(word address, int size, int pointer, word value) {
  touch(address, size, pointer, WRITTEN);
  memcpy((void *)address, &value, size);
}

static _Bool finish(_Bool succeeded) {
  while (used_count) {
    page **p = &table[used[--used_count]];
    for (int i = 0; i < PAGE && !succeeded; i++)
      if ((*p)->state[i] & WRITTEN) *(uint8_t *)((*p)->number * PAGE + i) = (*p)->old[i];
    free(*p);
    *p = NULL;
  }
  declined = 0;
  ++*(succeeded ? &launches : &refusals);
  return succeeded;
}

static float f32(word w) { return (union { uint32_t w; float f; }){w}.f; }
static double f64(word w) { return (union { word w; double f; }){w}.f; }
static word bits32(float f) { return (union { float f; uint32_t w; }){f}.w; }
static word bits64(double f) { return (union { double f; word w; }){f}.w; }
