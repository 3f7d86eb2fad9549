// The math built-ins, for one lane.
//
// A PE takes no longer over a double than over a float. So the float functions work in double,
// where a truncated series is accurate enough without tables or branches, and they run on the
// array. Those that call the C library keep their kernel on the host.

namespace detail {

constexpr double pi = 3.141592653589793, ln2 = 0.6931471805599453, ln10 = 2.302585092994046;
constexpr double infinity = __builtin_inf(), not_a_number = __builtin_nan("");

// The sum of term(k) * x^k for k below Count.
template <int Count, int K = 0, class Term> double series(double x, Term term) {
    constexpr double coefficient = Term{}(K);
    if constexpr (K + 1 == Count) return coefficient;
    else return series<Count, K + 1>(x, term) * x + coefficient;
}
constexpr double power(double x, int n) { return n ? x * power(x, n - 1) : 1; }
constexpr double factorial(int n) { return n ? n * factorial(n - 1) : 1; }

// Adding this leaves the nearest integer in the low bits.
constexpr double rounder = 0x1.8p52;

// 2^x, as far as a float reaches.
inline double exp2_of(double x) {
    x = x < -200 ? -200 : x;
    x = x > 200 ? 200 : x;
    double shifted = x + rounder, fraction = x - (shifted - rounder);
    double scale = from_raw<double>((raw(shifted) + 1023) << 52);
    return scale * series<8>(fraction, [](int k) { return power(ln2, k) / factorial(k); });
}

inline double expm1_of(double x) {
    double small = x * series<7>(x, [](int k) { return 1 / factorial(k + 1); });
    return __builtin_fabs(x) < 0.35 ? small : exp2_of(x * (1 / ln2)) - 1;
}

// From log m = 2 atanh((m - 1) / (m + 1)), with m within a factor of sqrt(2) of 1.
template <int Terms = 5> double log2_of(double x) {
    long exponent = long(raw(x) - raw(0.7071067811865476)) >> 52;
    double m = from_raw<double>(raw(x) - (ulong(exponent) << 52)), s = (m - 1) / (m + 1);
    double result = s * series<Terms>(s * s, [](int k) { return 2 / ln2 / (2 * k + 1); }) + exponent;
    return x > 0 ? (x < infinity ? result : x) : x == 0 ? -infinity : not_a_number;
}

inline double log1p_of(double x) { return __builtin_fabs(x) < 0x1p-26 ? x : ln2 * log2_of(1 + x); }

inline double power_of(double magnitude, double y) { return exp2_of(y * log2_of<6>(magnitude)); }

inline double centred(double x) { return x - __builtin_rint(x); }
// The same in fewer operations, below 2^51.
inline double centred_small(double x) { return x - ((x + rounder) - rounder); }

// x / 2 pi, less whole turns. Each 29-bit piece of the constant times a float is exact.
inline double turns(float x) {
    return centred(x * 0x1.45f306dp-3) + centred(x * 0x1.9391054p-32) + centred(x * 0x1.4fe13abp-61)
         + centred_small(x * 0x1.d1f534dp-90) + centred_small(x * 0x1.b81b6c5p-119)
         + x * 0x1.5993c439041fep-150;
}

inline double sine_of_turns(double t) {
    double shifted = 2 * t + rounder, r = 2 * t - (shifted - rounder);
    double sine = r * series<7>(r * r, [](int k) {
        return power(-1, k) * power(pi, 2 * k + 1) / factorial(2 * k + 1);
    });
    return from_raw<double>(raw(sine) ^ raw(shifted) << 63);
}
inline double cosine_of_turns(double t) { return sine_of_turns(t + 0.25); }

// The angle of (x, y).
inline double angle(double y, double x) {
    double a = __builtin_fabs(y), b = __builtin_fabs(x), low = a < b ? a : b, high = a < b ? b : a;
    bool past_eighth = low > 0.41421356237309503 * high;
    double t = (past_eighth ? low - high : low) / (past_eighth ? low + high : high);
    double r = t * series<9>(t * t, [](int k) { return power(-1, k) / (2 * k + 1); });
    r = a == b ? (a == 0 ? 0 : pi / 4) : past_eighth ? r + pi / 4 : r;
    r = a > b ? pi / 2 - r : r;
    return __builtin_copysign(long(raw(x)) < 0 ? pi - r : r, y);
}

}  // namespace detail

// The C library's function, under a name that the built-in does not hide.
#define LIBRARY(name, ...) \
    extern "C" double c_##name(__VA_ARGS__) __asm__(#name) __attribute__((const));
