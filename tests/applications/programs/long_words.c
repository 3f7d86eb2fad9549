/* Fixed-point arithmetic, with operands at the ends of their ranges. */
#include "check.h"
enum { N = 64 };
int a[N], b[N], c[N], d[N];
uint64_t e[N];

APART void kernel(int n) {
    for (int i = 0; i < n; i++) {
        int64_t product = ((int64_t)a[i] * b[i] - (1 << 14)) >> (b[i] & 63);
        c[i] = product > INT32_MAX ? INT32_MAX : product < INT32_MIN ? INT32_MIN : product;
    }
    for (int i = 0; i < n; i++) e[i] += (uint64_t)(unsigned)a[i] * (unsigned)b[i] << 5;
    for (int i = 0; i < n - 20; i++) {
        int64_t sum = 0;
        for (int k = 0; k < 20; k++) sum += (int64_t)(a[i + k] >> 3) * b[k];
        d[i] = sum >> 31;
    }
}

int main(void) {
    int ends[] = {0, 1, -1, INT32_MAX, INT32_MIN, 65535, 65536, -32768};
    FILL(a, N, i < 32 ? ends[i % 8] : next() << 8 ^ next());
    FILL(b, N, i < 32 ? ends[(i / 8 * 2 + i) % 8] : next() << 8 ^ next());
    FILL(e, N, (uint64_t)next() * next() << 16);
    kernel(N);
    digest(c, sizeof c), digest(d, sizeof d), digest(e, sizeof e);
}
