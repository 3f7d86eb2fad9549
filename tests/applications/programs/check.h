#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
#define NEW(T, n) ((T *)calloc(n, sizeof(T)))
#define FILL(array, n, value) for (int i = 0; i < (n); i++) (array)[i] = (value)

static uint32_t state = 1;
static uint32_t next(void) { return (state = state * 1664525u + 1013904223u) >> 8; }
static void digest(const void *bytes, size_t count) {
    uint32_t hash = 0;
    for (size_t i = 0; i < count; i++) hash = hash * 31 + ((const uint8_t *)bytes)[i];
    printf("%08x\n", hash);
}
