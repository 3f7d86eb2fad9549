// What the math functions share.
//
// They are written for the array: no tables, which few memory units can index, no fused
// multiply-add, and one polynomial for all arguments, since the array runs every arm of a branch.
// Integer work is cheap, as half of the PEs do nothing else.
#pragma once

namespace libm {

#include "coefficients.h"

constexpr double pi = 3.141592653589793, ln2 = 0.6931471805599453, ln10 = 2.302585092994046;
constexpr double infinity = __builtin_inf(), not_a_number = __builtin_nan("");
// Adding this leaves the nearest integer in the low bits.
constexpr double rounder = 0x1.8p52;

inline unsigned long bits_of(double x) { return __builtin_bit_cast(unsigned long, x); }
inline double from_bits(unsigned long bits) { return __builtin_bit_cast(double, bits); }
inline double magnitude(double x) { return __builtin_fabs(x); }
inline double with_sign(double x, double sign) { return __builtin_copysign(x, sign); }
inline double root(double x) { return __builtin_elementwise_sqrt(x); }
inline double two_to(long n) { return from_bits((unsigned long)(n + 1023) << 52); }
// A NaN passes.
inline double clamped(double x, double low, double high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}
// Products of such leading parts are exact.
template <int Bits> double leading(double x) { return from_bits(bits_of(x) & ~0UL << (53 - Bits)); }
inline double negated_if(double x, unsigned long top_bit) {
    return from_bits(bits_of(x) ^ (top_bit & 1UL << 63));
}

template <const auto &C, int K, int Step> double horner(double x) {
    constexpr double coefficient = C[K];
    if constexpr (K + Step >= sizeof C / sizeof *C) return coefficient;
    else return horner<C, K + Step, Step>(x) * x + coefficient;
}
// A long one runs as its even and its odd terms, so that x waits half as long in registers.
template <const auto &C> double polynomial(double x) {
    if constexpr (sizeof C / sizeof *C < 9) return horner<C, 0, 1>(x);
    else return horner<C, 0, 2>(x * x) + x * horner<C, 1, 2>(x * x);
}

// A sum that is not rounded.
struct Wide { double head, tail; };
// For |a| >= |b|, or an a that is a multiple of b's last bit (Dekker, 1971).
inline Wide exact_sum(double a, double b) { return {a + b, b - ((a + b) - a)}; }

}  // namespace libm
