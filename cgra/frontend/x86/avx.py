"""AVX, AVX2, FMA and F16C, after Intel's manual. None of SLEIGH's P-code for them is used.

Most are an SSE instruction of `packed.py` with a separate destination, applied to each half of a
register. The others move lanes between the halves, set flags, or reach memory under a mask.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial, reduce

from cgra.frontend.x86.decode import NOT_TRANSLATED, registers
from cgra.frontend.x86.machine import flag
from cgra.frontend.x86.operands import Operands
from cgra.frontend.x86.packed import (
    BLENDS,
    CONVERSIONS,
    FLOAT_BITS,
    INTEGER_BITS,
    PACKED,
    blend_by_signs,
    choose,
    convert,
    is_negative,
    with_lowest,
)
from cgra.frontend.x86.values import (
    FALSE,
    Value,
    binary,
    compare,
    concat,
    const,
    extract,
    invert,
    lanes,
    node,
    resize,
    select,
    sext,
    shift,
    zext,
)

# From the destination's number of bits and the sources, to the result.
Whole = Callable[..., Value]

_LANE_BITS = INTEGER_BITS | {"PS": 32, "PD": 64, "SS": 32, "SD": 64, "F128": 128, "I128": 128}
# The upper half takes the immediate's next bits, after this many.
_IMMEDIATE_BITS = {"BLENDPS": 4, "BLENDPD": 2, "SHUFPD": 2}
_FUSED = re.compile(r"F(N?)M(ADD|SUB|ADDSUB|SUBADD)(132|213|231)([PS])([SD])")
_GATHER = re.compile(r"P?GATHER([DQ])(\w+)")
_MASKED_MOVE = re.compile(r"P?MASKMOV(D|Q|PS|PD)")
_TO_NEAREST = (0, 4)  # of the modes of `vcvtps2ph`; the second is that of the control register


def execute_avx(operands: Operands) -> None:
    machine, instruction = operands.machine, operands.instruction
    name = instruction.mnemonic.removeprefix("V")
    if name in ("ZEROUPPER", "ZEROALL"):
        for number in range(16):
            low = const(0, 128) if name == "ZEROALL" else machine.get(f"XMM{number}")
            machine.set(f"YMM{number}", concat(low, const(0, 128)))
    elif name in _TESTS:
        found = _TESTS[name](*operands.values())
        for letters in ("CF", "PF", "AF", "ZF", "SF", "OF"):
            machine.state[flag(letters)] = machine.note(found.get(letters, FALSE))
    elif match := _GATHER.fullmatch(name):
        _gather(operands, _LANE_BITS[match[1]], _LANE_BITS[match[2]])
    elif match := _MASKED_MOVE.fullmatch(name):
        _masked_move(operands, _LANE_BITS[match[1]])
    else:
        _set_first(operands, machine.note(_result(operands, name)))


def _set_first(operands: Operands, value: Value) -> None:
    """Unlike SSE, these clear the rest of a vector register."""
    first = operands.instruction.operands[0]
    if first.startswith(("XMM", "YMM")):
        operands.machine.set(f"Y{first[1:]}", zext(value, 256))
    else:
        operands.set_first(value)


def _result(operands: Operands, name: str) -> Value:
    instruction = operands.instruction
    first = instruction.operands[0]
    bits = 8 * (registers()[first].size if first in registers() else operands.memory_bytes())
    if match := _FUSED.fullmatch(name):
        return _fused(match, operands.values())
    sources = operands.values(1)
    if name == "CVTPS2PH" and sources[1].data & 7 not in _TO_NEAREST:
        raise instruction.refuse("it rounds in another way than to nearest")
    has_immediate = instruction.operands[-1].lstrip("-").startswith("0x")
    if name.startswith("PERMIL") and has_immediate:
        return _by_halves(f"SHUF{name[-2:]}", bits, [sources[0], *sources], sources[1].data)
    if name in _WHOLE:
        return _WHOLE[name](bits, *sources)
    if name in BLENDS:
        return blend_by_signs(BLENDS[name], *sources)
    if name in CONVERSIONS:
        return convert(CONVERSIONS[name], sources[0], bits)
    if name not in PACKED:
        raise instruction.refuse(NOT_TRANSLATED)
    return _by_halves(name, bits, sources, sources[-1].data if has_immediate else None)


def _by_halves(name: str, bits: int, sources: list[Value], immediate: int | None) -> Value:
    is_shift = name.startswith(("PSLL", "PSRL", "PSRA"))  # whose count serves both halves
    if immediate is not None and not is_shift:
        sources = sources[:-1]
    a, b = sources if len(sources) == 2 else (const(0, bits), sources[0])
    if bits < 256:
        return PACKED[name](a, b, immediate or 0)
    pairs = zip(lanes(a, 128), [b, b] if is_shift else lanes(b, 128), strict=True)
    step = _IMMEDIATE_BITS.get(name, 0)
    return concat(*(PACKED[name](*x, (immediate or 0) >> step * at) for at, x in enumerate(pairs)))


def _fused(form: re.Match[str], operands: Sequence[Value]) -> Value:
    is_negated, kind, order, shape, letter = form.groups()
    bits = FLOAT_BITS[letter]
    results = []
    for at in range(operands[0].bits // bits if shape == "P" else 1):
        a, b, c = (extract(operands[int(digit) - 1], at * bits, bits) for digit in order)
        # In ADDSUB the odd lanes add, and the even ones subtract.
        subtracts = (kind[:3] if at % 2 else kind[-3:]) == "SUB"
        a, c = (node("fneg", bits, x) if y else x for x, y in ((a, is_negated), (c, subtracts)))
        results.append(node("fma", bits, a, b, c))
    return with_lowest(operands[0], concat(*results))


def _gather(operands: Operands, index_bits: int, bits: int) -> None:
    machine, (first, _, last) = operands.machine, operands.instruction.operands
    (indices,) = re.findall(r"[XY]MM\d+", operands.memory)
    found = []
    columns = (lanes(machine.get(x), y) for x, y in ((indices, index_bits), (first, bits)))
    for index, old, mask in zip(*columns, lanes(machine.get(last), bits), strict=False):
        loaded = machine.load_if(is_negative(mask), operands.address(sext(index, 64)), bits // 8)
        found.append(select(is_negative(mask), loaded, old))
    machine.set(f"Y{last[1:]}", const(0, 256))
    _set_first(operands, concat(*found))


def _masked_move(operands: Operands, bits: int) -> None:
    machine, (first, mask, last) = operands.machine, operands.instruction.operands
    guards = [is_negative(lane) for lane in lanes(machine.get(mask), bits)]
    places = [binary("add", operands.address(), at * bits // 8) for at in range(len(guards))]
    if first in registers():
        loaded = (machine.load_if(*pair, bits // 8) for pair in zip(guards, places, strict=True))
        _set_first(operands, concat(*loaded))
        return
    for guard, place, lane in zip(guards, places, lanes(machine.get(last), bits), strict=True):
        machine.store_if(guard, place, lane)


def _compare_floats(bits: int, a: Value, b: Value) -> dict[str, Value]:
    a, b = extract(a, 0, bits), extract(b, 0, bits)
    return {"PF": node("uno", 1, a, b), "ZF": node("fueq", 1, a, b), "CF": node("fult", 1, a, b)}


def _test(is_set: Callable[[Value], Value], bits: int, a: Value, b: Value) -> dict[str, Value]:
    def none_of(mask: Value) -> Value:
        pairs = zip(lanes(mask, bits), lanes(b, bits), strict=True)
        return invert(reduce(partial(binary, "or"), (is_set(binary("and", *x)) for x in pairs)))

    return {"ZF": none_of(a), "CF": none_of(concat(*map(invert, lanes(a, 64))))}


_TESTS: dict[str, Callable[[Value, Value], dict[str, Value]]] = {
    "PTEST": partial(_test, lambda word: invert(compare("eq", word, 0)), 64),
    **{f"TESTP{x}": partial(_test, is_negative, bits) for x, bits in FLOAT_BITS.items()},
    **{
        f"{name}{letter}": partial(_compare_floats, bits)
        for name in ("COMIS", "UCOMIS")
        for letter, bits in FLOAT_BITS.items()
    },
}


def _move_lowest(lane: int, _: int, *sources: Value) -> Value:
    lowest = extract(sources[-1], 0, lane)
    return with_lowest(sources[0], lowest) if len(sources) == 2 else lowest


def _move_high(_: int, *sources: Value) -> Value:
    if len(sources) == 1:
        return extract(sources[0], 64, 64)
    return concat(*(extract(source, 0, 64) for source in sources))


def _broadcast(lane: int, bits: int, source: Value) -> Value:
    return concat(*[extract(source, 0, lane)] * (bits // lane))


def _insert_half(_: int, whole: Value, half: Value, which: Value) -> Value:
    halves = lanes(whole, 128)
    halves[which.data & 1] = extract(half, 0, 128)
    return concat(*halves)


def _permute_halves(_: int, a: Value, b: Value, order: Value) -> Value:
    halves = lanes(a, 128) + lanes(b, 128)
    picks = (order.data, order.data >> 4)
    return concat(*(const(0, 128) if pick & 8 else halves[pick & 3] for pick in picks))


def _permute_words(_: int, source: Value, order: Value) -> Value:
    return concat(*(lanes(source, 64)[order.data >> 2 * at & 3] for at in range(4)))


def _permute(_: int, indices: Value, source: Value) -> Value:
    return concat(*(choose(lanes(source, 32), index) for index in lanes(indices, 32)))


def _permute_in_halves(lane: int, _: int, source: Value, control: Value) -> Value:
    if lane == 64:
        control = concat(*(shift("lshr", word, 1) for word in lanes(control, 64)))
    halves = zip(lanes(source, 128), lanes(control, 128), strict=True)
    return concat(*(choose(lanes(x, lane), index) for x, y in halves for index in lanes(y, lane)))


def _blend_doublewords(bits: int, a: Value, b: Value, chosen: Value) -> Value:
    return _by_halves("BLENDPS", bits, [a, b, chosen], chosen.data)


def _shift_lanes(op: str, lane: int, _: int, a: Value, counts: Value) -> Value:
    return concat(*map(partial(shift, op), lanes(a, lane), lanes(counts, lane)))


def _from_integer(lane: int, _: int, a: Value, integer: Value) -> Value:
    return with_lowest(a, node("sitofp", lane, integer))


def _whole_table() -> dict[str, Whole]:
    moves = "MOVAPS MOVAPD MOVUPS MOVUPD MOVDQA MOVDQU MOVNTPS MOVNTPD MOVNTDQ MOVNTDQA LDDQU"
    table: dict[str, Whole] = dict.fromkeys(moves.split(), lambda bits, x: resize(x, bits))
    table |= {
        "MOVD": partial(_move_lowest, 32),
        "MOVQ": partial(_move_lowest, 64),
        "PERMD": _permute,
        "PERMPS": _permute,
        "PERMQ": _permute_words,
        "PERMPD": _permute_words,
        "PBLENDD": _blend_doublewords,
        "CVTPS2PH": lambda _, x, __: concat(*(node("fpcast", 16, y) for y in lanes(x, 32))),
    }
    for suffix, lane in _LANE_BITS.items():
        prefix = "P" * (suffix in INTEGER_BITS)
        table[f"{prefix}BROADCAST{suffix}"] = partial(_broadcast, lane)
        for name, op in (("PSLLV", "shl"), ("PSRLV", "lshr"), ("PSRAV", "ashr")):
            table[name + suffix] = partial(_shift_lanes, op, lane)
    for letter in "FI":
        table[f"INSERT{letter}128"] = _insert_half
        table[f"EXTRACT{letter}128"] = lambda _, x, which: lanes(x, 128)[which.data & 1]
        table[f"PERM2{letter}128"] = _permute_halves
    for letter, lane in FLOAT_BITS.items():
        table[f"MOVS{letter}"] = partial(_move_lowest, lane)
        table[f"MOVLP{letter}"] = partial(_move_lowest, 64)
        table[f"MOVHP{letter}"] = _move_high
        table[f"CVTSI2S{letter}"] = partial(_from_integer, lane)
        table[f"PERMILP{letter}"] = partial(_permute_in_halves, lane)
    return table


_WHOLE = _whole_table()
