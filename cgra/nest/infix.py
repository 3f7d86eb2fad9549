"""A condition as C would write it, for messages.

Casts are left out, but for the lower half of a word, `(int)x`: two members of a structure may
have been packed into it.
"""

from cgra.nest.poly import Poly
from cgra.nest.value import I1, I32, I64, TRUE, Value, in_order

_LONGEST = 140  # characters, while names are still the IR's
_DEEPEST = 10
_CASTS = ("sext", "zext", "trunc", "sitofp", "uitofp", "fpext", "fptrunc")
# From the loosest to the tightest.
_LOGIC, _COMPARISON, _SUM, _PRODUCT, _ATOM = range(5)
_SIGNS = {
    "or": ("|", _LOGIC), "xor": ("^", _LOGIC), "and": ("&", _LOGIC),
    "eq": ("==", _COMPARISON), "ne": ("!=", _COMPARISON),
    "slt": ("<", _COMPARISON), "ult": ("<", _COMPARISON),
    "sle": ("<=", _COMPARISON), "ule": ("<=", _COMPARISON),
    "add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT),
    "sdiv": ("/", _PRODUCT), "udiv": ("/", _PRODUCT),
    "srem": ("%", _PRODUCT), "urem": ("%", _PRODUCT),
}  # fmt: skip
_SHIFTS = {"shl": "<<", "lshr": ">>", "ashr": ">>"}
_MIRRORED = {"<": ">", "<=": ">="}
_CALLS = {"smin": "min", "umin": "min", "smax": "max", "umax": "max"}


def condition_text(condition: Value) -> str:
    """The condition in backticks, or only by its variables if it is long."""
    _, depth, _ = condition.key
    if depth <= _DEEPEST and len(text := _text(condition, _LOGIC)) <= _LONGEST:
        return f"`{text}`"
    return "a test of " + " and ".join(symbol.name for symbol in in_order(condition.symbols))


def _text(value: Value, around: int) -> str:
    if not value.args:
        return value.text(0)
    first, last = value.args[0], value.args[-1]
    if _is_lower_half(value):
        return f"(int){first.name}"
    if value.op in _CASTS:
        return _text(first, around)
    if value.op == "xor" and last is TRUE:
        return f"!{_text(first, _ATOM)}"
    if value.op in _SHIFTS:
        return f"({_text(first, _ATOM)} {_SHIFTS[value.op]} {_text(last, _ATOM)})"
    if value.op not in _SIGNS:
        arguments = ", ".join(_text(argument, _LOGIC) for argument in value.args)
        return f"{_CALLS.get(value.op, value.op)}({arguments})"
    sign, level = _SIGNS[value.op]
    if value.op in ("slt", "sle") and first.type == I64:
        text = _balanced(Poly.of(last) - first, sign)
    elif value.op in ("add", "sub", "mul") and value.type == I64:
        text = _sum(Poly.of(value))
        level = _SUM
    elif value.op == "add" and last.is_const and last.signed < 0:
        text = f"{_text(first, level)} - {-last.signed}"
    else:
        if sign in _MIRRORED and first.is_const:
            first, sign, last = last, _MIRRORED[sign], first
        sign *= 1 + (value.op in ("or", "and") and value.type == I1)
        text = f"{_text(first, max(level, _COMPARISON))} {sign} {_text(last, level + 1)}"
    return f"({text})" if level < around else text


def _is_lower_half(value: Value) -> bool:
    word, last = value.args[0], value.args[-1]
    is_masked = value.op == "and" and last.is_const and last.bits in ((1 << 31) - 1, (1 << 32) - 1)
    is_cut = value.op == "trunc" and value.type == I32
    return word.op == "symbol" and word.type == I64 and (is_masked or is_cut)


def _balanced(margin: Poly, sign: str) -> str:
    """`0 sign margin`, with each term on the side where it is positive."""
    moving = margin - margin.offset
    rising = Poly((term, factor) for term, factor in moving.terms.items() if factor > 0)
    if falling := (rising - moving).terms:
        return f"{_sum(Poly(falling.items()))} {sign} {_sum(rising + margin.offset)}"
    return f"{_sum(rising)} {_MIRRORED[sign]} {-margin.offset}"


def _sum(poly: Poly) -> str:
    text = ""
    for term, factor in sorted(poly.terms.items(), key=lambda x: (not x[0], x[1] < 0)):
        number = [str(abs(factor))] if abs(factor) != 1 or not term else []
        product = " * ".join([*number, *(_atom(atom) for atom in term)])
        text += f" {'-' if factor < 0 else '+'} {product}" if text else "-" * (factor < 0) + product
    return text or "0"


def _atom(atom: Value) -> str:
    """A product of long sums is an atom too, and must not be expanded again."""
    if atom.op in ("add", "sub", "mul"):
        left, right = (_text(operand, _ATOM) for operand in atom.args)
        return f"({left} {_SIGNS[atom.op][0]} {right})"
    return _text(atom, _ATOM)
