/* Much of what C and its GNU extensions can put in a module. It declares its own library. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#define KEEP __attribute__((noinline))
int printf(const char *, ...), vprintf(const char *, va_list), puts(const char *);
void qsort(void *, size_t, size_t, int (*)(const void *, const void *));
typedef struct { long quot, rem; } ldiv_t;
ldiv_t ldiv(long, long);
double _Complex csqrt(double _Complex);
float _Complex csqrtf(float _Complex);
int _setjmp(void *) __attribute__((returns_twice));
void longjmp(void *, int) __attribute__((noreturn));
extern int absent(void) __attribute__((weak));

volatile int seed = 5;
static _Thread_local int calls = 40;
int y1 = 3, cgra_own = 4, größe = 9;
__attribute__((weak)) int fallback(void) { return 11; }
extern int also_y1 __attribute__((alias("y1")));

struct node { struct node *next; char tag; short weight; const char *name; double value; };
extern struct node second;
struct node first = {&second, 'a', -2, "first??/ \"*/\n", 0.1}, second = {&first, 'b', 3, "2", -0.0};
struct __attribute__((packed)) record { char kind; int64_t key; float weight; };
struct record records[3] = {{1, -7, 1.5f}, [2] = {3, 1ll << 40, 1e-40f}};
struct flags { unsigned a : 3; int b : 11; unsigned c : 10; } __attribute__((packed)) flags = {5, -9, 700};
int sparse[40][50] = {{1, 2}, [39] = {[49] = 7}};
uintptr_t as_number = (uintptr_t)&sparse[1][2];
long double constants[] = {0.1L, -1e4000L, 3, __builtin_nanl("")};

static void early(void) __attribute__((constructor(200))), late(void) __attribute__((constructor));
static void early(void) { puts("early"); }
static void late(void) { puts("late"); }
__attribute__((destructor)) static void last(void) { puts("last"); }
__attribute__((destructor)) static void not_last(void) { puts("not last"); }

struct big { long a[5]; };
struct pair { long a, b; };
struct point { float x, y, z; };
KEEP struct big doubled(struct big b) { for (int i = 0; i < 5; i++) b.a[i] *= 2; return b; }
KEEP struct pair flipped(struct pair p) { return (struct pair){p.b, p.a}; }
KEEP struct point moved(struct point p, float d) { return (struct point){p.x + d, p.y * d, p.z - d}; }

KEEP double total(int count, ...) {
  va_list list, again;
  va_start(list, count);
  va_copy(again, list);
  double sum = va_arg(again, int);
  va_end(again);
  while (count--) sum += va_arg(list, int) * va_arg(list, double);
  struct pair p = va_arg(list, struct pair);
  sum += p.a - p.b + va_arg(list, long double) + va_arg(list, struct big).a[4];
  va_end(list);
  return sum;
}
KEEP void say(const char *format, ...) {
  va_list list;
  va_start(list, format);
  vprintf(format, list);
  va_end(list);
}

KEEP void fill(int *row, int n) { while (n--) row[n] = n; }
KEEP long rows(int n) { /* together they would overflow the stack */
  long sum = 0;
  for (int i = 0; i < 3000; i++) {
    _Alignas(64) int row[n + i % 3];
    fill(row, n);
    sum += row[i % n] + (uintptr_t)row % 64;
  }
  return sum;
}

KEEP int interpret(const char *code) {
  static void *const steps[] = {&&stop, &&up, &&twice};
  int value = 0;
  goto *steps[(int)*code++];
up: value += 3; goto *steps[(int)*code++];
twice: value *= 2; goto *steps[(int)*code++];
stop: return value;
}
KEEP const char *name_of(int day) {
  switch (day) { case 0: return "Sun"; case 1: return "Mon"; case 2: return "Tue"; case 3: return "Wed"; }
  return "?";
}
KEEP int tokens(const char *text) {
  int count = 0;
  for (; *text; text++)
    switch (*text) {
    case ' ': case '\t': continue;
    case '+': count += seed; /* and on */
    case '-': count *= 3; break;
    case '0' ... '9': say("digit\n"); break;
    case '!': return -count;
    default: count ^= seed;
    }
  return count;
}
KEEP void duff(char *to, const char *from, int n) {
  int turns = (n + 3) / 4;
  switch (n % 4) {
  case 0: do { *to++ = *from++;
  case 3: *to++ = *from++;
  case 2: *to++ = *from++;
  case 1: *to++ = *from++; } while (--turns > 0);
  }
}

