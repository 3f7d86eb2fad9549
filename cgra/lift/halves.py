"""Half precision, which is held as 16 bits and computed in float, as the host does.

A float has more than twice the digits, so rounding a sum, a product, a quotient or a root twice
gives the half that rounding once would.
"""

import math

from cgra.nest.build import cast, op, select
from cgra.nest.syntax import float_constant
from cgra.nest.value import F32, I16, I32, Type, Value

_SIGN, _INFINITY, _QUIET_NAN, _FRACTION_BITS, _BIAS = 0x8000, 0x7C00, 0x7E00, 10, 15


def widened(half: Value) -> Value:
    bits = cast("zext", half, I32)
    size = op("and", bits, _SIGN - 1)
    moved = op("shl", size, 13)
    # The product puts the exponent right, and normalises what is subnormal in a half.
    scaled = op(
        "fmul", cast("bitcast", moved, F32), float_constant(F32, math.ldexp(1, 127 - _BIAS))
    )
    special = op("or", moved, 0xFF << 23)
    chosen = select(op("ult", size, _INFINITY), cast("bitcast", scaled, I32), special)
    return cast("bitcast", op("or", chosen, op("shl", op("xor", bits, size), 16)), F32)


def rounded(value: Value) -> Value:
    """A float or a double to the nearest half, ties to even."""
    type_ = value.type
    fraction, bias = (23, 127) if type_ == F32 else (52, 1023)
    bits, dropped = cast("bitcast", value, Type(type_.bits)), fraction - _FRACTION_BITS
    size = op("and", bits, (1 << type_.bits - 1) - 1)
    kept = op("lshr", size, dropped)
    nudge = op("add", op("and", kept, 1), (1 << dropped - 1) - 1 - (bias - _BIAS << fraction))
    normal = op("umin", op("lshr", op("add", size, nudge), dropped), _INFINITY)
    # Beside this, the last place of a sum is that of a subnormal half.
    aligner = float_constant(type_, math.ldexp(1, fraction - 24))
    total = cast("bitcast", op("fadd", cast("bitcast", size, type_), aligner), bits.type)
    finite = select(
        op("ult", size, bias - _BIAS + 1 << fraction), op("sub", total, aligner.bits), normal
    )
    nan = op("or", op("and", kept, 0x1FF), _QUIET_NAN)
    chosen = select(op("ule", size, 2 * bias + 1 << fraction), finite, nan)
    return cast("trunc", op("or", chosen, op("and", op("lshr", bits, type_.bits - 16), _SIGN)), I16)
