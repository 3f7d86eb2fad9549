/* The runtime of the audit, linked only into programs that regroup sums. arch/audit.py has the
   layout of its tables and the meaning of these numbers. */
#include <stdint.h>

enum { EXACT, FLOAT, DOUBLE, UPPER_HALF, OTHER, KIND_BITS = 7 };
enum { SAVE = 1, SHADOW = 2, SAVED = 1, LAUNCH_CALL = 0xC64A };
#define INFINITE __builtin_inf()
#define PAGE 4096

/* Calls t1, leaves its result there and returns to t0. It keeps every other register, so that its
   caller saves none for it, and it stays clear of the caller's pages, which are put back. */
__asm__(".macro each_register integer, real\n"
        ".irp n, 1,5,7,10,11,12,13,14,15,16,17,28,29,30,31\n \\integer x\\n, 8*\\n(sp)\n .endr\n"
        ".irp n, 0,1,2,3,4,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31\n"
        " \\real f\\n, 256+8*\\n(sp)\n .endr\n"
        ".endm\n"
        ".pushsection .text.__cgra_aside, \"ax\"\n"
        ".globl __cgra_aside\n"
        "__cgra_aside:\n"
        ".rept 3\n addi sp, sp, -2032\n .endr\n"
        "each_register sd, fsd\n jalr t1\n mv t1, a0\n each_register ld, fld\n"
        ".rept 3\n addi sp, sp, 2032\n .endr\n"
        "jr t0\n"
        ".popsection");

typedef union {
  double real;
  uint64_t bits;
} Double;

static void ask(long request, long page) {
  register long a0 __asm__("a0") = request, a1 __asm__("a1") = page;
  register long a7 __asm__("a7") = LAUNCH_CALL;
  __asm__ volatile("ecall" : : "r"(a0), "r"(a1), "r"(a7) : "memory");
}

static int is_memory(uint64_t address, uint64_t bytes) {
  return address >= MEMORY_START && address <= MEMORY_END - bytes;
}

static uint32_t *shadow_of(const uint32_t *table, uint64_t address) {
  uintptr_t shadow = table[address / PAGE];
  return shadow > SAVED ? (uint32_t *)shadow + address % PAGE / 4 : 0;
}

static uint32_t entry_at(const uint32_t *table, uint64_t address) {
  const uint32_t *entry = shadow_of(table, address);
  return entry ? *entry : EXACT;
}

/* How far rounding can have moved what a load reads. `kind` is OTHER for an integer. */
double __cgra_radius_at(const uint32_t *table, uint64_t address, uint64_t bytes, uint64_t kind) {
  if (!is_memory(address, bytes)) return 0;
  uint32_t first = entry_at(table, address), last = entry_at(table, address + bytes - 1);
  if (!first && !last && (address % 4 + bytes <= 8 || !entry_at(table, address + 4))) return 0;
  int is_whole = (first & KIND_BITS) == kind && address % bytes == 0 && kind != OTHER;
  if (!is_whole || (kind == DOUBLE && last != UPPER_HALF)) return INFINITE;
  return (Double){.bits = (uint64_t)(first & ~KIND_BITS) << 32}.real;
}

/* Called before each store. */
void __cgra_note(uint32_t *table, uint64_t address, uint64_t bytes, uint64_t kind, double radius) {
  if (!is_memory(address, bytes)) return;
  if (address % bytes) kind = OTHER;
  uint32_t upper_half = (Double){radius < 1e308 ? radius : INFINITE}.bits >> 32;
  uint32_t rounded_up = radius < 1e308 ? (upper_half | KIND_BITS) + 1 : upper_half;
  for (uint64_t word = address & -4; word < address + bytes; word += 4) {
    if (!table[word / PAGE]) ask(SAVE, word / PAGE);
    if (radius != 0 && table[word / PAGE] == SAVED) ask(SHADOW, word / PAGE);
    uint32_t *entry = shadow_of(table, word);
    if (!entry) continue;
    int is_covered = word >= address && word + 4 <= address + bytes;
    if (radius == 0)
      *entry = is_covered || !*entry ? EXACT : OTHER;
    else
      *entry = kind == OTHER ? OTHER : word == address ? rounded_up | kind : UPPER_HALF;
  }
}
