/* Searches of the length that the argument gives, with a value and a pointer to hand over. */
#include "check.h"
enum { N = 9000 };
int text[N];

APART long kernel(const int *p, int wanted) {
    unsigned hash = 7;
    const int *start = p;
    for (; *p != wanted; p++) {
        if (*p < 0) return -1;
        hash += (*p * 5 ^ *p >> 3) * 9 + 1;
    }
    return hash + (p - start);
}

int main(int argc, char **argv) {
    FILL(text, N, i < N - 1 ? i : -1);
    for (int length = atoi(argv[1]); length < atoi(argv[2]); length++) state = state * 31 + kernel(text, length);
    printf("%u\n", state);
}
