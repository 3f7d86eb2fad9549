/* What compiled C is made of. The whole program is translated, from `main` down. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

static const short squares[8] = {0, 1, 4, 9, 16, 25, 36, 49};
int counters[40] = {3, 1, 4};
static double history[64];

APART int dispatch(unsigned code, int x) {
  switch (code) {
    case 3: return x + 1;
    case 4: return x * 7;
    case 5: counters[1]++; /* fall through */
    case 6: return x ^ 0x55;
    case 8: return x / 3;
    case 9: return -x;
    case 10: return x % 11;
    default: return squares[code & 7];
  }
}

APART int interpret(const unsigned char *program) {
  for (int total = 0;; program++) switch (*program) {
      case 0: return total;
      case 1: total += 3; break;
      case 2: total *= 5; break;
      case 3: total -= *++program; break;
      case 4: total <<= 1; break;
      case 5: total = ~total; break;
    }
}

APART int automaton(int fuel) {
  for (int state = 0;; fuel--) switch (state) {
      case 0: state = 3; break;
      case 1: state = fuel > 0 ? 4 : 5; break;
      case 2: state = 1, fuel -= 2; break;
      case 3: state = 2; break;
      case 4: state = fuel & 2; break;
      case 5: return fuel;
    }
}

static int twice(int x) { return 2 * x; }
static int square(int x) { return x * x; }
static int (*const actions[2])(int) = {twice, square};
APART int act(unsigned which, int x) { return actions[which & 1](x) + 1; }

APART long ackermann(long m, long n) {
  return !m ? n + 1 : ackermann(m - 1, n ? ackermann(m, n - 1) : 1);
}

APART double pairwise(const double *x, int n) {
  return n == 1 ? *x : pairwise(x, n / 2) + pairwise(x + n / 2, n - n / 2);
}

APART double many(int a, signed char b, long c, float d, short e, int f, bool g, int h, double i,
                  const int *j) {
  return a + b * c + d * e - f + (g ? h : i) + *j;
}

struct pair { float x, y; long tag; };
APART struct pair turn(struct pair p) { return (struct pair){-p.y, fabsf(p.x), p.tag + 1}; }

struct link { struct link *next; int *values; };
APART int follow(const struct link *link) {
  int sum = 0;
  for (; link; link = link->next) sum = sum * 3 + link->values[1];
  return sum;
}

APART uint64_t mix(uint64_t x, uint32_t y) {
  x = (unsigned __int128)x * 0x9e3779b97f4a7c15u >> 61;
  return (x << 13 | x >> 51) / (y | 1) + __builtin_ctz(y | 256) + __builtin_clzll(x | 1);
}

APART void smooth(int n, const uint8_t *in, int16_t *out, float *scaled) {
  for (int i = 0; i < n; i++) {
    int v = (in[i] + 2 * in[i + 1] + in[i + 2]) * 100 - 30000;
    out[i] = v > 32767 ? 32767 : v;
    scaled[i] = v < 0 ? v * 0.5f : v;
  }
}

int main(int argc, char **argv) {
  int n = 36 + argc, total = 0;
  for (int i = 0; i < n; i++) total += dispatch(i % 13, total + i) % 1000, counters[i] += total;
  printf("%d %d %d\n", total, counters[1], counters[n - 1]);

  unsigned char program[] = {1, 2, 9, 3, argc, 4, 5, 1, 0};
  printf("%d %d %ld %c\n", interpret(program), act(n, automaton(n)), ackermann(2, n / 9), argv[0][0]);

  for (int i = 0; i < n; i++) history[i] = sqrt(i) + sin(i) * pow(1.01, i) + floor(i / 2.5);
  double *samples = memcpy(malloc(sizeof history), history, n * sizeof *samples);
  int *copy = memcpy(malloc(sizeof counters), counters, n * sizeof *copy);
  printf("%.17g %u\n", pairwise(samples, n), (unsigned)history[n - 1]);
  printf("%*.3f\n", 12, many(n, -n, 5, 0.25f, -7, n, n & 1, 8, 9.5, copy));

  struct pair p = turn(turn((struct pair){n, -2.5f, n}));
  struct link last = {0, copy + 4}, first = {&last, copy};
  printf("%g %g %ld %d %llx\n", p.x, p.y, p.tag, follow(&first), (long long)mix(-n, n));

  uint8_t *in = malloc(n + 2);
  int16_t *out = calloc(n, sizeof *out);
  float scaled[64];
  for (int i = 0; i < n + 2; i++) in[i] = i * 47;
  smooth(n, in, out, scaled);
  char text[32];
  for (int i = 0; i < n; i += 6) {
    snprintf(text, sizeof text, "%d:%.1f", out[i], scaled[i]);
    fprintf(stdout, "%s %zu\n", text, strlen(text));
  }
  free(in);
  if (total == -1) abort();
  return 0;
}
