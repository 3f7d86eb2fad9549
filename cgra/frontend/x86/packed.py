"""The SSE instructions that SLEIGH leaves opaque, or describes wrongly or at great length.

Each is a function of the destination, the source and the immediate, after Intel's manual. All work
lane by lane on scalars, so the loop analysis sees no vectors.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from cgra.frontend.x86.values import (
    FLOAT_COMPARISONS,
    Value,
    binary,
    compare,
    concat,
    const,
    extract,
    invert,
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
Conversion = tuple[Extension, int, int]  # of each lane, from some bits to some others

INTEGER_BITS = {"B": 8, "W": 16, "D": 32, "Q": 64}
FLOAT_BITS = {"S": 32, "D": 64}
_ROUNDINGS = ("roundeven", "floor", "ceil", "trunc")
_FLOAT_ONE = 0x3F800000
# The outcomes for which each predicate holds. Suffixes tell only whether a NaN signals.
_PREDICATES = {
    "EQ EQ_OS": "=",
    "LT LT_OQ": "<",
    "LE LE_OQ": "<=",
    "GT GT_OQ": ">",
    "GE GE_OQ": ">=",
    "UNORD UNORD_S": "?",
    "ORD ORD_S": "<=>",
    "NEQ NEQ_US": "<>?",
    "NLT NLT_UQ": ">=?",
    "NLE NLE_UQ": ">?",
    "NGT NGT_UQ": "<=?",
    "NGE NGE_UQ": "<?",
    "EQ_UQ EQ_US": "=?",
    "NEQ_OQ NEQ_OS": "<>",
    "FALSE FALSE_OS": "",
    "TRUE TRUE_US": "<=>?",
}
_LOGIC: dict[str, Scalar] = {
    **{op.upper(): partial(binary, op) for op in ("and", "or", "xor")},
    "ANDN": lambda a, b: binary("and", invert(a), b),
}


def _lanewise(bits: int, scalar: Scalar) -> Packed:
    return lambda a, b, _: concat(*map(scalar, lanes(a, bits), lanes(b, bits)))


def with_lowest(a: Value, lane: Value) -> Value:
    return lane if lane.bits == a.bits else concat(lane, extract(a, lane.bits, a.bits - lane.bits))


def is_negative(lane: Value) -> Value:
    is_mask = lane.op == "sext" and lane.args[0].bits == 1
    return lane.args[0] if is_mask else compare("slt", lane, 0)


def choose(parts: Sequence[Value], index: Value) -> Value:
    """The part that the index's low bits give. Their number is a power of two."""
    if index.is_const or len(parts) == 1:
        return parts[int(index.data) % len(parts) if index.is_const else 0]
    half = len(parts) // 2
    is_low = compare("eq", binary("and", index, half), 0)
    return select(is_low, choose(parts[:half], index), choose(parts[half:], index))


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
        return select(is_negative(index), const(0, 8), choose(lanes(a, 8), index))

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
    return concat(*(select(is_negative(sign), x, y) for sign, x, y in triples))


def _signs(bits: int, a: Value, b: Value, _: int) -> Value:
    signs = (zext(is_negative(lane), a.bits) for lane in lanes(b, bits))
    return reduce(partial(binary, "or"), (shift("shl", x, at) for at, x in enumerate(signs)))


