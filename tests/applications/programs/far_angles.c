/* A few arguments need the C library's long reduction: once into another array, once in place. */
#include "check.h"
enum { N = 4000 };
double x[N], y[N];

APART void kernel(int n, double *a, double *b) {
    for (int i = 0; i < n; i++) b[i] = sin(a[i]);
    for (int i = 0; i < n; i++) a[i] = cos(a[i]) + b[i];
}

int main(void) {
    double total = 0;
    FILL(x, N, i % 1500 == 700 || i == N - 1 ? 1e22 : next() % 999);
    kernel(N, x, y);
    for (int i = 0; i < N; i++) total += x[i] * (i % 7);
    printf("%.9f %.15f\n", total, y[700]);
}
