// One kernel, chosen by KERNEL, in the ways that people write it.
// The arguments are the spelling, the rows and the columns.
#include <vector>

#include "check.h"

// IN and OUT name an element, and ROWS and COLUMNS the sizes.
#if KERNEL == 0
#define BODY(T) \
    for (T y = 0; y < ROWS; y++) \
        for (T x = 0; x < COLUMNS; x++) OUT(y, x) = IN(y, x) * 0.5f + OUT(y, x)
#elif KERNEL == 1
#define BODY(T) \
    for (T y = 1; y + 1 < ROWS; y++) \
        for (T x = 1; x + 1 < COLUMNS; x++) OUT(y, x) = IN(y - 1, x) + IN(y, x - 1) + IN(y, x + 1) + IN(y + 1, x)
#else
#define BODY(T) \
    for (T y = 0; y < ROWS; y++) { \
        float sum = 0; \
        for (T x = 0; x < COLUMNS; x++) sum += IN(y, x) * IN(0, x); \
        OUT(y, 0) = sum; \
    }
#endif

enum { SIDE = 264 };
struct Image { int rows, columns; float *pixel; };
struct Job {
    Image in, out;
    std::vector<float> first, second;
};
float global_in[SIDE][SIDE], global_out[SIDE][SIDE];

#define ROWS rows
#define COLUMNS columns
#define IN(y, x) in[(y) * columns + (x)]
#define OUT(y, x) out[(y) * columns + (x)]
APART void with_int(int rows, int columns, const float *in, float *out) { BODY(int); }
APART void with_size_t(size_t rows, size_t columns, const float *in, float *out) { BODY(size_t); }
APART void with_unsigned(unsigned rows, unsigned columns, const float *in, float *out) { BODY(unsigned); }
APART void in_vectors(int rows, int columns, const std::vector<float> &in, std::vector<float> &out) { BODY(int); }

APART void flattened(int rows, int columns, const float *in, float *out) {
    for (int p = 0; p < rows * columns; p++) {
        int y = p / columns, x = p % columns;
#if KERNEL == 0
        OUT(y, x) = IN(y, x) * 0.5f + OUT(y, x);
#elif KERNEL == 1
        if (y > 0 && y < rows - 1 && x > 0 && x < columns - 1)
            OUT(y, x) = IN(y - 1, x) + IN(y, x - 1) + IN(y, x + 1) + IN(y + 1, x);
#else
        OUT(y, 0) = (x ? OUT(y, 0) : 0) + IN(y, x) * IN(0, x);
#endif
    }
}

APART void walking(int rows, int columns, const float *in, float *out) {
#if KERNEL == 0
    for (float *end = out + rows * columns; out != end; out++) *out = *in++ * 0.5f + *out;
#elif KERNEL == 1
    while (in += columns, out += columns, rows-- > 2) {
        float *to = out + 1;
        for (const float *p = in + 1; p < in + columns - 1; p++) *to++ = p[-columns] + p[-1] + p[1] + p[columns];
    }
#else
    for (const float *p = in; rows--; out += columns) {
        float sum = 0;
        for (const float *top = in; top < in + columns;) sum += *p++ * *top++;
        *out = sum;
    }
#endif
}

#undef IN
#undef OUT
#define IN(y, x) in.at((y) * columns + (x))
#define OUT(y, x) out.at((y) * columns + (x))
APART void checked(size_t rows, size_t columns, const std::vector<float> &in, std::vector<float> &out) { BODY(size_t); }

#undef IN
#undef OUT
#define IN(y, x) in[y][x]
#define OUT(y, x) out[y][x]
APART void on_the_stack(int rows, int columns, float (*in)[SIDE], float (*out)[SIDE]) { BODY(int); }
APART void in_globals(int rows, int columns) {
    auto &in = global_in, &out = global_out;
    BODY(int);
}

#undef IN
#undef OUT
#undef ROWS
#undef COLUMNS
#define ROWS in.rows
#define COLUMNS in.columns
#define IN(y, x) in.pixel[(y) * in.columns + (x)]
#define OUT(y, x) out.pixel[(y) * out.columns + (x)]
APART void by_value(Image in, Image out) { BODY(int); }
APART void by_reference(const Image &in, Image &out) { BODY(int); }

#undef IN
#undef OUT
APART static float &pixel(const Image *image, int y, int x) { return image->pixel[y * image->columns + x]; }
#define IN(y, x) pixel(&in, y, x)
#define OUT(y, x) pixel(&out, y, x)
APART void with_helper(const Image &in, const Image &out) { BODY(int); }

// Through a pointer, so that no spelling sees its caller.
#define CALL(function, ...) { auto *volatile callee = function; callee(__VA_ARGS__); } break

extern "C" APART void kernel(int spelling, Job &job, float (*local)[SIDE][SIDE]) {
    int rows = job.in.rows, columns = job.in.columns;
    switch (spelling) {
    case 0: CALL(with_int, rows, columns, job.in.pixel, job.out.pixel);
    case 1: CALL(with_size_t, rows, columns, job.in.pixel, job.out.pixel);
    case 2: CALL(with_unsigned, rows, columns, job.in.pixel, job.out.pixel);
    case 3: CALL(in_vectors, rows, columns, job.first, job.second);
    case 4: CALL(flattened, rows, columns, job.in.pixel, job.out.pixel);
    case 5: CALL(walking, rows, columns, job.in.pixel, job.out.pixel);
    case 6: CALL(checked, rows, columns, job.first, job.second);
    case 7: CALL(on_the_stack, rows, columns, local[0], local[1]);
    case 8: CALL(in_globals, rows, columns);
    case 9: CALL(by_value, job.in, job.out);
    case 10: CALL(by_reference, job.in, job.out);
    case 11: CALL(with_helper, job.in, job.out);
    }
}

int main(int, char **argv) {
    int spelling = atoi(argv[1]), rows = atoi(argv[2]), columns = atoi(argv[3]);
    float local[2][SIDE][SIDE];
    Job job{{rows, columns}, {rows, columns}};
    job.first.resize(rows * columns), job.second.resize(rows * columns);
    job.in.pixel = job.first.data(), job.out.pixel = job.second.data();
    int pitch = spelling == 7 || spelling == 8 ? SIDE : columns;
    float *in = spelling == 7 ? local[0][0] : spelling == 8 ? global_in[0] : job.in.pixel;
    float *out = spelling == 7 ? local[1][0] : spelling == 8 ? global_out[0] : job.out.pixel;
    for (int y = 0; y < rows; y++) FILL(in + y * pitch, columns, (out[y * pitch + i] = y, (i ^ y) & 15));
    kernel(spelling, job, local);
    for (int y = 0; y < rows; y++) state = state * 31 + out[y * pitch] + out[y * pitch + y % columns];
    printf("%u\n", state);
}
