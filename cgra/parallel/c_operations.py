"""The operations of a nest as C expressions, with none of C's undefined cases."""

from typing import NamedTuple

from cgra.csource.spelling import float_literal
from cgra.nest.build import COMPARISONS
from cgra.nest.defined import defined_name
from cgra.nest.value import I1, Type, Value

# C's levels of precedence, from the loosest.
(CHOICE, EITHER, BOTH, OR, XOR, AND, EQUAL, ORDER, SHIFT, SUM, PRODUCT, UNARY, ATOM) = range(13)
_SIGNS = {
    "add": ("+", SUM), "sub": ("-", SUM), "mul": ("*", PRODUCT),
    "fadd": ("+", SUM), "fsub": ("-", SUM), "fmul": ("*", PRODUCT), "fdiv": ("/", PRODUCT),
    "sdiv": ("/", PRODUCT), "udiv": ("/", PRODUCT), "srem": ("%", PRODUCT), "urem": ("%", PRODUCT),
    "and": ("&", AND), "or": ("|", OR), "xor": ("^", XOR),
    "shl": ("<<", SHIFT), "lshr": (">>", SHIFT), "ashr": (">>", SHIFT),
    "eq": ("==", EQUAL), "ne": ("!=", EQUAL), "feq": ("==", EQUAL), "fne": ("!=", EQUAL),
    "slt": ("<", ORDER), "ult": ("<", ORDER), "flt": ("<", ORDER),
    "sle": ("<=", ORDER), "ule": ("<=", ORDER), "fle": ("<=", ORDER),
}  # fmt: skip
LIBDEVICE = "__nv_"  # starts the names of its functions
_LOGIC = {"and": ("&&", BOTH), "or": ("||", EITHER)}
_LIBRARY = {
    "fabs": "fabs", "fsqrt": "sqrt", "fmin": "fmin", "fmax": "fmax",
    "ffloor": "floor", "fceil": "ceil", "ftrunc": "trunc", "frint": "rint",
}  # fmt: skip
# The bodies of helpers with operands a and b, of N bits. U is their unsigned type.
_HELPERS = {
    **dict.fromkeys(("smin", "umin"), "a < b ? a : b"),
    **dict.fromkeys(("smax", "umax"), "a > b ? a : b"),
    "abs": "a < 0 ? -({U})a : ({U})a",
    "sdiv": "b == 0 || b == -1 ? -({U})a : ({U})(a / b)",
    "srem": "b == 0 || b == -1 ? 0 : a % b",
    "udiv": "b ? a / b : a",
    "urem": "b ? a % b : 0",
    "rotl": "(uint64_t)a << b % {N} | a >> ({N} - b % {N}) % {N}",
    "rotr": "a >> b % {N} | (uint64_t)a << ({N} - b % {N}) % {N}",
    "ctlz": "a ? __builtin_clzll(a) - (64 - {N}) : {N}",
    "cttz": "a ? __builtin_ctzll(a) : {N}",
    "ctpop": "__builtin_popcountll(a)",
    "bswap": "__builtin_bswap64(a) >> (64 - {N})",
}
_SIGNED = frozenset(
    {"sdiv", "srem", "ashr", "smin", "smax", "abs", "slt", "sle", "sext", "sitofp", "fptosi"}
)


class Expression(NamedTuple):
    """C code whose value is one of `c_type(type, is_signed)`, after C's promotions."""

    text: str
    level: int
    type: Type
    is_signed: bool = False
    constant: Value | None = None  # a literal has the narrowest type that holds it
    cast_from: "Expression | None" = None

    def at(self, level: int) -> str:
        return self.text if self.level >= level else f"({self.text})"


def c_type(type_: Type, is_signed: bool = True) -> str:
    if type_.is_float:
        return type_.llvm
    return "bool" if type_ == I1 else f"{'' if is_signed else 'u'}int{type_.bits}_t"


def literal(value: Value, is_signed: bool = True) -> Expression:
    if value.type.is_float:
        text = float_literal(value.bits, value.type.bits)
    elif value.type == I1:
        text = "true" if value.bits else "false"
    elif not is_signed:
        text = str(value.bits) if value.bits < 1 << 31 else f"{value.bits:#x}u"
    else:
        is_least = value.bits == 1 << value.type.bits - 1  # C would negate a wider number
        text = f"INT{value.type.bits}_MIN" if is_least else str(value.signed)
    return Expression(text, UNARY if text[0] in "-(" else ATOM, value.type, is_signed, value)