def convert(conversion: Conversion, source: Value, bits: int) -> Value:
    """As many of the source's lanes, converted, as fit a register of that many bits."""
    change, narrow, to = conversion
    return zext(concat(*(change(x, to) for x in lanes(source, narrow)[: bits // to])), bits)


def _converting(conversion: Conversion) -> Packed:
    return lambda _, b, __: convert(conversion, b, 128)


def _cast(op: str, value: Value, bits: int) -> Value:
    return node(op, bits, value)


def _nearest_integer(value: Value, bits: int) -> Value:
    return node("fptosi", bits, _intrinsic("roundeven", value))


def _to_integer(change: Extension, bits: int, a: Value, b: Value, _: int) -> Value:
    return change(extract(b, 0, bits), a.bits)


def _resize_float(bits: int, a: Value, b: Value, _: int) -> Value:
    return with_lowest(a, node("fpcast", bits, extract(b, 0, 96 - bits)))


def _float_mask(outcomes: str, a: Value, b: Value) -> Value:
    """All ones if the comparison has one of the outcomes: less, equal, greater or unordered."""
    wanted, mirrored = set(outcomes), set(outcomes.translate(str.maketrans("<>", "><")))
    if len(wanted) in (0, 4):
        return const(-bool(wanted), a.bits)
    if a.equals(0) and b.equals(0):  # as gcc makes the mask of a gather
        return const(-("=" in wanted), a.bits)
    for op, found in FLOAT_COMPARISONS.items():
        for holds, args in ((wanted, (a, b)), (mirrored, (b, a))):
            if holds in (found, set("<=>?") - found):
                test = node(op, 1, *args)
                return sext(test if holds == found else invert(test), a.bits)
    raise AssertionError(outcomes)


def _add_and_subtract(bits: int, a: Value, b: Value, _: int) -> Value:
    pairs = enumerate(zip(lanes(a, bits), lanes(b, bits), strict=True))
    return concat(*(_intrinsic("fadd" if at % 2 else "fsub", *pair) for at, pair in pairs))


def _reciprocal(value: Value) -> Value:
    """The processors' estimates differ from each other, and the exact value is one too."""
    return _intrinsic("fdiv", const(_FLOAT_ONE, 32), value)


def _round(bits: int, count: int, a: Value, b: Value, mode: int) -> Value:
    name = _ROUNDINGS[0 if mode & 4 else mode & 3]
    rounded = concat(*(_intrinsic(name, lane) for lane in lanes(b, bits)[:count]))
    return with_lowest(a, rounded)


def _extreme(is_least: bool, a: Value, b: Value) -> Value:
    """The source, if they are equal or unordered."""
    return select(node("olt", 1, *((a, b) if is_least else (b, a))), a, b)


def _on_lowest(bits: int, scalar: Scalar) -> Packed:
    return lambda a, b, _: with_lowest(a, scalar(extract(a, 0, bits), extract(b, 0, bits)))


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
        "PMULUDQ": _lanewise(64, partial(_even_product, zext)),
        **{f"P{name}": _lanewise(64, scalar) for name, scalar in _LOGIC.items()},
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
    for (letter, bits), pair in zip(INTEGER_BITS.items(), ("BW", "WD", "DQ", "QDQ"), strict=True):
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
    return table


def _float_table() -> dict[str, Packed]:
    table: dict[str, Packed] = {
        "CVTSS2SD": partial(_resize_float, 64),
        "CVTSD2SS": partial(_resize_float, 32),
        "MOVDDUP": lambda _, b, __: concat(*[extract(b, 0, 64)] * 2),
        "MOVSLDUP": lambda _, b, __: _shuffle(32, b, b, 0b10100000),
        "MOVSHDUP": lambda _, b, __: _shuffle(32, b, b, 0b11110101),
        "MOVLHPS": partial(_unpack, 64, 0),
        "MOVHLPS": lambda a, b, _: _unpack(64, 64, b, a, 0),
        "INSERTPS": _insert_float,
        "EXTRACTPS": partial(_pick, 32),
    }
    for letter, bits in FLOAT_BITS.items():
        scalars: dict[str, Scalar] = {
            **{x.upper(): partial(_intrinsic, f"f{x}") for x in ("add", "sub", "mul", "div")},
            "SQRT": lambda _, b: _intrinsic("sqrt", b),
            "MIN": partial(_extreme, True),
            "MAX": partial(_extreme, False),
        }
        for names, outcomes in _PREDICATES.items():
            scalars |= {f"CMP{name}": partial(_float_mask, outcomes) for name in names.split()}
        if bits == 32:
            scalars["RCP"] = lambda _, b: _reciprocal(b)
            scalars["RSQRT"] = lambda _, b: _reciprocal(_intrinsic("sqrt", b))
        table |= {f"{name}P{letter}": _lanewise(64, scalar) for name, scalar in _LOGIC.items()}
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
            f"CVTS{letter}2SI": partial(_to_integer, _nearest_integer, bits),
            f"CVTTS{letter}2SI": partial(_to_integer, partial(_cast, "fptosi"), bits),
            f"ADDSUBP{letter}": partial(_add_and_subtract, bits),
        }
    return table


CONVERSIONS: dict[str, Conversion] = {
    "CVTPS2DQ": (_nearest_integer, 32, 32),
    "CVTPD2DQ": (_nearest_integer, 64, 32),
    "CVTTPS2DQ": (partial(_cast, "fptosi"), 32, 32),
    "CVTTPD2DQ": (partial(_cast, "fptosi"), 64, 32),
    "CVTDQ2PS": (partial(_cast, "sitofp"), 32, 32),
    "CVTDQ2PD": (partial(_cast, "sitofp"), 32, 64),
    "CVTPH2PS": (partial(_cast, "fpcast"), 16, 32),
    "CVTPS2PD": (partial(_cast, "fpcast"), 32, 64),
    "CVTPD2PS": (partial(_cast, "fpcast"), 64, 32),
    **{
        f"PMOV{kind}{letter}{wider}": (extend, bits, to)
        for kind, extend in (("SX", sext), ("ZX", zext))
        for letter, bits in INTEGER_BITS.items()
        for wider, to in INTEGER_BITS.items()
    },
}
PACKED = _integer_table() | _float_table() | {x: _converting(y) for x, y in CONVERSIONS.items()}
# These take a mask in XMM0.
BLENDS = {"PBLENDVB": 8, "BLENDVPS": 32, "BLENDVPD": 64}
