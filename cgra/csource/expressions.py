"""C expressions, with the parentheses that the grammar or a compiler's warnings ask for."""

from dataclasses import dataclass, replace

from cgra.csource import types
from cgra.csource.spelling import float_literal, integer_literal
from cgra.csource.types import ADDRESS, BOOL, VOID, CType

PRIMARY, UNARY, CONDITIONAL = 16, 15, 3
_LEVELS = {
    **dict.fromkeys("*/%", 13),
    **dict.fromkeys("+-", 12),
    **dict.fromkeys(("<<", ">>"), 11),
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 10),
    **{"&": 8, "^": 7, "|": 6, "&&": 5, "||": 4},
}
_BITWISE = ("&", "^", "|", "<<", ">>")
OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
MIRRORED = {"==": "==", "!=": "!=", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
Interval = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Expr:
    text: str
    type: CType
    level: int = PRIMARY
    op: str = ""
    parts: tuple["Expr", ...] = ()
    interval: Interval | None = None  # of an integer, where more is known than its type says

    @property
    def low(self) -> int:
        return self.interval[0] if self.interval else self.type.low

    @property
    def high(self) -> int:
        return self.interval[1] if self.interval else self.type.high

    @property
    def constant(self) -> int | None:
        return self.low if self.op == "literal" else None

    def at(self, level: int) -> str:
        """As an operand that must bind this tightly."""
        return self.text if self.level >= level else f"({self.text})"

    def fits(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    def within(self, low: int, high: int) -> "Expr":
        """With these bounds, unless its type cannot hold them and so has wrapped the value."""
        is_held = self.type.low <= low <= high <= self.type.high
        return replace(self, interval=(low, high) if is_held else None)


NULL = Expr("NULL", ADDRESS)


def literal(value: int, type_: CType | None = None, as_hex: bool = False) -> Expr:
    """In this type, or else in the first that C would give it."""
    if type_ is None:
        kinds = [(bits, signed) for bits in (32, 64, 128) for signed in (True, False)]
        choices = (types.integer(*kind) for kind in kinds if as_hex or kind != (32, False))
        type_ = next(choice for choice in choices if choice.low <= value <= choice.high)
    value = (value - type_.low) % (1 << type_.bits) + type_.low
    if type_ == BOOL:
        return Expr("true" if value else "false", BOOL, op="literal", interval=(value, value))
    text = integer_literal(value, type_.bits, type_.signed, as_hex or abs(value) >> 40 > 0)
    level = UNARY if text[0] in "-(" else PRIMARY
    return Expr(text, types.promoted(type_), level, "literal", interval=(value, value))


def as_character(value: Expr, compared: Expr) -> Expr:
    """A constant that a `char` is tested for."""
    letter = chr(value.low) if value.constant is not None and 32 <= value.low < 127 else "'"
    is_plain = compared.type == types.CHAR and letter not in "'\"\\"
    return replace(value, text=f"'{letter}'") if is_plain else value


def real(pattern: int, type_: CType) -> Expr:
    text = float_literal(pattern, type_.bits)
    return Expr(text, type_, UNARY if text[0] == "-" else PRIMARY, "real")


def call(function: str, type_: CType, *arguments: Expr) -> Expr:
    return Expr(f"{function}({', '.join(argument.text for argument in arguments)})", type_)


def unary(op: str, operand: Expr, type_: CType) -> Expr:
    text = operand.at(PRIMARY if operand.text[0] == op == "-" else UNARY)
    return Expr(op + text, type_, UNARY, f"unary {op}", (operand,))


def binary(op: str, left: Expr, right: Expr, type_: CType) -> Expr:
    level = _LEVELS[op]

    def side(operand: Expr, least: int) -> str:
        is_mixed = op in _BITWISE and operand.op != op
        is_doubtful = op in OPPOSITE and operand.op in (*OPPOSITE, "unary !")
        if is_doubtful or (op, operand.op) == ("||", "&&"):
            return f"({operand.text})"
        if operand.op == "unary !" and op in _BITWISE:
            return f"({operand.text})"
        return operand.at(UNARY if is_mixed else least)

    is_associative = right.op == op and op in ("&&", "||")
    text = f"{side(left, level)} {op} {side(right, level + (not is_associative))}"
    return Expr(text, type_, level, op, (left, right))


def conditional(condition: Expr, chosen: Expr, other: Expr, type_: CType) -> Expr:
    test = condition.at(UNARY if condition.op in (*_BITWISE, "+", "-") else CONDITIONAL + 1)
    text = f"{test} ? {chosen.at(CONDITIONAL + 1)} : {other.at(CONDITIONAL)}"
    return Expr(text, type_, CONDITIONAL, "?", (condition, chosen, other))


def negation(condition: Expr) -> Expr:
    op, parts = condition.op, condition.parts
    if condition.constant is not None:
        return literal(1 - condition.constant, BOOL)
    if op == "unary !":
        return parts[0]
    if op in ("==", "!=") or (op in OPPOSITE and parts[0].type.kind != "float"):
        return binary(OPPOSITE[op], parts[0], parts[1], BOOL)
    if op in ("&&", "||"):
        left, right = map(negation, parts)
        if not (left.op == right.op == "unary !"):
            return binary("||" if op == "&&" else "&&", left, right, BOOL)
    return unary("!", condition, BOOL)


def cast(value: Expr, type_: CType) -> Expr:
    if value.type == type_:
        return value
    if value.constant is not None and type_.kind == "int":
        return literal(value.constant, type_, value.text.startswith("0x"))
    inner = _uncast(value, type_)
    result = Expr(f"({type_.name}){inner.at(UNARY)}", type_, UNARY, "cast", (inner,))
    if inner.type == type_:
        result = inner
    both_integers = type_.kind == value.type.kind == "int"
    return result.within(value.low, value.high) if both_integers else result


def _uncast(value: Expr, type_: CType) -> Expr:
    """Without the casts that a conversion to a type makes needless."""
    while value.op == "cast" and value.parts[0].type.kind == value.type.kind == type_.kind:
        if type_.kind == "float" or value.type.bits < type_.bits:
            break
        value = value.parts[0]
    return value


def assigned(value: Expr, type_: CType) -> Expr:
    """As it is written where C converts to a type by itself."""
    if type_.kind == "int":
        if value.constant is None:
            is_narrowed = not value.fits(type_.low, type_.high)
            if is_narrowed and (
                value.op == "?" or (value.op == "|" and value.parts[1].op == "literal")
            ):
                return cast(
                    value, type_
                )  # compilers warn of a constant that the conversion changes
            return value if type_ == BOOL else _uncast(value, type_)
        wrapped = literal(value.constant, type_)
        return wrapped if type_ == BOOL or wrapped.low >> 31 > 0 else literal(wrapped.low)
    if type_.kind != "pointer":
        is_widened = value.op == "cast" and value.parts[0].type.kind == "float" == type_.kind
        return (
            value.parts[0] if is_widened and 16 < value.parts[0].type.bits < type_.bits else value
        )
    value = _uncast(value, type_)
    is_compatible = value.type.target in (VOID, type_.target) or type_.target == VOID
    return value if is_compatible and value.type.is_const <= type_.is_const else cast(value, type_)


def assignment(target: Expr, value: Expr) -> str:
    """Without its semicolon."""
    value = assigned(value, target.type)
    if value.op in ("+", "-", "*", "/", "%", *_BITWISE) and target.type != BOOL:
        left, right = value.parts
        if right.text == target.text and value.op in "+*&|^":
            left, right = right, left
        if left.text == target.text:
            if right.text == "1" and value.op in "+-":
                return target.at(PRIMARY) + value.op * 2
            return f"{target.text} {value.op}= {right.text}"
    return f"{target.text} = {value.text}"
