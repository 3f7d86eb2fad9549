"""A condition as C would write it, for messages. Casts are left out."""

from cgra.nest.value import TRUE, Value, in_order

_LONGEST = 120  # characters, while names are still the IR's
_DEEPEST = 8
_CASTS = ("sext", "zext", "trunc", "sitofp", "uitofp", "fpext", "fptrunc")
# From the loosest to the tightest.
_LEVELS = (
    {"or": "|", "xor": "^", "and": "&"},
    {"eq": "==", "ne": "!=", "slt": "<", "ult": "<", "sle": "<=", "ule": "<="},
    {"add": "+", "sub": "-"},
    {"mul": "*", "sdiv": "/", "udiv": "/", "srem": "%", "urem": "%"},
)
_SHIFTS = {"shl": "<<", "lshr": ">>", "ashr": ">>"}
_MIRRORED = {"<": ">", "<=": ">="}
_CALLS = {"smin": "min", "umin": "min", "smax": "max", "umax": "max"}


def condition_text(condition: Value) -> str:
    """In backticks, or only by its variables if it is long."""
    if condition.key[1] <= _DEEPEST and len(text := _text(condition, 0)) <= _LONGEST:
        return f"`{text}`"
    return "a test of " + " and ".join(symbol.name for symbol in in_order(condition.symbols))


def _text(value: Value, around: int) -> str:
    if not value.args:
        return value.text(0)
    first, last = value.args[0], value.args[-1]
    if value.op in _CASTS:
        return _text(first, around)
    if value.op == "xor" and last is TRUE:
        return f"!{_text(first, len(_LEVELS))}"
    if value.op in _SHIFTS:
        if value.op != "shl" and first.op == "shl" and first.args[1] is last:
            return _text(first.args[0], around)  # an extension
        return f"({_text(first, len(_LEVELS))} {_SHIFTS[value.op]} {_text(last, len(_LEVELS))})"
    for level, signs in enumerate(_LEVELS):
        if sign := signs.get(value.op):
            if value.op in ("or", "and") and value.type == TRUE.type:
                sign *= 2
            elif sign in _MIRRORED and first.is_const:
                first, sign, last = last, _MIRRORED[sign], first
            elif sign == "+" and last.is_const and last.signed < 0:
                text = f"{_text(first, level)} - {-last.signed}"
                return f"({text})" if level < around else text
            text = f"{_text(first, max(level, 1))} {sign} {_text(last, level + 1)}"
            return f"({text})" if level < around else text
    arguments = ", ".join(_text(argument, 0) for argument in value.args)
    return f"{_CALLS.get(value.op, value.op)}({arguments})"
