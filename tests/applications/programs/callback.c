/* The callback reads what earlier iterations wrote, and changes what later ones read.
   Its argument is the distance between the iterations that call it. */
#include "check.h"
enum { N = 30000 };
int in[N + 2], out[N];

static void seen(int i) {
    state = state * 31 + (i ? out[i - 1] : 0) + out[i];
    in[i + 1] += 5;
    if (i % 1024 == 0 && in[i + 2] >= 0) in[i + 2] = -7;
}
void (*volatile hook)(int) = seen;

APART long kernel(int n, const int *a, int *b, void (*rare)(int)) {
    long total = 0;
    for (int i = 0; i < n; i++) {
        int x = a[i];
        if (x < 0) rare(i);
        total += b[i] = x * x / 7 + (x >> 2);
    }
    return total;
}

int main(int argc, char **argv) {
    int distance = atoi(argv[1]);
    FILL(in, N, distance && (i % distance == 0 || i == N - 1) ? -1 : next() % 999);
    printf("%ld\n", kernel(N, in, out, hook));
    printf("%u\n", state);
    digest(out, sizeof out);
}