typedef float floats __attribute__((vector_size(16)));
typedef int ints __attribute__((vector_size(16)));
typedef short shorts __attribute__((vector_size(32)));
floats scale = {1, -2, 3.5f, 4};
KEEP floats blended(floats a, int lane) {
  ints mask = a > scale;
  a[lane & 3] = a[lane >> 1 & 3];
  return (floats)((ints)a & mask) + __builtin_shufflevector(a, scale, 7, 0, 5, 2);
}
KEEP int largest(const shorts *s) { return __builtin_reduce_max(*s) + __builtin_reduce_add(*s); }

KEEP float punned(float *f, int *i) { *f = 1; __builtin_memcpy(i, &(int){0x40490fdb}, 4); return *f; }
KEEP double unfused(double a, double b, double c) { return a * b + c; }
static int descending(const void *a, const void *b) { return *(const int *)b - *(const int *)a; }
static long jump[32];
KEEP void escape(int with) { longjmp(jump, with); }

int main(void) {
  int n = seed;
  say("%d %d %d %d %d %d\n", also_y1, cgra_own, größe, fallback(), absent ? absent() : -1, calls += n);
  for (struct node *at = &first; n-- > 3; at = at->next) say("%c %d %s %g\n", at->tag, at->weight, at->name, at->value);
  n = seed;
  records[n - 4].key = records[n - 3].key + 1;
  flags.b -= n;
  say("%ld %g %u %d %u\n", records[1].key, records[n - 3].weight, flags.a, flags.b, flags.c);
  say("%d %ld\n", sparse[n + 34][n + 44], (int *)as_number - sparse[0]);
  for (int i = 0; i < 4; i++) say("%La %d\n", constants[i] / n, __builtin_isnormal(constants[i]));
  struct big b = doubled((struct big){{1, 2, 3, 4, n}});
  struct pair p = flipped((struct pair){n, 9});
  struct point q = moved((struct point){1, 2, 3}, n);
  say("%ld %ld %ld %g %g %g\n", b.a[4], p.a, p.b, q.x, q.y, q.z);
  say("%g\n", total(4, 1, .5, 2, .25, 3, 1., 4, 2., p, 7.L, b));
  say("%ld %d %s %d\n", rows(1000 * n), interpret("\1\2\1\2"), name_of(n - 3), tokens("a+ 7-!"));
  char copy[12] = "";
  duff(copy, "abcdefghij", n + 2);
  floats f = blended((floats){n, -n, 9, 0}, n);
  say("%s %g %g %g %g %d\n", copy, f[0], f[1], f[2], f[3], largest(&(shorts){1, -4, n, 300}));
  float cell;
  say("%g %a\n", punned(&cell, (int *)&cell), unfused(0.1, 2 * n, -1));
  say("%a %a\n", __builtin_fma(0.1, 2 * n, -1), __builtin_powi(1.5, n));
  int numbers[] = {3, n, -1, 8}, exponent;
  qsort(numbers, 4, sizeof *numbers, descending);
  ldiv_t d = ldiv(-17, n);
  double _Complex root = csqrt(-n) * csqrtf(n);
  say("%d %d %ld %ld %g %g\n", numbers[0], numbers[3], d.quot, d.rem, __real__ root, __imag__ root);
  double fraction = __builtin_frexp(n * 100., &exponent);
  say("%g %d %ld %g\n", fraction, exponent, __builtin_lround(n / 2.), __builtin_fmod(17.5, n));
  unsigned __int128 wide = (unsigned __int128)0x123456789abcdef1 * 0xfedcba9876543210 / n;
  say("%lx %lx %g %g\n", (long)(wide >> 64), (long)wide, (double)wide, (double)((__float128)n / 3));
  _Float16 half = n;
  say("%g\n", (double)(_Float16)(half / 3 * half));
  static _Atomic int counter;
  static _Atomic float level;
  static long highest;
  int expected = 5;
  counter += n, level += n;
  __atomic_fetch_max(&highest, n, __ATOMIC_RELAXED);
  __atomic_thread_fence(__ATOMIC_ACQUIRE);
  int swapped = __c11_atomic_compare_exchange_strong(&counter, &expected, 8, 5, 5);
  say("%d %d %g %ld\n", swapped, counter, (double)level, highest);
  __asm__ volatile("" : "+r"(n) : : "memory");
  int with = _setjmp(jump);
  if (with < 3) escape(with + 1);
  say("%d %d\n", with, n);
  return 0;
}
