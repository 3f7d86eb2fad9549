/* What only a whole program does. Every line that it prints rests on one of these things. */
#define _GNU_SOURCE
#include <alloca.h>
#include <complex.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define APART __attribute__((noinline))
static volatile int one = 1;
static __thread int per_thread = 40, per_thread_zeros[3];
static jmp_buf back;

__attribute__((constructor)) static void first(void) { puts("constructor"); }
__attribute__((destructor)) static void last(void) { puts("destructor"); }
static void at_exit(void) { puts("atexit"); }

static int descending(const void *a, const void *b) { return *(const int *)b - *(const int *)a; }
static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

APART void say(const char *format, ...) {
  va_list rest, again;
  va_start(rest, format);
  va_copy(again, rest);
  printf("%d: ", vsnprintf(NULL, 0, format, again));
  vfprintf(stdout, format, rest);
}

APART double total(int count, ...) {
  va_list rest;
  va_start(rest, count);
  double sum = 0;
  while (count--) sum = 2 * sum + va_arg(rest, int), sum += va_arg(rest, double);
  return sum;
}

APART long many(long a, long b, long c, long d, long e, long f, int g, long h, float x) {
  return a < 0 ? h : many(a - 1, c, d, e, f, g, h, b + x, x * 2) + g;
}

struct pair { long a, b; };
struct large { int cells[100]; };
APART struct pair swapped(struct pair p) { return (struct pair){p.b, p.a}; }
APART struct pair doubled(struct pair p) { return (struct pair){2 * p.a, 2 * p.b}; }
APART int cell(struct large s, int i) { return s.cells[i] + s.cells[99]; }
static float halved(float x) { return x / 2; }
static struct pair (*const changes[])(struct pair) = {swapped, doubled};
float (*curves[])(float) = {halved, floorf};
long (*volatile far)(long, long, long, long, long, long, int, long, float) = many;
int (*volatile print)(const char *, ...) = printf;
double (*volatile summer)(int, ...) = total;

APART long nested_arrays(int n) {
  long squares[n + 1], sum = 0;
  for (int i = 0; i <= n; i++) {
    char text[i + 20], *kept = alloca(16);
    squares[i] = sprintf(text, "%d %d %d %d %d %d", i, i, i, i, i, i * i) + sprintf(kept, "%d", i);
  }
  sum = n ? nested_arrays(n - 1) : 0;
  for (int i = 0; i <= n; i++) sum += squares[i];
  return sum;
}

APART int low_bits(void *address, int mask) { return (uintptr_t)address & mask * one; }
APART int aligned(void) {
  _Alignas(256) char row[300];
  char large[40000];
  return low_bits(row, 255) + low_bits(large, 15);
}

APART int interpret(const unsigned char *code) {
  static const void *const steps[] = {&&add, &&twice, &&stop};
  int value = 0;
  goto *steps[*code++];
add: value += 3; goto *steps[*code++];
twice: value *= 2; goto *steps[*code++];
stop: return value;
}

APART int unchecked(int kind, int x) {
  switch (kind) {
    case 0: return x * 7;
    case 1: return puts("one") * 0;
    case 2: return x ^ 5;
    case 3: return x / 3;
    case 4: return x << 3;
    case 5: return -x;
    default: __builtin_unreachable();
  }
}

APART void leap(int depth) {
  if (depth) leap(depth - 1), puts("not reached");
  longjmp(back, 7);
}

APART void jumps(void) {
  volatile int tries = 0;
  int code = setjmp(back);
  if (++tries < 3) leap(tries);
  printf("longjmp %d %d\n", code, tries);
}

APART void never(void) { __asm__ volatile("syscall" : : "a"(39) : "rcx", "r11"); }

int main(int argc, char **argv) {
  atexit(at_exit);
  for (int flag; (flag = getopt(argc, argv, "n:x")) != -1;)
    if (flag == 'x') fflush(stdout), never();
    else fprintf(stdout, "option %s %d\n", optarg, optind);

  int numbers[] = {5, -3, 9, 0, -8}, key = -3;
  qsort(numbers, 5, sizeof key, one ? descending : ascending);
  printf("sorted %d %d %d\n", numbers[0], numbers[2], numbers[4]);
  printf("found %td\n", (int *)bsearch(&key, numbers, 5, sizeof key, descending) - numbers);

  say("%s %.1f %d %*d %g %d %d %d %c\n", "list", 1.5, -2, 4, 3, 1e9, 5, 6, 7, 'z');
  printf("total %g\n", total(10, 1, .5, 2, .5, 3, .5, 4, .5, 5, .5, 6, .5, 7, .5, 8, .5, 9, .25, 1, .125));
  const char *formats[] = {"", "%.2f %d %d %.2f %d %d %d %d %s\n", "%2$s %1$g\n"};
  printf(formats[one], 0.25, -1, 2, 8.5, 3, 4, 5, 6, "unknown format");
  printf(formats[2 * one], 0.5, "numbered");
  print("%s %g %d %d %d %d %d\n", "through a pointer", 2.5, 1, 2, 3, 4, 5);
  printf("pointers %ld %g\n", far(2, 1, 2, 3, 4, 5, 6, 7, 1), summer(6, 1, .5, 2, .5, 3, .5, 4, .5, 5, .5, 6, .5));

  struct large s;
  for (int i = 0; i < 100; i++) s.cells[i] = i * i;
  struct pair p = changes[one](changes[one - 1]((struct pair){3, 4}));
  printf("structures %d %ld %ld %ld\n", cell(s, 70 * one), p.a, p.b, ldiv(17 * one, 5).rem);
  printf("floats %g %g %.3f\n", curves[one - 1](5), curves[one](2.75), cimag(cexp(I * one)));
  printf("sincos %.4f %.4f\n", sin(argc + .5), cos(argc + .5));
  printf("stack %ld %ld %d\n", many(5, 1, 2, 3, 4, 5, 6, 7, one), nested_arrays(12 * one), aligned());
  printf("jumps %d %d\n", interpret((unsigned char[]){0, 1, 0, 1, 2}), unchecked(3 * one, 30));
  jumps();

  errno = 0;
  strtol("99999999999999999999", NULL, 10);
  printf("errno %d\n", errno == ERANGE);
  per_thread_zeros[one] += ++per_thread;
  printf("thread %d %d\n", per_thread_zeros[one], per_thread_zeros[2 * one]);
  struct stat status;
  printf("stat %d\n", !stat("/dev/null", &status) && S_ISCHR(status.st_mode));
  printf("processor %d\n", !!__builtin_cpu_supports("sse2"));
  return 3;
}
