// The double functions.
#pragma once
#include "floats.h"

// The C library's, for the rare arguments that need long arithmetic. A loop then takes a rare path.
extern "C" {
double library_sin(double) __asm__("sin") __attribute__((const));
double library_cos(double) __asm__("cos") __attribute__((const));
double library_tan(double) __asm__("tan") __attribute__((const));
double library_fmod(double, double) __asm__("fmod") __attribute__((const));
}

namespace libm::wide {

// e^x is 2^twos * (1 + head + rest).
struct Power { long twos; double head, rest; };
inline Power power_near_one(long twos, double head, double tail) {
    double r = head + tail;
    return {twos, head, tail + r * r * polynomial<exp_tail>(r)};
}
// For |x| <= 800.
inline Power power_parts(double x, double tail = -0.0) {
    double shifted = x * (1 / ln2) + rounder, twos = shifted - rounder;
    return power_near_one(int(bits_of(shifted)), x - twos * ln2_parts[0], tail - twos * ln2_parts[1]);
}
inline double near_one(Power power) { return 1 + (power.head + power.rest); }
// In two steps, as the factor itself may be out of range.
inline double scaled(double x, long twos) { return x * two_to(twos >> 1) * two_to(twos - (twos >> 1)); }
inline double value_of(Power power) { return scaled(near_one(power), power.twos); }
// e^x - 1 from -40 to 710, in halves so that nothing overflows early.
inline double less_one(Power power) {
    double half = two_to(power.twos - 1);
    return 2 * (((half - 0.5) + half * power.head) + half * power.rest);
}
// e^(y * z), where z's head has 26 bits.
inline double exp_of_product(double y, Wide z) {
    double rough = y * z.head, head = leading<26>(y);
    bool is_in_range = magnitude(rough) < 800;
    double tail = (y - head) * z.head + y * z.tail;
    return value_of(power_parts(is_in_range ? head * z.head : clamped(rough, -800, 800), is_in_range ? tail : 0));
}

// x is 2^twos * m, with m within a factor of sqrt(2) of 1.
struct Factors { double twos, m; };
inline Factors factors_of(double x, long more_twos = 0) {
    bool is_tiny = x < 0x1p-1022;
    unsigned long bits = bits_of(is_tiny ? x * 0x1p54 : x);
    long twos = long(bits - bits_of(0.7071067811865476)) >> 52;
    return {double(twos - (is_tiny ? 54 : 0) + more_twos), from_bits(bits - ((unsigned long)twos << 52))};
}
inline double log_or_special(double x, double result) {
    return x > 0 ? (x < infinity ? result : x) : x == 0 ? -infinity : not_a_number;
}
// log(2^more_twos * x) + tail. With s = f / (2 + f), log(1 + f) is f - s f and the odd powers of s
// from the third on. The large terms are added last.
inline double log_of(double x, double tail = -0.0, long more_twos = 0) {
    Factors factors = factors_of(x, more_twos);
    double f = factors.m - 1, s = f / (2 + f), square = s * s, half_square = 0.5 * f * f;
    double rest = s * (half_square + square * polynomial<log_tail>(square));
    rest += factors.twos * ln2_parts[1] + tail;
    return log_or_special(x, factors.twos * ln2_parts[0] + (f - (half_square - rest)));
}
inline double log1p_of(double x, long more_twos = 0) {
    double sum = 1 + x;
    return log_of(sum, (x - (sum - 1)) / sum, more_twos);
}
// log x to about 63 bits, with 26 of them in the head. Of 2 atanh s, the first two terms are
// computed exactly for the first 13 bits of s.
inline Wide wide_log(double x) {
    Factors factors = factors_of(x);
    double m = factors.m, inverse = 1 / (m + 1), s = (m - 1) * inverse, head = leading<13>(s);
    double tail = (((m - 1) - head * leading<26>(m + 1)) - head * (m - (leading<26>(m + 1) - 1))) * inverse;
    s = head + tail;
    double cube = head * head * head, square = s * s;
    double rest = cube * two_thirds_parts[1] + 2 / 3.0 * tail * (square + head * (s + head));
    rest += square * square * s * polynomial<wide_log_tail>(square);
    Wide near = exact_sum(2 * head, cube * two_thirds_parts[0]);
    Wide all = exact_sum(factors.twos * ln2_parts[0], near.head);
    rest = 2 * tail + (rest + (near.tail + all.tail + factors.twos * ln2_parts[1]));
    double first = leading<26>(all.head + rest);
    return {log_or_special(x, first), (all.head - first) + rest};
}
inline double log_times(double x, const double (&factor)[2]) {
    Wide log = wide_log(x);
    double rest = log.head * factor[1] + log.tail * (factor[0] + factor[1]);
    return log_or_special(x, log.head * factor[0] + rest);
}

// Beyond this, the quarter turns have too many bits for exact products (Cody and Waite, 1980).
inline bool is_far(double x) {
    return __builtin_expect(magnitude(x) > 0x1.8p23, 0) && magnitude(x) < infinity;
}
// Of x less the nearest whole number of quarter turns.
struct Circle { unsigned long quarters; double sine, cosine; };
inline Circle circle(double x) {
    double shifted = x * (2 / pi) + rounder, k = shifted - rounder;
    constexpr auto &parts = quarter_turn_parts;
    Wide rough = exact_sum(x - k * parts[0], k * -parts[1]), fine = exact_sum(rough.head, k * -parts[2]);
    double r = fine.head, tail = (rough.tail + fine.tail) - k * parts[3], square = r * r;
    Wide even = exact_sum(1, -0.5 * square);
    double sine = r + (r * square * polynomial<sin_tail>(square) + tail * even.head);
    double rest = square * square * polynomial<cos_tail>(square) - r * tail;
    return {bits_of(shifted), x == 0 ? x : sine, even.head + (even.tail + rest)};
}
inline double sine_at(Circle at, unsigned long more_quarters) {
    unsigned long quarters = at.quarters + more_quarters;
    return negated_if(quarters & 1 ? at.cosine : at.sine, quarters << 62);
}

// The angle of (x, y), from the nearest of the directions with slope 0, 1/2 and 1.
inline double angle(double y, double x) {
    double a = magnitude(y), b = magnitude(x), low = a < b ? a : b, high = a < b ? b : a;
    double scale = high > 0x1p1000 ? 0.25 : high < 0x1p-900 ? 0x1p100 : 1;
    low *= scale, high *= scale;
    bool is_flat = !(low > 0.4375 * high), is_steep = low > 0.6875 * high;
    double slope = is_steep ? 1 : 0.5;
    double t = (is_flat ? low : low - slope * high) / (is_flat ? high : high + slope * low);
    t = a == b ? 0 : t;
    is_steep |= a == b && a != 0;
    double head = is_steep ? pi_parts[0] / 4 : is_flat ? 0 : atan_half_parts[0];
    double tail = is_steep ? pi_parts[1] / 4 : is_flat ? 0 : atan_half_parts[1];
    tail += t * (t * t) * polynomial<atan_tail>(t * t);
    bool is_left = long(bits_of(x)) < 0;
    double half_turns = a > b ? 0.5 : is_left ? 1 : 0;
    unsigned long is_back = (unsigned long)((a > b) != is_left) << 63;
    double rest = negated_if(t, is_back) + (half_turns * pi_parts[1] + negated_if(tail, is_back));
    return with_sign((half_turns * pi_parts[0] + negated_if(head, is_back)) + rest, y);
}

// For x >= 0, as for floats. The square is taken in two parts, since exp magnifies its error.
inline double erfc_of(double x) {
    x = x > 28 ? 28 : x;
    double head = leading<26>(x), rest = polynomial<erfc_tail>((x - 4) / (x + 4));
    Power power = power_parts(-head * head, (head - x) * (head + x));
    double above = power.head + power.rest;
    return scaled((1 + (above + rest + above * rest)) / (1 + 2 * x), power.twos);
}

// Halley's step triples the right digits of a cube root.
inline double better_cube_root(double t, double x) {
    double other = x / (t * t);
    return t + t * ((other - t) / (t + t + other));
}
// A third of the exponent gives 5 bits, and two steps 45. For x within 2^-800 and 2^800.
inline double rough_cube_root(double x) {
    unsigned long third = unsigned(bits_of(x) >> 32) / 3 + 0x2a9f7700;
    return better_cube_root(better_cube_root(from_bits(third << 32), x), x);
}

// |x| - quotient * |y|, exactly, for a quotient below 2^25 that may be one too large.
inline double remainder_of(double a, double b) {
    double quotient = __builtin_trunc(a / b), head = leading<26>(b);
    double rest = (a - quotient * head) - quotient * (b - head);
    return a < b ? a : rest < 0 ? rest + b : rest;
}

}  // namespace libm::wide

