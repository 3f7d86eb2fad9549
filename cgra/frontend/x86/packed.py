"""The SSE instructions that SLEIGH leaves opaque, or describes wrongly or at great length.

Each is a function of the destination, the source and the immediate, after Intel's manual. All work
lane by lane on scalars, so the loop analysis sees no vectors.
"""

from collections.abc import Callable
from functools import partial, reduce

from cgra.frontend.x86.values import (
    Value,
    binary,
    compare,
    concat,
    const,
    extract,
    lanes,
    node,
    select,
    sext,
    shift,
    zext,
)

Packed = Callable[[Value, Value, int], Value]
Scalar = Callable[[Value, Value], Value]
Extension = Callable[[Value, int], Value]

_BITS = {"B": 8, "W": 16, "D": 32, "Q": 64}
_FLOAT_BITS = {"S": 32, "D": 64}
_ROUNDINGS = ("roundeven", "floor", "ceil", "trunc")


def _lanewise(bits: int, scalar: Scalar) -> Packed:
    return lambda a, b, _: concat(*map(scalar, lanes(a, bits), lanes(b, bits)))


def _lowest(a: Value, lane: Value) -> Value:
    return concat(lane, extract(a, lane.bits, a.bits - lane.bits))


def _intrinsic(name: str, *args: Value) -> Value:
    return node(name, args[0].bits, *args)


def _mask(order: str, a: Value, b: Value) -> Value:
    return sext(compare(order, b, a), a.bits)


def _clamp(value: Value, bits: int, is_signed: bool) -> Value:
    """A signed value, saturated to fewer bits."""
    low = -(1 << bits - 1) if is_signed else 0
    value = _intrinsic("smax", value, const(low, value.bits))
    return extract(_intrinsic("smin", value, const(low + (1 << bits) - 1, value.bits)), 0, bits)


def _wide(op: str, extend: Extension, a: Value, b: Value) -> Value:
    return binary(op, extend(a, 2 * a.bits), extend(b, 2 * a.bits))


def _saturating(op: str, extend: Extension, a: Value, b: Value) -> Value:
    return _clamp(_wide(op, extend, a, b), a.bits, extend is sext)


def _high_product(extend: Extension, a: Value, b: Value) -> Value:
    return extract(_wide("mul", extend, a, b), a.bits, a.bits)


def _even_product(extend: Extension, a: Value, b: Value) -> Value:
    return _wide("mul", extend, extract(a, 0, 32), extract(b, 0, 32))


def _average(a: Value, b: Value) -> Value:
    return extract(shift("lshr", binary("add", _wide("add", zext, a, b), 1), 1), 0, a.bits)


def _dot_product(a: Value, b: Value) -> Value:
    return binary("add", *map(partial(_wide, "mul", sext), lanes(a, 16), lanes(b, 16)))


def _byte_dot_product(a: Value, b: Value) -> Value:
    pairs = zip(lanes(a, 8), lanes(b, 8), strict=True)
    products = [binary("mul", zext(x, 32), sext(y, 32)) for x, y in pairs]
    return _clamp(binary("add", *products), 16, is_signed=True)


def _rounded_product(a: Value, b: Value) -> Value:
    return extract(shift("lshr", binary("add", _wide("mul", sext, a, b), 1 << 14), 15), 0, 16)


def _with_sign(a: Value, b: Value) -> Value:
    zero = const(0, a.bits)
    kept = select(compare("eq", b, 0), zero, a)
    return select(compare("slt", b, 0), binary("sub", zero, a), kept)


def _sum_of_differences(a: Value, b: Value) -> Value:
    pairs = zip(lanes(a, 8), lanes(b, 8), strict=True)
    terms = [_intrinsic("abs", binary("sub", zext(x, 32), zext(y, 32))) for x, y in pairs]
    return zext(reduce(partial(binary, "add"), terms), 64)


