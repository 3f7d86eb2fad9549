/* Two checks in a nest: one on the data, and one on an index. The arguments make each fail. */
#include "check.h"
enum { ROWS = 96, COLUMNS = 200 };
int in[ROWS * COLUMNS], out[ROWS * COLUMNS];

static _Noreturn void fail(const char *what, int y, int x) {
    printf("%s at %d, %d\n", what, y, x);
    digest(out, sizeof out);
    exit(0);
}

APART void kernel(int rows, int columns, size_t length, const int *a, int *b) {
    for (int y = 0; y < rows; y++)
        for (int x = 0; x < columns; x++) {
            size_t at = (size_t)y * columns + x;
            if (at >= length) fail("index", y, x);
            if (a[at] < 0) fail("value", y, x);
            b[at] = a[at] * a[at] + y;
        }
}

int main(int argc, char **argv) {
    FILL(in, ROWS * COLUMNS, i == atoi(argv[1]) ? -1 : next() % 999);
    kernel(ROWS, COLUMNS, atoi(argv[2]), in, out);
    digest(out, sizeof out);
}
