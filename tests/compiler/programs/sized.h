/* The programs here take two sizes as arguments, so that the compiler cannot know them. */
#include <math.h>
#include "../../workloads/workload.h"

#define FOR(i, from, to) for (int i = (from); i < (to); i++)
#define MAIN                                                           \
  static void run(int n, int m);                                       \
  int main(int count, char **arguments) {                              \
    for (int at = 1; at + 1 < count; at += 2)                          \
      run(atoi(arguments[at]), atoi(arguments[at + 1]));               \
  }                                                                    \
  static void run(int n, int m)
#define RANDOM(type, name, count) \
  type *name = NEW(type, (count) + 1); \
  FILL(name, count, (type)0.5 ? rand_unit() : rand_int(0, 100))