def _pack(bits: int, is_signed: bool, a: Value, b: Value, _: int) -> Value:
    return concat(*(_clamp(x, bits // 2, is_signed) for x in lanes(a, bits) + lanes(b, bits)))


def _unpack(bits: int, start: int, a: Value, b: Value, _: int) -> Value:
    halves = (lanes(extract(operand, start, 64), bits) for operand in (a, b))
    return concat(*(lane for pair in zip(*halves, strict=True) for lane in pair))


def _shift(op: str, bits: int, a: Value, b: Value, _: int) -> Value:
    return concat(*(shift(op, lane, extract(b, 0, 64)) for lane in lanes(a, bits)))


def _shuffle(bits: int, low: Value, high: Value, order: int) -> Value:
    """A shuffle that takes half its lanes from each source."""
    count = low.bits // bits
    sources = [low] * (count // 2) + [high] * (count // 2)
    return concat(*(lanes(x, bits)[order // count**at % count] for at, x in enumerate(sources)))


def _shuffle_words(half: int, _: Value, b: Value, order: int) -> Value:
    halves = lanes(b, 64)
    halves[half] = _shuffle(16, halves[half], halves[half], order)
    return concat(*halves)


def _shuffle_bytes(a: Value, b: Value, _: int) -> Value:
    def pick(index: Value) -> Value:
        amount = binary("mul", binary("and", index, 15), 8)
        picked = extract(shift("lshr", a, amount), 0, 8)
        return select(compare("slt", index, 0), const(0, 8), picked)

    return concat(*map(pick, lanes(b, 8)))


def _insert(bits: int, a: Value, b: Value, index: int) -> Value:
    parts = lanes(a, bits)
    parts[index % len(parts)] = extract(b, 0, bits)
    return concat(*parts)


def _insert_float(a: Value, b: Value, control: int) -> Value:
    source = lanes(b, 32)[control >> 6 if b.bits == 128 else 0]
    parts = lanes(_insert(32, a, source, control >> 4), 32)
    return concat(*(const(0, 32) if control >> at & 1 else x for at, x in enumerate(parts)))


def _pick(bits: int, a: Value, b: Value, index: int) -> Value:
    return zext(lanes(b, bits)[index % (128 // bits)], a.bits)


def _blend(bits: int, a: Value, b: Value, chosen: int) -> Value:
    pairs = zip(lanes(a, bits), lanes(b, bits), strict=True)
    return concat(*(pair[chosen >> at & 1] for at, pair in enumerate(pairs)))


def blend_by_signs(bits: int, a: Value, b: Value, mask: Value) -> Value:
    triples = zip(lanes(mask, bits), lanes(b, bits), lanes(a, bits), strict=True)
    return concat(*(select(compare("slt", sign, 0), x, y) for sign, x, y in triples))


def _signs(bits: int, a: Value, b: Value, _: int) -> Value:
    signs = (zext(compare("slt", lane, 0), a.bits) for lane in lanes(b, bits))
    return reduce(partial(binary, "or"), (shift("shl", x, at) for at, x in enumerate(signs)))


def _widen(extend: Extension, bits: int, to: int, _: Value, b: Value, __: int) -> Value:
    return concat(*(extend(lane, to) for lane in lanes(b, bits)[: 128 // to]))


def _convert(ops: tuple[str, ...], bits: int, to: int, _: Value, b: Value, __: int) -> Value:
    def convert(lane: Value) -> Value:
        return node(ops[-1], to, _intrinsic(ops[0], lane) if len(ops) > 1 else lane)

    return zext(concat(*map(convert, lanes(b, bits)[: 128 // max(bits, to)])), 128)


def _to_integer(bits: int, a: Value, b: Value, _: int) -> Value:
    return node("fptosi", a.bits, _intrinsic("roundeven", extract(b, 0, bits)))


def _round(bits: int, count: int, a: Value, b: Value, mode: int) -> Value:
    name = _ROUNDINGS[0 if mode & 4 else mode & 3]
    rounded = concat(*(_intrinsic(name, lane) for lane in lanes(b, bits)[:count]))
    return rounded if rounded.bits == 128 else _lowest(a, rounded)


def _extreme(is_least: bool, a: Value, b: Value) -> Value:
    """The source, if they are equal or unordered."""
    return select(node("olt", 1, *((a, b) if is_least else (b, a))), a, b)


def _on_lowest(bits: int, scalar: Scalar) -> Packed:
    return lambda a, b, _: _lowest(a, scalar(extract(a, 0, bits), extract(b, 0, bits)))


def _horizontal(bits: int, scalar: Scalar, a: Value, b: Value, _: int) -> Value:
    both = lanes(a, bits) + lanes(b, bits)
    return concat(*map(scalar, both[::2], both[1::2]))


def _integer_table() -> dict[str, Packed]:
    table: dict[str, Packed] = {
        "PMADDWD": _lanewise(32, _dot_product),
        "PMADDUBSW": _lanewise(16, _byte_dot_product),
        "PMULHRSW": _lanewise(16, _rounded_product),
        "PSADBW": _lanewise(64, _sum_of_differences),
        "PMULHW": _lanewise(16, partial(_high_product, sext)),
        "PMULHUW": _lanewise(16, partial(_high_product, zext)),
        "PMULDQ": _lanewise(64, partial(_even_product, sext)),
        "PACKSSWB": partial(_pack, 16, True),
        "PACKSSDW": partial(_pack, 32, True),
        "PACKUSWB": partial(_pack, 16, False),
        "PACKUSDW": partial(_pack, 32, False),
        "PSHUFD": lambda _, b, order: _shuffle(32, b, b, order),
        "PSHUFLW": partial(_shuffle_words, 0),
        "PSHUFHW": partial(_shuffle_words, 1),
        "PSHUFB": _shuffle_bytes,
        "PSLLDQ": lambda a, _, count: shift("shl", a, 8 * count),
        "PSRLDQ": lambda a, _, count: shift("lshr", a, 8 * count),
        "PALIGNR": lambda a, b, count: extract(shift("lshr", concat(b, a), 8 * count), 0, 128),
        "PBLENDW": partial(_blend, 16),
        "PMOVMSKB": partial(_signs, 8),
    }
    for (letter, bits), pair in zip(_BITS.items(), ("BW", "WD", "DQ", "QDQ"), strict=True):
        scalars: dict[str, Scalar] = {
            "PMULL": partial(binary, "mul"),
            "PCMPEQ": partial(_mask, "eq"),
            "PCMPGT": partial(_mask, "slt"),
            "PSIGN": _with_sign,
            "PAVG": _average,
            "PABS": lambda _, b: _intrinsic("abs", b),
        }
        for op in ("add", "sub"):
            scalars[f"P{op.upper()}"] = partial(binary, op)
            scalars[f"P{op.upper()}S"] = partial(_saturating, op, sext)
            scalars[f"P{op.upper()}US"] = partial(_saturating, op, zext)
            table[f"PH{op.upper()}{letter}"] = partial(_horizontal, bits, partial(binary, op))
        for name in ("smin", "smax", "umin", "umax"):
            scalars[f"P{name[1:]}{name[0]}".upper()] = partial(_intrinsic, name)
        table |= {name + letter: _lanewise(bits, scalar) for name, scalar in scalars.items()}
        for name, op in (("PSLL", "shl"), ("PSRL", "lshr"), ("PSRA", "ashr")):
            table[name + letter] = partial(_shift, op, bits)
        table[f"PUNPCKL{pair}"] = partial(_unpack, bits, 0)
        table[f"PUNPCKH{pair}"] = partial(_unpack, bits, 64)
        table[f"PINSR{letter}"] = partial(_insert, bits)
        table[f"PEXTR{letter}"] = partial(_pick, bits)
        for wider, to in _BITS.items():
            table[f"PMOVSX{letter}{wider}"] = partial(_widen, sext, bits, to)
            table[f"PMOVZX{letter}{wider}"] = partial(_widen, zext, bits, to)
    return table


def _float_table() -> dict[str, Packed]:
    table: dict[str, Packed] = {
        "CVTPS2DQ": partial(_convert, ("roundeven", "fptosi"), 32, 32),
        "CVTPD2DQ": partial(_convert, ("roundeven", "fptosi"), 64, 32),
        "CVTTPD2DQ": partial(_convert, ("fptosi",), 64, 32),
        "CVTDQ2PD": partial(_convert, ("sitofp",), 32, 64),
        "CVTPS2PD": partial(_convert, ("fpcast",), 32, 64),
        "CVTPD2PS": partial(_convert, ("fpcast",), 64, 32),
        "INSERTPS": _insert_float,
        "EXTRACTPS": partial(_pick, 32),
    }
    for letter, bits in _FLOAT_BITS.items():
        scalars: dict[str, Scalar] = {
            "DIV": partial(_intrinsic, "fdiv"),
            "SQRT": lambda _, b: _intrinsic("sqrt", b),
            "MIN": partial(_extreme, True),
            "MAX": partial(_extreme, False),
        }
        for name, scalar in scalars.items():
            table[f"{name}P{letter}"] = _lanewise(bits, scalar)
            table[f"{name}S{letter}"] = _on_lowest(bits, scalar)
        table |= {
            f"SHUFP{letter}": partial(_shuffle, bits),
            f"UNPCKLP{letter}": partial(_unpack, bits, 0),
            f"UNPCKHP{letter}": partial(_unpack, bits, 64),
            f"BLENDP{letter}": partial(_blend, bits),
            f"MOVMSKP{letter}": partial(_signs, bits),
            f"HADDP{letter}": partial(_horizontal, bits, partial(_intrinsic, "fadd")),
            f"HSUBP{letter}": partial(_horizontal, bits, partial(_intrinsic, "fsub")),
            f"ROUNDP{letter}": partial(_round, bits, 128 // bits),
            f"ROUNDS{letter}": partial(_round, bits, 1),
            f"CVTS{letter}2SI": partial(_to_integer, bits),
        }
    return table


PACKED = _integer_table() | _float_table()
# These take a mask in XMM0.
BLENDS = {"PBLENDVB": 8, "BLENDVPS": 32, "BLENDVPD": 64}
