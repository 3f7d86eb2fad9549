// The math built-ins, for one lane.
//
// Those that C has too are the same code. The double ones go by the C library's names, so that the
// baseline calls that library.

#include "../../libm/doubles.h"

namespace detail {

using libm::infinity, libm::not_a_number, libm::pi, libm::rounder, libm::single::power_of;

inline double centred(double x) { return x - __builtin_rint(x); }

inline double sine_of_turns(double t) {
    double shifted = 2 * t + rounder;
    return libm::negated_if(libm::single::sinpi_of(2 * t - (shifted - rounder)), raw(shifted) << 63);
}
inline double cosine_of_turns(double t) { return sine_of_turns(t + 0.25); }

}  // namespace detail

// The C library's function, under a name that the built-in does not hide.
#define LIBRARY(name, ...) \
    extern "C" double c_##name(__VA_ARGS__) __asm__(#name) __attribute__((const));
#define IN_DOUBLE(name) LIBRARY(name, double) inline double name(double x) { return c_##name(x); }
#define IN_DOUBLE2(name) \
    LIBRARY(name, double, double) inline double name(double x, double y) { return c_##name(x, y); }
#define SHARED(name) IN_DOUBLE(name) inline float name(float x) { return libm::name(x); }
#define SHARED2(name) IN_DOUBLE2(name) inline float name(float x, float y) { return libm::name(x, y); }

namespace lanewise {

SHARED(exp) SHARED(exp2) SHARED(exp10) SHARED(expm1) SHARED(log) SHARED(log2) SHARED(log10)
SHARED(log1p) SHARED(sin) SHARED(cos) SHARED(tan) SHARED(asin) SHARED(acos) SHARED(atan)
SHARED(sinh) SHARED(cosh) SHARED(tanh) SHARED(asinh) SHARED(acosh) SHARED(atanh) SHARED(cbrt)
SHARED(erf) SHARED(erfc) SHARED2(pow) SHARED2(atan2) SHARED2(hypot)
IN_DOUBLE(tgamma) IN_DOUBLE(lgamma) IN_DOUBLE(logb) IN_DOUBLE2(fmod) IN_DOUBLE2(remainder)
LIBRARY(ldexp, double, int)

template <class T> T fabs(T x) { return __builtin_elementwise_abs(x); }
template <class T> T floor(T x) { return __builtin_elementwise_floor(x); }
template <class T> T ceil(T x) { return __builtin_elementwise_ceil(x); }
template <class T> T trunc(T x) { return __builtin_elementwise_trunc(x); }
template <class T> T rint(T x) { return __builtin_elementwise_rint(x); }
template <class T> T round(T x) { return __builtin_elementwise_round(x); }
template <class T> T sqrt(T x) { return __builtin_elementwise_sqrt(x); }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> T recip(T x) { return 1 / x; }
template <class T> T divide(T a, T b) { return a / b; }
template <class T> T copysign(T a, T b) { return __builtin_elementwise_copysign(a, b); }
template <class T> T fmin(T a, T b) { return min(a, b); }
template <class T> T fmax(T a, T b) { return max(a, b); }
template <class T> T fdim(T a, T b) { return a <= b ? 0 : a - b; }
template <class T> T maxmag(T a, T b) { return fabs(a) > fabs(b) ? a : fabs(b) > fabs(a) ? b : max(a, b); }
template <class T> T minmag(T a, T b) { return fabs(a) < fabs(b) ? a : fabs(b) < fabs(a) ? b : min(a, b); }
template <class T> T mad(T a, T b, T c) { return a * b + c; }
template <class T> T fma(T a, T b, T c) { return __builtin_elementwise_fma(a, b, c); }
template <class T> double nan(T) { return not_a_number; }
template <class T> T nextafter(T x, T to) {
    T next = x == 0 ? copysign(from_raw<T>(1), to) : from_raw<T>(raw(x) + ((x < to) == (x > 0) ? 1 : -1));
    return isunordered(x, to) ? x + to : x == to ? to : next;
}
template <class T> T modf(T x, T *whole) {
    *whole = trunc(x);
    return copysign(isinf(x) ? 0 : x - trunc(x), x);
}
template <class T> T fract(T x, T *whole) {
    *whole = floor(x);
    T fraction = min(x - floor(x), from_raw<T>(raw(T(1)) - 1));
    return x != x || x == 0 ? x : isinf(x) ? copysign(T(0), x) : fraction;
}
template <class T> T remquo(T x, T y, int *quotient) {
    double size = fabs(y), low = fmod(fabs(x), 128 * size), rest = remainder(x, y);
    int bits = rest != rest ? 0 : int(rint(low / size - remainder(low, size) / size)) & 127;
    *quotient = signbit(x) == signbit(y) ? bits : -bits;
    return rest;
}
template <class T> T lgamma_r(T x, int *sign) {
    *sign = x > 0 ? 1 : floor(x) == x ? 0 : centred(floor(x) / 2) == 0 ? 1 : -1;
    return lgamma(x);
}
template <class T> int ilogb(T x) {
    bool tiny = fabs(double(x)) < 0x1p-1000;
    int exponent = int(raw(x * (tiny ? 0x1p100 : 1.0)) >> 52 & 0x7ff) - (tiny ? 1123 : 1023);
    return x == 0 || x != x ? lowest<int> : isinf(x) ? highest<int> : exponent;
}
inline double ldexp(double x, int n) { return c_ldexp(x, n); }
inline float ldexp(float x, int n) { return libm::ldexp(x, n); }
template <class T> T frexp(T x, int *exponent) {
    *exponent = x == 0 || !isfinite(x) ? 0 : ilogb(x) + 1;
    return ldexp(x, -*exponent);
}

inline float powr(float x, float y) { return power_of(x, y); }
inline double powr(double x, double y) {
    bool indeterminate = y == 0 ? x == 0 || isinf(x) : x == 1 && isinf(y);
    return x < 0 || indeterminate || isunordered(x, y) ? not_a_number : pow(fabs(x), y);
}
inline float pown(float x, int n) {
    float magnitude = n ? power_of(fabs(x), n) : 1;
    return n & 1 ? copysign(magnitude, x) : magnitude;
}
inline double pown(double x, int n) { return pow(x, double(n)); }
inline float rootn(float x, int n) {
    float magnitude = power_of(fabs(x), 1.0 / n);
    return n & 1 ? copysign(magnitude, x) : x < 0 || !n ? not_a_number : magnitude;
}
inline double rootn(double x, int n) {
    // A step of Newton's method makes up for the rounding of 1 / n.
    // Its last factor comes after the division, so that the power stays within the normal numbers.
    double root = pow(fabs(x), 1.0 / n), last = n < 0 ? 1 / root : root;
    double excess = pown(root, n < 0 ? n + 1 : n - 1) / fabs(x) * last - 1;
    root -= fabs(excess) < 0x1p-20 ? root * excess / n : 0;
    return n & 1 ? copysign(root, x) : x < 0 || !n ? not_a_number : root;
}

inline float native_sin(float x) { return sine_of_turns(x * (0.5 / pi)); }
inline float native_cos(float x) { return cosine_of_turns(x * (0.5 / pi)); }
// The zeros of sinpi have the sign of x, and those of cospi are positive. tanpi's signs follow.
inline float sinpi(float x) {
    float sine = sine_of_turns(centred(x * 0.5));
    return sine == 0 ? copysign(sine, x) : sine;
}
inline float cospi(float x) { return cosine_of_turns(centred(x * 0.5)) + 0.0; }
inline double sinpi(double x) {
    double r = x - 2 * rint(x / 2), sine = sin(pi * (fabs(r) > 0.5 ? copysign(1.0, r) - r : r));
    return sine == 0 ? copysign(sine, x) : sine;
}
inline double cospi(double x) { return sin(pi * (0.5 - fabs(2 * centred(x / 2)))); }
template <class T> T tanpi(T x) { return sinpi(x) / cospi(x); }
template <class T> T sincos(T x, T *cosine) {
    *cosine = cos(x);
    return sin(x);
}
template <class T> T atan2pi(T y, T x) { return atan2(y, x) * (1 / pi); }
template <class T> T atanpi(T x) { return atan(x) * (1 / pi); }
template <class T> T asinpi(T x) { return asin(x) * (1 / pi); }
template <class T> T acospi(T x) { return acos(x) * (1 / pi); }

}  // namespace lanewise
