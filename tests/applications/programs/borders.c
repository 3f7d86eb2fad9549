/* Periodic, mirrored and clamped neighbours, and a flat index. The arguments are the sizes. */
#include "check.h"

static int mirror(int i, int n) { return i < 0 ? -i : i >= n ? 2 * n - 2 - i : i; }
static int clamp(int i, int n) { return i < 0 ? 0 : i >= n ? n - 1 : i; }

APART int kernel(int h, int w, const int *a, int *b, int *c) {
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            b[y * w + (x + 1) % w] = a[(y + h - 1) % h * w + mirror(x + 1, w)] * 3 - a[clamp(y + 1, h) * w + (x ? x - 1 : w - 1)];
    int total = 0;
    for (int p = 0; p < h * w - 1; p++) total += c[p % w * h + p / w] = b[p] + p / w;
    return total;
}

int main(int argc, char **argv) {
    int h = atoi(argv[1]), w = atoi(argv[2]), *a = NEW(int, h * w), *b = NEW(int, h * w), *c = NEW(int, h * w);
    FILL(a, h * w, next() % 999);
    printf("%d\n", kernel(h, w, a, b, c));
    digest(b, h * w * sizeof *b);
    digest(c, h * w * sizeof *c);
}
