/* Rows through a scratch buffer that is indexed by the data. KIND says whose the buffer is. */
#include "check.h"
enum { ROWS = 64, N = 96 };

APART static void shuffle(int n, const int *row, const uint8_t *order, int *work, int *out) {
    for (int i = 0; i < n; i++) work[i] = row[i] * 3 + i;
    for (int i = 0; i < n; i++) out[i] = work[order[i]] - work[order[n - 1 - i]] / 2;
}

APART void kernel(int rows, int n, const int *in, const uint8_t *order, int *work, int *out) {
    for (int r = 0; r < rows; r++) {
#if KIND == 1
        int work[N + 32];
#elif KIND == 2
        int *work = malloc(n * sizeof *work);
        if (!work) abort();
#endif
        shuffle(n, in + r * n, order, work, out + r * n);
#if KIND == 2
        free(work);
#endif
    }
}

int main(int argc, char **argv) {
    int spare = argc > 1 ? atoi(argv[1]) : 0;
    int *in = NEW(int, ROWS * N), *out = NEW(int, ROWS * N), *work = NEW(int, N + spare);
    uint8_t *order = NEW(uint8_t, N);
    FILL(in, ROWS * N, next() % 999);
    FILL(work, N + spare, i);
    FILL(order, N, next() % (N + spare));
    kernel(ROWS, N, in, order, work, out);
    digest(out, ROWS * N * sizeof *out);
    digest(work, (N + spare) * sizeof *work);
}