namespace libm {

inline double exp(double x) { return wide::value_of(wide::power_parts(clamped(x, -800, 800))); }
inline double exp2(double x) {
    x = clamped(x, -1100, 1100);
    double shifted = x + rounder, fraction = x - (shifted - rounder), head = leading<21>(fraction);
    double tail = (fraction - head) * ln2 + head * ln2_parts[1];
    return wide::value_of(wide::power_near_one(int(bits_of(shifted)), head * ln2_parts[0], tail));
}
inline double exp10(double x) { return wide::exp_of_product(x, {ln10_parts[0], ln10_parts[1]}); }
inline double expm1(double x) {
    return magnitude(x) < 0x1p-60 ? x : wide::less_one(wide::power_parts(clamped(x, -40, 710)));
}
inline double log(double x) { return wide::log_of(x); }
inline double log2(double x) { return wide::log_times(x, log2e_parts); }
inline double log10(double x) { return wide::log_times(x, log10e_parts); }
inline double log1p(double x) { return x == 0 ? x : wide::log1p_of(x); }
// The smallest step comes first, so that only the last rounds.
inline double ldexp(double x, int n) {
    auto step = [](long twos) { return twos < -1022 ? -1022 : twos > 1023 ? 1023 : twos; };
    long last = step(n), middle = step(n - last);
    return x * two_to(step(n - last - middle)) * two_to(middle) * two_to(last);
}

template <class T> T pow(T x, T y) {
    T size = __builtin_elementwise_abs(x), result;
    if constexpr (sizeof(T) == 4) result = single::power_of(size, y);
    else result = wide::exp_of_product(y, wide::wide_log(size));
    result = y == 0 || size == 1 ? 1 : result;
    bool is_whole = __builtin_elementwise_trunc(y) == y;
    bool is_odd = is_whole && __builtin_elementwise_trunc(y * T(0.5)) != y * T(0.5);
    if (x < 0 && !is_whole && (size < infinity || y != y)) return not_a_number;
    return is_odd ? __builtin_elementwise_copysign(result, x) : result;
}

inline double sin(double x) { return wide::is_far(x) ? library_sin(x) : wide::sine_at(wide::circle(x), 0); }
inline double cos(double x) { return wide::is_far(x) ? library_cos(x) : wide::sine_at(wide::circle(x), 1); }
inline double tan(double x) {
    if (wide::is_far(x)) return library_tan(x);
    wide::Circle at = wide::circle(x);
    return wide::sine_at(at, 0) / wide::sine_at(at, 1);
}
inline double atan2(double y, double x) { return wide::angle(y, x); }
inline double atan(double x) { return wide::angle(x, 1); }
inline double asin(double x) { return wide::angle(x, root((1 - x) * (1 + x))); }
inline double acos(double x) { return wide::angle(root((1 - x) * (1 + x)), x); }

inline double sinh(double x) {
    double a = magnitude(x);
    wide::Power power = wide::power_parts(a > 800 ? 800 : a);
    double e = wide::less_one(power), large = wide::scaled(wide::near_one(power), power.twos - 1);
    return with_sign(a < 0x1p-60 ? a : a < 30 ? 0.5 * (e + e / (e + 1)) : large, x);
}
inline double cosh(double x) {
    wide::Power power = wide::power_parts(magnitude(x) > 800 ? 800 : magnitude(x));
    double half = wide::scaled(wide::near_one(power), power.twos - 1);
    return half + 0.25 / half;
}
inline double tanh(double x) {
    double a = magnitude(x), e = wide::less_one(wide::power_parts(a > 30 ? 60 : 2 * a));
    double part = (a < 1 ? e : 2) / (e + 2);
    return with_sign(a < 0x1p-60 ? a : a < 1 ? part : 1 - part, x);
}
inline double asinh(double x) {
    double a = magnitude(x);
    bool is_huge = a > 0x1p60;
    return with_sign(wide::log1p_of(is_huge ? a : a + a * a / (1 + root(1 + a * a)), is_huge), x);
}
inline double acosh(double x) {
    double above = x - 1;
    bool is_huge = x > 0x1p60;
    double result = wide::log1p_of(is_huge ? x : above + root(2 * above + above * above), is_huge);
    return x < 1 ? not_a_number : result;
}
inline double atanh(double x) {
    double a = magnitude(x), twice = a + a, part = (a < 0.5 ? twice * a : twice) / (1 - a);
    return with_sign(0.5 * wide::log1p_of(a < 0.5 ? twice + part : part), x);
}

inline double erfc(double x) {
    double upper = wide::erfc_of(magnitude(x));
    return magnitude(x) < 0x1p-56 ? 1 : x < 0 ? 2 - upper : upper;
}
inline double erf(double x) {
    double a = magnitude(x);
    return with_sign(a < 1 ? a + a * polynomial<erf_tail>(a * a) : 1 - wide::erfc_of(a), x);
}
inline double hypot(double x, double y) {
    double a = magnitude(x), b = magnitude(y), high = a < b ? b : a;
    long twos = high > 0x1p500 ? -600 : high < 0x1p-400 ? 700 : 0;
    double c = a * two_to(twos), d = b * two_to(twos);
    return a == infinity || b == infinity ? infinity : root(c * c + d * d) * two_to(-twos);
}
template <class T> T cbrt(T x) {
    double a = magnitude(x);
    long twos = sizeof(T) == 4 ? 0 : a > 0x1p600 ? -100 : a < 0x1p-600 ? 100 : 0;
    double inside = a * two_to(3 * twos), t = wide::rough_cube_root(inside);
    if constexpr (sizeof(T) == 8) t = wide::better_cube_root(leading<26>(t), inside) * two_to(-twos);
    return a > 0 && a < infinity ? T(with_sign(t, x)) : x;
}
template <class T> T fmod(T x, T y) {
    double a = magnitude(x), b = magnitude(y);
    if (__builtin_expect(!(a < b * 0x1p25) || a > 0x1p1020, 0)) return library_fmod(x, y);
    return with_sign(wide::remainder_of(a, b), x);
}
template <class T> T fdim(T x, T y) { return x <= y ? 0 : x - y; }

}  // namespace libm
