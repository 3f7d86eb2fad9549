/* Sums that may be regrouped, beside results that may not. The first argument picks a case. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
enum { LONG = 65536, ROWS = 24, COLUMNS = 200 };
float x[LONG], scaled[LONG], rows[ROWS];
double matrix[ROWS][COLUMNS], unit[ROWS][COLUMNS];
int counts[LONG], votes[2];

APART float mixed(int n, int step, float factor) {
  float sum = 0;
  for (int i = 0; i < n; i++) {
    counts[i] += step;
    scaled[i] = x[i] * factor;
    sum += x[i];
  }
  return sum;
}

APART void normalise(int m, int n) {
  for (int r = 0; r < m; r++) {
    double squares = 0;
    for (int c = 0; c < n; c++) squares += matrix[r][c] * matrix[r][c];
    rows[r] = squares;
    for (int c = 0; c < n; c++) unit[r][c] = matrix[r][c] / sqrt(squares);
  }
}

APART float product(int n) {
  float all = 1;
  for (int i = 0; i < n; i++) all *= 1 + x[i] / 4096;
  return all;
}

/* Where it counts hangs on the sign of a sum. */
APART void vote(int m, int n) {
  for (int r = 0; r < m; r++) {
    float sum = 0;
    for (int c = 0; c < n; c++) sum += x[r * n + c];
    votes[sum > 0]++;
  }
}

int main(int count, char **words) {
  const char *name = words[1];
  int n = atoi(words[2]), cancels = !strcmp(words[3], "cancelling");
  for (volatile int i = 0; i < LONG; i++) {
    counts[i] = 30000000;
    x[i] = cancels ? (i % 4 < 2 ? 1 : -1) * (i % 2 ? 0.001f * (1 + i / 4 % 97) : 12345.678f) : 0.1f;
  }
  for (volatile int i = 0; i < ROWS * COLUMNS; i++) matrix[i / COLUMNS][i % COLUMNS] = 1.0 / (3 + i);
  float result = 0;
  if (!strcmp(name, "mixed")) result = mixed(n, 7, 3.f), result += mixed(n, 0, 3.f) / 1024;
  if (!strcmp(name, "normalise")) normalise(ROWS, n);
  if (!strcmp(name, "product")) result = product(n);
  if (!strcmp(name, "vote")) vote(ROWS, n);
  unsigned bits;
  memcpy(&bits, &result, sizeof bits);
  printf("%.9g %u %d\n", result, bits * 2654435761u, votes[1]);
}