def converted(operand: Expression, type_: Type, is_signed: bool) -> Expression:
    text = f"({c_type(type_, is_signed)}){operand.at(UNARY)}"
    return Expression(text, UNARY, type_, is_signed, cast_from=operand)


def viewed(operand: Expression, is_signed: bool) -> Expression:
    """The same bits as a signed or an unsigned number."""
    if operand.type.is_float:
        return operand
    if operand.type == I1:
        return Expression(f"-{operand.at(ATOM)}", UNARY, I1, True) if is_signed else operand
    if operand.constant:
        return literal(operand.constant, is_signed)
    if operand.is_signed == is_signed:
        return operand
    source = operand.cast_from if operand.cast_from else operand
    return converted(operand if source.type.is_float else source, operand.type, is_signed)


def unwidened(operand: Expression) -> Expression:
    """For beside a signed operand of its own width, to which C widens a narrower one by itself."""
    source = operand.cast_from
    is_wider = source and source.is_signed and 1 < source.type.bits < operand.type.bits
    return source if source and is_wider and not source.type.is_float else operand


def needs_library(operation: str) -> bool:
    """Whether a GPU has no instruction for it."""
    return defined_name(operation) not in (None, "fma")


class Operations:
    def __init__(self, uses_libdevice: bool = False) -> None:
        self.uses_libdevice = uses_libdevice  # NVIDIA's math library
        self.helpers: dict[str, str] = {}  # the definitions that the code so far needs

    def apply(self, value: Value, args: list[Expression], is_size: bool) -> Expression:
        """A sum or product that `is_size` does not overflow, so it is written as a signed one."""
        name, type_, is_signed = value.op, value.type, value.op in _SIGNED
        if function := defined_name(name) or _LIBRARY.get(name):
            return self._mathematics(function + "f" * (type_.bits == 32), args, name)
        if name == "readable":
            return _called("cgra_readable", [viewed(arg, True) for arg in args], type_)
        if name == "select":
            return _choice(*args)
        if name == "fneg":
            return Expression(f"-{args[0].at(ATOM)}", UNARY, type_)
        if name == "bitcast":
            return self._reinterpreted(args[0], type_)
        if name == "trunc" and type_ == I1:
            return Expression(f"{args[0].at(UNARY)} & 1", AND, I1)
        if name in ("trunc", "sext", "zext"):
            source = args[0] if name == "trunc" else viewed(args[0], is_signed)
            return converted(source, type_, is_signed or is_size)
        if name in _HELPERS and not _is_plain_division(value):
            return self._helper(name, [viewed(arg, is_signed) for arg in args], is_signed)
        if len(args) == 1:
            return converted(viewed(args[0], is_signed), type_, is_signed)
        if type_ == I1 and name in ("and", "or", "xor", "add", "sub", "mul"):
            return _logic(name, *args)
        if name in ("add", "sub", "mul", "shl") and not (is_size and name != "shl"):
            return _wrapping(name, *args)
        if name in ("and", "or", "xor", "eq", "ne"):
            is_signed = (
                all(arg.is_signed for arg in args if not arg.constant) and args[0].type != I1
            )
        is_signed |= is_size and name in ("add", "sub", "mul")
        left, right = (viewed(arg, is_signed) for arg in args)
        if name in ("lshr", "ashr"):
            left, right = _exact(left), _distance(args[1])
        elif is_signed and name in COMPARISONS:
            left, right = unwidened(left), unwidened(right)
        elif is_signed and not (left.constant or right.constant):
            right = unwidened(right)
        return _infix(name, left, right, type_, is_signed and type_ != I1)

    def _mathematics(self, function: str, args: list[Expression], operation: str) -> Expression:
        type_ = args[0].type
        if not (self.uses_libdevice and needs_library(operation)):
            return _called(f"__builtin_{function}", args, type_)
        parameters = ", ".join([type_.llvm] * len(args))
        self.helpers[function] = f"{type_.llvm} {LIBDEVICE}{function}({parameters});"
        return _called(LIBDEVICE + function, args, type_)

    def _helper(self, name: str, args: list[Expression], is_signed: bool) -> Expression:
        type_ = args[0].type
        own = Type(max(type_.bits, 8))
        function, kind = f"cgra_{name}{own.bits}", c_type(own, is_signed)
        body = _HELPERS[name].format(N=own.bits, U=c_type(own, False))
        parameters = ", ".join(f"{kind} {letter}" for letter in "ab"[: len(args)])
        definition = f"static inline {kind} {function}({parameters}) {{ return {body}; }}"
        self.helpers[function] = definition
        result = _called(function, args, own)._replace(is_signed=is_signed)
        return converted(result, I1, False) if type_ == I1 else result

    def _reinterpreted(self, operand: Expression, type_: Type) -> Expression:
        source, target = c_type(operand.type, False), c_type(type_, False)
        function = f"cgra_as_{target.removesuffix('_t')}"
        self.helpers[function] = (
            f"static inline {target} {function}({source} a) "
            f"{{ {target} b; __builtin_memcpy(&b, &a, sizeof b); return b; }}"
        )
        return _called(function, [viewed(operand, False)], type_)


