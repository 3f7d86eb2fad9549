"""Print cgra/frontend/libm/coefficients.h: the math library's polynomials and split constants."""

import textwrap
from collections.abc import Callable, Iterator
from typing import Any

from mpmath import mp

Real = Any  # mpmath has no type annotations
_BITS = 400
# The point that erfc's change of variable takes to 0, and the argument beyond which it underflows.
_ERFC_CENTRE, _ERFC_END, _ERFCF_END = 4, 28, 11


def _fit(name: str, function: Callable[[Real], Real], ends: tuple[Real, Real], terms: int) -> str:
    """Interpolation at Chebyshev's nodes, which is within a bit or two of the best fit."""
    coefficients, error = mp.chebyfit(function, ends, terms, error=True)
    numbers = ", ".join(float(number).hex() for number in reversed(coefficients))
    lines = textwrap.fill(numbers, 100, initial_indent="    ", subsequent_indent="    ")
    return f"constexpr double {name}[] = {{  // within {float(error):.0e}\n{lines}}};"


def _split(name: str, number: Real, *bits: int) -> str:
    """As a sum of parts with so many bits each, and a last one that is a whole double."""
    parts = []
    for precision in (*bits, 53):
        with mp.workprec(precision):
            parts.append(+number)
        number -= parts[-1]
    return f"constexpr double {name}[] = {{\n    {', '.join(float(x).hex() for x in parts)}}};"


def _tail(first: int, term: Callable[[int], Real]) -> Callable[[Real], Real]:
    """The power series whose coefficients are the terms from `first` on."""
    return lambda x: mp.fsum(term(first + k) * x**k for k in range(120))


def _scaled_erfc(t: Real) -> Real:
    x = _ERFC_CENTRE * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def _erfc_range(end: int) -> tuple[Real, Real]:
    return -1, mp.mpf(end - _ERFC_CENTRE) / (end + _ERFC_CENTRE)


def _definitions() -> Iterator[str]:
    def inverse_factorial(k: int) -> Real:
        return 1 / mp.factorial(k)

    def atanh(k: int) -> Real:
        return mp.mpf(2) / (2 * k + 1)

    def atan(k: int) -> Real:
        return mp.mpf(-1) ** k / (2 * k + 1)

    def sine(k: int) -> Real:
        return (-1) ** k / mp.factorial(2 * k + 1)

    def erf(k: int) -> Real:
        return 2 / mp.sqrt(mp.pi) * atan(k) / mp.factorial(k)

    yield _split("ln2_parts", mp.ln2, 32)
    yield _split("ln10_parts", mp.ln10, 26)
    yield _split("log2e_parts", 1 / mp.ln2, 26)
    yield _split("log10e_parts", 1 / mp.ln10, 26)
    yield _split("two_thirds_parts", mp.mpf(2) / 3, 14)
    yield _split("quarter_turn_parts", mp.pi / 2, 30, 30, 30)
    yield _split("pi_parts", +mp.pi, 50)
    yield _split("atan_half_parts", mp.atan(0.5), 47)
    turns = int(mp.ldexp(1 / (2 * mp.pi), 232))
    limbs = ", ".join(f"{turns >> shift & (1 << 64) - 1:#x}" for shift in range(0, 256, 64))
    yield f"constexpr unsigned long turns_a_radian[] = {{  // times 2^232\n    {limbs}}};"

    near_one, eighth, half = (0, (3 - mp.sqrt(8)) ** 2), (0, 0.62), (-0.5, 0.5)
    yield _fit("exp_tail", _tail(2, inverse_factorial), (-0.347, 0.347), 11)
    yield _fit("log_tail", _tail(1, atanh), near_one, 7)
    yield _fit("wide_log_tail", _tail(2, atanh), near_one, 8)
    yield _fit("sin_tail", _tail(1, sine), eighth, 6)
    yield _fit("cos_tail", _tail(2, lambda k: (-1) ** k / mp.factorial(2 * k)), eighth, 6)
    yield _fit("atan_tail", _tail(1, atan), (0, 0.4375**2), 12)
    yield _fit("erf_tail", _tail(0, lambda k: erf(k) - (k == 0)), (0, 1), 12)
    yield _fit("erfc_tail", _scaled_erfc, _erfc_range(_ERFC_END), 23)
    yield _fit("exp2f_tail", _tail(1, lambda k: mp.ln2**k / mp.factorial(k)), half, 7)
    yield _fit("log2f_series", _tail(0, lambda k: atanh(k) / mp.ln2), near_one, 5)
    yield _fit("sinpif_series", _tail(0, lambda k: sine(k) * mp.pi ** (2 * k + 1)), (0, 0.25), 6)
    yield _fit("atanf_series", _tail(0, atan), (0, 3 - mp.sqrt(8)), 6)
    yield _fit("erff_series", _tail(0, erf), (0, 1), 7)
    yield _fit("erfcf_tail", _scaled_erfc, _erfc_range(_ERFCF_END), 12)


def coefficients() -> str:
    with mp.workprec(_BITS):
        lines = "\n".join(_definitions())
    return f"// Printed by `python -m apps.fit_libm`. Lowest order first.\n\n{lines}\n"


if __name__ == "__main__":
    print(coefficients(), end="")
