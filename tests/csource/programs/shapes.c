/* For x86-64 Linux; link with -lm.
   Memory has no types here, and each floating-point operation rounds by itself. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma clang diagnostic ignored "-Wbuiltin-requires-header"
#else
#pragma GCC optimize("no-strict-aliasing", "fp-contract=off", "no-delete-null-pointer-checks")
#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __clang__ /* which has no pragma for aliasing */
typedef float any_float __attribute__((may_alias));
#define float any_float
typedef int16_t any_int16 __attribute__((may_alias));
#define int16_t any_int16
typedef int32_t any_int32 __attribute__((may_alias));
#define int32_t any_int32
#endif

struct layout {
    void *f0;
    char f8[300];
} __attribute__((packed));

int32_t printf(void *, ...);
void act(int32_t);
void complain(void *);

extern int32_t optind[];
static const char rodata[12] = {1, 2, 0, 37, 115, 58, 32, 37, 100, 10, 0, 7};
int16_t table[32];
static struct layout segment = {.f0 = &segment};

#define segment_at_20 (((int32_t *)&segment)[8])

void scale(int32_t n, float *a, float by) {
    for (int64_t i = 0; i < n; i++) {
        a[i] *= by;
    }
}

int32_t find(int32_t *keys, int32_t key) {
    int32_t found = -1;
    for (int32_t at = 0; at < 100; at++) {
        if (keys[at] == key && at > 2) {
            found = at;
            break;
        }
    }
    act(found);
    return found;
}

void lowered_switch(int32_t x) {
    switch (x) {
    case 1:
    case 2:
        act(1);
        break;
    case 7:
        act(2);
        break;
    default:
        act(3);
        break;
    }
}

int32_t speculated(int32_t a, int32_t b, bool wanted) {
    uint32_t early = (uint32_t)a + b;
    if (wanted) {
        act(early);
        act(early);
    }
    return (a - b) / b;
}

int16_t rows(int64_t row, int64_t column) {
    return table[8 * row + column];
}

void from_machine_code(int32_t *arg1) {
    for (int64_t i = 0; i < 100; i++) {
        printf("%s: %d\n", "", arg1[i]);
    }
}

void swaps(char *a, char *b) {
    while (*a != '.') {
        *b = 46;
        char *next = b;
        b = a;
        a = next;
    }
}

void in_a_segment(void) {
    segment_at_20 = optind[0];
    complain((void *)(rodata + 3) /* "%s: %d\n" */);
}
