// The float functions. A PE takes no longer over a double than over a float, so they work in double.
#pragma once
#include "common.h"

namespace libm::single {

// 2^x is scale * (1 + rest), as far as a float reaches.
struct Power { double scale, rest; };
inline Power power_parts(double x) {
    x = clamped(x, -200, 200);
    double shifted = x + rounder, fraction = x - (shifted - rounder);
    return {two_to(bits_of(shifted)), fraction * polynomial<exp2f_tail>(fraction)};
}
inline double exp2_of(double x) {
    Power power = power_parts(x);
    return power.scale * (1 + power.rest);
}
inline double expm1_of(double x) {
    Power power = power_parts(x * (1 / ln2));
    return power.scale * power.rest + (power.scale - 1);
}

// From log m = 2 atanh((m - 1) / (m + 1)), with m within a factor of sqrt(2) of 1.
inline double log2_of(double x) {
    long exponent = long(bits_of(x) - bits_of(0.7071067811865476)) >> 52;
    double m = from_bits(bits_of(x) - ((unsigned long)exponent << 52)), s = (m - 1) / (m + 1);
    double result = s * polynomial<log2f_series>(s * s) + exponent;
    return x > 0 ? (x < infinity ? result : x) : x == 0 ? -infinity : not_a_number;
}
inline double log1p_of(double x) { return magnitude(x) < 0x1p-26 ? x : ln2 * log2_of(1 + x); }
inline double power_of(double size, double y) { return exp2_of(y * log2_of(size)); }

// |x| / 2 pi less whole turns, in units of 2^-64. Only the bits of 1 / 2 pi that can reach those
// are multiplied (Payne and Hanek, 1983), so no argument is too large.
inline unsigned long turns_of(float x) {
    unsigned long bits = __builtin_bit_cast(unsigned, x), exponent = bits >> 23 & 255;
    unsigned long digits = (bits & 0x7fffff) | 0x800000, skipped = 254 - exponent;
    skipped = skipped < 191 ? skipped : 191;
    auto limb = [=](unsigned long a, unsigned long b, unsigned long c) {
        return skipped < 64 ? a : skipped < 128 ? b : c;
    };
    constexpr auto &k = turns_a_radian;
    unsigned long low = limb(k[0], k[1], k[2]), middle = limb(k[1], k[2], k[3]);
    unsigned long high = limb(k[2], k[3], 0), shift = skipped & 63;
    unsigned long whole = middle >> shift | high << 1 << (63 - shift);
    unsigned long part = low >> shift | middle << 1 << (63 - shift);
    return digits * whole + (digits * (part >> 32) >> 32);
}
// sin(pi x) for |x| <= 1/2.
inline double sinpi_of(double x) { return x * polynomial<sinpif_series>(x * x); }
inline double half_turns(unsigned long turns) { return long(turns << 1) * 0x1p-64; }
constexpr unsigned long quarter_turn = 1UL << 62;

inline double sin_of(float x) {
    unsigned long turns = turns_of(x);
    float size = __builtin_fabsf(x);
    double angle = size < 0.5f || !(size < infinity) ? size * (1 / pi) : half_turns(turns);
    double sine = negated_if(sinpi_of(angle), (turns + quarter_turn) ^ bits_of(x));
    return size < infinity ? sine : not_a_number;
}
inline double cos_of(float x) {
    unsigned long turns = turns_of(x) + quarter_turn;
    double cosine = negated_if(sinpi_of(half_turns(turns)), turns + quarter_turn);
    return __builtin_fabsf(x) < infinity ? cosine : not_a_number;
}

// The angle of (x, y).
inline double angle(double y, double x) {
    double a = magnitude(y), b = magnitude(x), low = a < b ? a : b, high = a < b ? b : a;
    bool past_eighth = low > 0.41421356237309503 * high;
    double t = (past_eighth ? low - high : low) / (past_eighth ? low + high : high);
    double r = t * polynomial<atanf_series>(t * t);
    r = a == b ? (a == 0 ? 0 : pi / 4) : past_eighth ? r + pi / 4 : r;
    r = a > b ? pi / 2 - r : r;
    return with_sign(long(bits_of(x)) < 0 ? pi - r : r, y);
}

// For x >= 0. The change of variable is that of Shepherd and Laframboise (1981).
inline double erfc_of(double x) {
    x = x > 11 ? 11 : x;
    double scaled = 1 + polynomial<erfcf_tail>((x - 4) / (x + 4));
    return exp2_of(x * x * (-1 / ln2)) * scaled / (1 + 2 * x);
}

}  // namespace libm::single

namespace libm {

inline float exp(float x) { return single::exp2_of(x * (1 / ln2)); }
inline float exp2(float x) { return single::exp2_of(x); }
inline float exp10(float x) { return single::exp2_of(x * (ln10 / ln2)); }
inline float expm1(float x) { return x == 0 ? x : float(single::expm1_of(x)); }
inline float log(float x) { return single::log2_of(x) * ln2; }
inline float log2(float x) { return single::log2_of(x); }
inline float log10(float x) { return single::log2_of(x) * (ln2 / ln10); }
inline float log1p(float x) { return single::log1p_of(x); }
inline float ldexp(float x, int n) { return x * two_to(n < -400 ? -400 : n > 400 ? 400 : n); }

inline float sin(float x) { return single::sin_of(x); }
inline float cos(float x) { return single::cos_of(x); }
inline float tan(float x) { return single::sin_of(x) / single::cos_of(x); }
inline float atan2(float y, float x) { return single::angle(y, x); }
inline float atan(float x) { return single::angle(x, 1); }
inline float asin(float x) { return single::angle(x, root(1 - double(x) * x)); }
inline float acos(float x) { return single::angle(root(1 - double(x) * x), x); }

inline float sinh(float x) {
    double e = single::expm1_of(magnitude(x));
    return with_sign(0.5 * (e + e / (e + 1)), x);
}
inline float cosh(float x) {
    double e = single::exp2_of(magnitude(x) * (1 / ln2));
    return 0.5 * (e + 1 / e);
}
inline float tanh(float x) {
    double e = single::expm1_of(2.0 * x);
    return with_sign(e / (e + 2), x);
}
inline float asinh(float x) {
    double a = magnitude(x);
    return with_sign(a < 0x1p-14 ? a : ln2 * single::log2_of(a + root(a * a + 1)), x);
}
inline float acosh(float x) {
    return x < 1 ? not_a_number : ln2 * single::log2_of(x + root(double(x) * x - 1));
}
inline float atanh(float x) {
    double a = magnitude(x);
    return with_sign(0.5 * single::log1p_of(2 * a / (1 - a)), x);
}

inline float erfc(float x) {
    double upper = single::erfc_of(magnitude(x));
    return x < 0 ? 2 - upper : upper;
}
inline float erf(float x) {
    double a = magnitude(x);
    return with_sign(a < 1 ? a * polynomial<erff_series>(a * a) : 1 - single::erfc_of(a), x);
}
inline float hypot(float x, float y) {
    bool is_infinite = magnitude(x) == infinity || magnitude(y) == infinity;
    return is_infinite ? infinity : root(double(x) * x + double(y) * y);
}

}  // namespace libm
