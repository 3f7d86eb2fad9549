#include <omp.h>
#include "check.h"
enum { N = 8192 };
int place[N], key[N];
float x[N], y[N];

APART float kernel(int n, const int *p, const float *a, float *b) {
    float sum = 0;
#pragma omp parallel for
    for (int i = 0; i < n; i++) b[p[i]] = b[p[i]] * 0.5f + a[i];
#pragma omp parallel for reduction(+ : sum) schedule(dynamic, 64)
    for (int i = 0; i < n; i++) sum += a[i] * a[i];
    return sum;
}

int main(void) {
    FILL(place, N, i * 2731 % N);
    FILL(x, N, next() % 8);
    FILL(y, N, next() % 8);
    omp_set_num_threads(4);
    printf("%.1f %d\n", kernel(N, place, x, y), omp_get_max_threads());
    digest(y, sizeof y);
}
