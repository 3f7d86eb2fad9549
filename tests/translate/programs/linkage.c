/* What a linker and a loader do for a program. It prints the order in which things happen. */
#include <stdio.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define IN(name) __attribute__((used, section(name)))

static volatile int trace = 1;
static void early(void) { trace = trace * 10 + 2; }
__attribute__((constructor)) static void third(void) { trace = trace * 10 + 5; }
__attribute__((constructor(300))) static void second(void) { trace = trace * 10 + 4; }
__attribute__((constructor(200))) static void first(void) { trace = trace * 10 + 3; }
__attribute__((constructor)) static void fourth(void) { trace = trace * 10 + 6; }
__attribute__((destructor(200))) static void last(void) { printf("last %d\n", trace); }
__attribute__((destructor)) static void later(void) { printf("later %d\n", trace++); }
__attribute__((destructor)) static void soon(void) { printf("soon %d\n", trace++); }
#ifndef LIBRARY
IN(".preinit_array") static void (*const before_all)(void) = early;
#endif

extern int absent __attribute__((weak));
extern int missing(int) __attribute__((weak));
int tentative;

struct entry { const char *text; volatile int *count; };
static const struct entry one = {"one", &tentative}, two = {"two", &trace}, many = {"many", &trace};
static const char *name(int k) {
  switch (k) {
    case 0: return "zero";
    case 1: return "one";
    case 2: return "two";
    case 3: return "three";
  }
  return "many";
}
/* The entries hold pointers, so they lie in another segment than a table of distances to them. */
APART static const struct entry *look_up(int k) {
  switch (k) {
    case 0: return &many;
    case 1: return &one;
    case 2: return &two;
    case 3: return &one;
  }
  return &many;
}

int main(int argc, char **argv) {
  tentative += argc;
  printf("%d %d %d %d\n", trace, &absent ? absent : -1, missing ? missing(argc) : -2, optind);
#ifndef WITHOUT_TABLES
  for (int k = argc - 1; k < argc + 4; k++)
    fprintf(stdout, "%s %s %d\n", name(k), look_up(k)->text, *look_up(k)->count);
#endif
  return 0;
}