#define IN_DOUBLE(name) LIBRARY(name, double) inline double name(double x) { return c_##name(x); }
#define IN_DOUBLE2(name) \
    LIBRARY(name, double, double) inline double name(double x, double y) { return c_##name(x, y); }

namespace lanewise {

IN_DOUBLE(exp) IN_DOUBLE(exp2) IN_DOUBLE(exp10) IN_DOUBLE(expm1) IN_DOUBLE(log) IN_DOUBLE(log2)
IN_DOUBLE(log10) IN_DOUBLE(log1p) IN_DOUBLE(sin) IN_DOUBLE(cos) IN_DOUBLE(tan) IN_DOUBLE(asin)
IN_DOUBLE(acos) IN_DOUBLE(atan) IN_DOUBLE(sinh) IN_DOUBLE(cosh) IN_DOUBLE(tanh) IN_DOUBLE(asinh)
IN_DOUBLE(acosh) IN_DOUBLE(atanh) IN_DOUBLE(cbrt) IN_DOUBLE(erf) IN_DOUBLE(erfc) IN_DOUBLE(tgamma)
IN_DOUBLE(lgamma) IN_DOUBLE(logb) IN_DOUBLE2(pow) IN_DOUBLE2(atan2) IN_DOUBLE2(hypot)
IN_DOUBLE2(fmod) IN_DOUBLE2(remainder)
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
inline float ldexp(float x, int n) { return x * from_raw<double>(ulong(clamp(n, -400, 400) + 1023) << 52); }
template <class T> T frexp(T x, int *exponent) {
    *exponent = x == 0 || !isfinite(x) ? 0 : ilogb(x) + 1;
    return ldexp(x, -*exponent);
}

inline float exp(float x) { return exp2_of(x * (1 / ln2)); }
inline float exp2(float x) { return exp2_of(x); }
inline float exp10(float x) { return exp2_of(x * (ln10 / ln2)); }
inline float expm1(float x) { return expm1_of(x); }
inline float log(float x) { return log2_of(x) * ln2; }
inline float log2(float x) { return log2_of(x); }
inline float log10(float x) { return log2_of(x) * (ln2 / ln10); }
inline float log1p(float x) { return log1p_of(x); }
inline float powr(float x, float y) { return power_of(x, y); }
inline double powr(double x, double y) {
    bool indeterminate = y == 0 ? x == 0 || isinf(x) : x == 1 && isinf(y);
    return x < 0 || indeterminate || isunordered(x, y) ? not_a_number : pow(fabs(x), y);
}
inline float pow(float x, float y) {
    float magnitude = y == 0 || fabs(x) == 1 ? 1 : power_of(fabs(x), y);
    bool whole = rint(y) == y, odd = whole && rint(y / 2) != y / 2;
    if (x < 0 && !whole && (isfinite(x) || y != y)) return not_a_number;
    return odd ? copysign(magnitude, x) : magnitude;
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
inline float cbrt(float x) { return rootn(x, 3); }
inline float hypot(float x, float y) {
    return isinf(x) || isinf(y) ? infinity : sqrt(double(x) * x + double(y) * y);
}

inline float sin(float x) { return x == 0 ? x : float(sine_of_turns(turns(x))); }
inline float cos(float x) { return cosine_of_turns(turns(x)); }
inline float tan(float x) {
    return x == 0 ? x : float(sine_of_turns(turns(x)) / cosine_of_turns(turns(x)));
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
inline float atan2(float y, float x) { return angle(y, x); }
inline float atan(float x) { return angle(x, 1); }
inline float asin(float x) { return angle(x, sqrt(1 - double(x) * x)); }
inline float acos(float x) { return angle(sqrt(1 - double(x) * x), x); }
template <class T> T atan2pi(T y, T x) { return atan2(y, x) * (1 / pi); }
template <class T> T atanpi(T x) { return atan(x) * (1 / pi); }
template <class T> T asinpi(T x) { return asin(x) * (1 / pi); }
template <class T> T acospi(T x) { return acos(x) * (1 / pi); }

inline float sinh(float x) {
    double e = expm1_of(fabs(x));
    return copysign(float(0.5 * (e + e / (e + 1))), x);
}
inline float cosh(float x) {
    double e = exp2_of(fabs(x) * (1 / ln2));
    return 0.5 * (e + 1 / e);
}
inline float tanh(float x) {
    double e = expm1_of(2.0 * x);
    return e / (e + 2);
}
inline float asinh(float x) {
    double a = fabs(x);
    return copysign(float(a < 0x1p-12 ? a : ln2 * log2_of(a + sqrt(a * a + 1))), x);
}
inline float acosh(float x) {
    return x < 1 ? not_a_number : ln2 * log2_of(x + sqrt(double(x) * x - 1));
}
inline float atanh(float x) { return 0.5 * log1p_of(2.0 * x / (1.0 - x)); }

}  // namespace lanewise