def _is_plain_division(value: Value) -> bool:
    return value.op in _SIGNS and value.args[1].is_const and value.args[1].signed > 0


def _called(function: str, args: list[Expression], type_: Type) -> Expression:
    return Expression(f"{function}({', '.join(arg.text for arg in args)})", ATOM, type_)


def _exact(operand: Expression) -> Expression:
    return converted(operand, operand.type, operand.is_signed) if operand.constant else operand


def _distance(operand: Expression) -> Expression:
    bits = operand.type.bits
    if operand.constant:
        return Expression(str(operand.constant.bits % bits), ATOM, operand.type)
    return Expression(f"{operand.at(UNARY)} & {bits - 1}", AND, operand.type)


def _infix(name: str, a: Expression, b: Expression, type_: Type, is_signed: bool) -> Expression:
    sign, level = _SIGNS[name]
    if name == "add" and b.constant and b.text[0] == "-":
        sign, b = "-", b._replace(text=b.text[1:])
    if level == ORDER and a.constant:
        sign, a, b = sign.replace("<", ">"), b, a
    # Compilers warn of mixed operators that readers get wrong.
    least = {SUM: SUM, PRODUCT: PRODUCT, EQUAL: SHIFT, ORDER: SHIFT}.get(level, PRODUCT)
    text = f"{a.at(least)} {sign} {b.at(max(least, level + 1))}"
    return Expression(text, level, type_, is_signed)


def _wrapping(name: str, a: Expression, b: Expression) -> Expression:
    """In an unsigned type that is as wide as an int, or wider."""
    type_, wide = a.type, Type(max(a.type.bits, 32))
    if name == "shl":
        b = _distance(b)
    elif b.constant:
        b = literal(b.constant, name == "add" and -(1 << 31) < b.constant.signed < 0)
    a = viewed(a, False) if a.constant else a
    has_width = not (a.constant or a.is_signed) or (
        name != "shl" and not (b.constant or b.is_signed)
    )
    a = a if has_width and type_ == wide else converted(a, wide, False)
    result = _infix(name, a, b, wide, False)
    return result if type_ == wide else converted(result, type_, False)


def _logic(name: str, a: Expression, b: Expression) -> Expression:
    if name in ("and", "or", "mul"):
        sign, level = _LOGIC.get(name, _LOGIC["and"])
        left, right = (x.text if x.level == level else x.at(EQUAL) for x in (a, b))
        return Expression(f"{left} {sign} {right}", level, I1)
    if b.constant and b.constant.bits:
        return Expression(f"!{a.at(UNARY)}", UNARY, I1)
    return Expression(f"{a.at(ATOM)} != {b.at(ATOM)}", EQUAL, I1)


def _choice(condition: Expression, a: Expression, b: Expression) -> Expression:
    is_signed = all(arm.is_signed for arm in (a, b) if not arm.constant) and a.type != I1
    a, b = viewed(a, is_signed), viewed(b, is_signed)
    text = f"{condition.at(EITHER)} ? {a.at(EITHER)} : {b.text}"
    result = Expression(text, CHOICE, a.type, is_signed)
    is_narrow = a.constant and b.constant and not a.type.is_float and a.type != I1
    return converted(result, a.type, is_signed) if is_narrow else result
