"""LLVM's intrinsics as calls: of the C library, the compiler's built-ins or small helpers."""

from collections.abc import Sequence

from cgra.csource import calls, integers, types
from cgra.csource.expressions import Expr, assigned, call, cast
from cgra.csource.spelling import integer_literal
from cgra.csource.types import ADDRESS, BOOL, INT, LONG, ULONG, VOID, CType, pointer
from cgra.csource.unit import Signature, Unit
from cgra.llvm.module import Instruction
from cgra.llvm.types import IrType
from cgra.nest.tree import Unsupported

LAST_PARAMETER = "\x03"  # stands for it until the function is printed
_READ = pointer(VOID, is_const=True)
_SUFFIXES = {32: "f", 64: "", 80: "l", 128: "f128"}
_MATHEMATICS = {
    name: name
    for names in (
        "sqrt sin cos tan asin acos atan atan2 sinh cosh tanh pow exp exp2 exp10 log log2 log10",
        "fabs copysign floor ceil trunc rint nearbyint round roundeven fma ldexp powi",
        "lround llround lrint llrint",
    )
    for name in names.split()
} | {"minnum": "fmin", "maxnum": "fmax", "minimumnum": "fmin", "maximumnum": "fmax"}

# By intrinsic: whether its operands are signed, and a helper's statements. Its parameters are a, b
# and c, in the narrowest type T that holds N bits. U is unsigned and at least an int. LOW and HIGH
# are the limits of N bits.
_INTEGER_HELPERS = {
    "smin": (True, "return a < b ? a : b;"),
    "smax": (True, "return a > b ? a : b;"),
    "umin": (False, "return a < b ? a : b;"),
    "umax": (False, "return a > b ? a : b;"),
    "abs": (True, "return a < 0 ? -({U})a : ({U})a;"),
    "scmp": (True, "return (a > b) - (a < b);"),
    "ucmp": (False, "return (a > b) - (a < b);"),
    "rotl": (False, "b %= {N};", "return ({U})a << b | a >> ({N} - b) % {N};"),
    "rotr": (False, "b %= {N};", "return a >> b | ({U})a << ({N} - b) % {N};"),
    "fshl": (False, "c %= {N};", "return c ? ({U})a << c | b >> ({N} - c) : a;"),
    "fshr": (False, "c %= {N};", "return c ? ({U})a << ({N} - c) | b >> c : b;"),
    "uadd.sat": (False, "return a > {HIGH} - b ? {HIGH} : a + b;"),
    "usub.sat": (False, "return a > b ? a - b : 0;"),
    "sadd.sat": (
        True,
        "if (b < 0) return a < {LOW} - b ? {LOW} : a + b;",
        "return a > {HIGH} - b ? {HIGH} : a + b;",
    ),
    "ssub.sat": (
        True,
        "if (b < 0) return a > {HIGH} + b ? {HIGH} : a - b;",
        "return a < {LOW} + b ? {LOW} : a - b;",
    ),
    "ushl.sat": (False, "b = ({U})b % {N};", "return a > {HIGH} >> b ? {HIGH} : ({U})a << b;"),
    "sshl.sat": (
        True,
        "b = ({U})b % {N};",
        "return a > {HIGH} >> b ? {HIGH} : a < {LOW} >> b ? {LOW} : ({T})(({U})a << b);",
    ),
    "bitreverse": (
        False,
        "{U} r = 0;",
        "for (int i = 0; i < {N}; i++) r = r << 1 | (a >> i & 1);",
        "return r;",
    ),
    "bswap": (
        False,
        "{U} r = 0;",
        "for (int i = 0; i < {N}; i += 8) r = r << 8 | (a >> i & 0xff);",
        "return r;",
    ),
    "ctpop": (False, "return __builtin_popcountll(a);"),
    "ctlz": (False, "return a ? __builtin_clzll(a) - (64 - {N}) : {N};"),
    "cttz": (False, "return a ? __builtin_ctzll(a) : {N};"),
    "ctpop.long": (False, "return __builtin_popcountll(a) + __builtin_popcountll(a >> 64);"),
    "ctlz.long": (
        False,
        "if (a >> 64) return __builtin_clzll(a >> 64) - (128 - {N});",
        "return a ? __builtin_clzll(a) + ({N} - 64) : {N};",
    ),
    "cttz.long": (
        False,
        "if ((uint64_t)a) return __builtin_ctzll(a);",
        "return a ? __builtin_ctzll(a >> 64) + 64 : {N};",
    ),
}
_COUNTS = ("ctpop", "ctlz", "cttz")
# T is the type of a and b, and F the suffix of its library functions.
_FLOAT_HELPERS = {
    "minimum": (
        "if (a != a || b != b) return a + b;",
        "return a < b || (a == b && __builtin_signbit(a)) ? a : b;",
    ),
    "maximum": (
        "if (a != a || b != b) return a + b;",
        "return a > b || (a == b && __builtin_signbit(b)) ? a : b;",
    ),
    "canonicalize": ("return a != a ? a + a : a;",),
    "frexp.0": ("int exponent;", "return __builtin_frexp{F}(a, &exponent);"),
    "frexp.1": ("int exponent;", "__builtin_frexp{F}(a, &exponent);", "return exponent;"),
    "modf.0": ("{T} whole;", "return __builtin_modf{F}(a, &whole);"),
    "modf.1": ("return __builtin_trunc{F}(a);",),
    "is.fpclass": (
        "unsigned __int128 bits = 0;",
        "__builtin_memcpy(&bits, &a, {N} / 8);",
        "if (a != a) return b >> (bits >> {QUIET} & 1) & 1;",
        "int size = __builtin_fpclassify(0, 3, 2, 1, 0, a);",
        "return b >> (bits >> ({N} - 1) ? 5 - size : 6 + size) & 1;",
    ),
}
_QUIET_BITS = {16: 9, 32: 22, 64: 51, 80: 62, 128: 111}
_STACK = """\
#ifdef __clang__
{result}${parameters} __asm__("llvm.stack{verb}.p0");
#else
#define $(...) __builtin_stack_{verb}(__VA_ARGS__)
#endif"""


def intrinsic(unit: Unit, instruction: Instruction, values: list[Expr], is_trusted: bool) -> Expr:
    name, type_ = instruction.callee, instruction.type
    if name in _MATHEMATICS:
        result = types.scalar(type_)
        if name in ("ldexp", "powi"):
            values[1] = assigned(
                integers.view(values[1], instruction.operands[1].type.bits, True), INT
            )
        return mathematics(unit, _MATHEMATICS[name], result, values)
    if name in _FLOAT_HELPERS:
        return _float_helper(unit, name, types.scalar(type_), values)
    if name in ("fptosi.sat", "fptoui.sat"):
        return _saturated(unit, values[0], type_.bits, name == "fptosi.sat")
    if name.endswith(".with.overflow"):
        return _overflows(unit, name, values, instruction.operands[0].type.bits)
    if name in _INTEGER_HELPERS:
        return _integer_helper(unit, instruction, values, is_trusted)
    if name.startswith(("memcpy", "memmove", "memset")) and "element" not in name:
        return _block(unit, instruction, values)
    return _other(unit, instruction, values)


def mathematics(unit: Unit, name: str, result: CType, values: Sequence[Expr]) -> Expr:
    if values[0].type.bits == 16:
        wide = [cast(x, types.FLOAT) if x.type.kind == "float" else x for x in values]
        return cast(
            mathematics(unit, name, types.FLOAT if result.bits == 16 else result, wide), result
        )
    parameters = tuple(x.type if x.type.kind == "float" else INT for x in values)
    if result.kind == "int":
        name, result = name.replace("ll", "l"), LONG
    signature = Signature(result, parameters, False)
    return unit.library(name + _SUFFIXES[values[0].type.bits], signature, *values)


def _tag(type_: CType, bits: int = 0) -> str:
    letter = "f" if type_.kind == "float" else "i" if type_.signed else "u"
    return f"{letter}{bits or type_.bits}"


def _helper_call(
    unit: Unit,
    stem: str,
    result: CType,
    values: Sequence[Expr],
    kinds: Sequence[CType],
    *lines: str,
) -> Expr:
    name = unit.inline(stem, result, dict(zip("abc", kinds, strict=False)), *lines)
    return call(name, result, *map(assigned, values, kinds))


def _limits(bits: int, type_: CType) -> dict[str, str]:
    if bits in (8, 16, 32, 64):
        prefix = f"{'U' * (not type_.signed)}INT{bits}"
        return {"LOW": f"{prefix}_MIN" if type_.signed else "0", "HIGH": f"{prefix}_MAX"}
    ends = (
        integer_literal(x, type_.bits, type_.signed) for x in integers.limits(bits, type_.signed)
    )
    return dict(zip(("LOW", "HIGH"), (f"({end})" for end in ends), strict=True))


def _integer_helper(
    unit: Unit, instruction: Instruction, values: list[Expr], is_trusted: bool
) -> Expr:
    name, operands = instruction.callee, instruction.operands
    bits = operands[0].type.bits
    if name in ("fshl", "fshr") and operands[0] == operands[1]:
        name, values = f"rot{name[-1]}", values[1:]
    elif name in ("abs", *_COUNTS):
        values = values[:1]
    signed, *lines = _INTEGER_HELPERS[f"{name}.long" if name in _COUNTS and bits > 64 else name]
    type_, wide = types.integer(bits, bool(signed)), types.integer(max(bits, 32), False)
    values = [integers.view(value, bits, type_.signed) for value in values]
    if name == "bswap" and bits in (16, 32, 64):
        return call(f"__builtin_bswap{bits}", type_, assigned(values[0], type_))
    fields = {"T": type_.name, "U": wide.name, "N": bits, **_limits(bits, type_)}
    result = INT if name in (*_COUNTS, "scmp", "ucmp") else type_
    result = types.integer(bits, False) if name == "abs" else result
    stem = name[1:] if name[1:] in ("min", "max", "cmp") or name.endswith(".sat") else name
    statements = (str(line).format(**fields) for line in lines)
    kinds = [type_] * len(values)
    value = _helper_call(unit, f"{stem}_{_tag(type_, bits)}", result, values, kinds, *statements)
    if stem in ("min", "max"):
        pick = min if stem == "min" else max
        value = value.within(pick(x.low for x in values), pick(x.high for x in values))
    elif name == "abs":
        most = max(values[0].high, -values[0].low)
        is_never_least = is_trusted and operands[1].bits == 1
        value = value.within(0, min(most, (1 << bits - 1) - is_never_least))
    elif name in (*_COUNTS, "scmp", "ucmp"):
        value = value.within(*((0, bits) if name in _COUNTS else (-1, 1)))
    return integers.truncated(value, instruction.type.bits)


def _overflows(unit: Unit, name: str, values: Sequence[Expr], bits: int) -> Expr:
    type_, op = types.integer(bits, name[0] == "s"), name[1:4]
    test = f"__builtin_{op}_overflow(a, b, &r)"
    if bits != type_.bits:
        test += (" || r < {LOW}" * type_.signed + " || r > {HIGH}").format(**_limits(bits, type_))
    values = [integers.view(value, bits, type_.signed) for value in values]
    stem, lines = f"{op}_overflows_{_tag(type_, bits)}", (type_.declare("r;"), f"return {test};")
    return _helper_call(unit, stem, BOOL, values, (type_, type_), *lines)


def _saturated(unit: Unit, value: Expr, bits: int, signed: bool) -> Expr:
    type_, power = types.integer(bits, signed), f"0x1p{bits - signed}"
    low, high = _limits(bits, type_).values()
    line = (
        f"return a != a ? 0 : a >= {power} ? {high} : a <= {f'-{power}' if signed else 0} ? {low}"
    )
    stem = f"saturate_{_tag(value.type)}_{_tag(type_, bits)}"
    result = _helper_call(unit, stem, type_, [value], [value.type], f"{line} : ({type_.name})a;")
    return integers.truncated(result, bits)


def _float_helper(unit: Unit, name: str, result: CType, values: Sequence[Expr]) -> Expr:
    type_ = values[0].type
    suffix, quiet = _SUFFIXES.get(type_.bits, "f"), _QUIET_BITS[type_.bits]
    whole = types.FLOAT if type_.bits == 16 else type_
    lines = (
        x.format(T=whole.name, F=suffix, N=type_.bits, QUIET=quiet) for x in _FLOAT_HELPERS[name]
    )
    kinds = [type_ if value.type.kind == "float" else INT for value in values]
    return _helper_call(unit, f"{name}_{_tag(type_)}", result, values, kinds, *lines)


def reinterpreted(unit: Unit, value: Expr, source: IrType, result: IrType) -> Expr:
    if source.kind == result.kind == "ptr":
        return value
    old, new = types.scalar(source, False), types.scalar(result, False)
    line = f"return (union {{ {old.name} from; {new.name} to; }}){{a}}.to;"
    stem = f"bits_of_{_tag(old)}" if new.kind == "int" else f"{_tag(new)}_of_bits"
    return _helper_call(unit, stem, new, [value], [old], line)


def partial_load(unit: Unit, address: Expr, type_: IrType) -> Expr:
    size, held = type_.stored_bytes, types.scalar(type_)
    lines = (held.declare("r = 0;"), f"__builtin_memcpy(&r, a, {size});", "return r;")
    value = _helper_call(unit, f"load_u{8 * size}", held, [address], [_READ], *lines)
    return value.within(0, (1 << 8 * size) - 1)


def partial_store(unit: Unit, address: Expr, value: Expr, type_: IrType) -> Expr:
    size, kinds = type_.stored_bytes, (ADDRESS, types.scalar(type_))
    line = f"__builtin_memcpy(a, &b, {size});"
    return _helper_call(unit, f"store_u{8 * size}", VOID, (address, value), kinds, line)


def _block(unit: Unit, instruction: Instruction, values: Sequence[Expr]) -> Expr:
    name = instruction.callee.split(".")[0]
    size = integers.view(values[2], instruction.operands[2].type.bits, False)
    kinds = (ADDRESS, INT if name == "memset" else _READ, ULONG)
    arguments = map(assigned, (*values[:2], size), kinds)
    return unit.library(name, Signature(ADDRESS, kinds, False), *arguments)


def _other(unit: Unit, instruction: Instruction, values: Sequence[Expr]) -> Expr:
    match name := instruction.callee:
        case "trap" | "debugtrap" | "ubsantrap":
            return call("__builtin_trap", VOID)
        case "va_start":
            return Expr(f"__builtin_va_start({calls.va_list(values[0])}, {LAST_PARAMETER})", VOID)
        case "va_end" | "va_copy":
            return Expr(f"__builtin_{name}({', '.join(map(calls.va_list, values))})", VOID)
        case "stacksave":
            text = _STACK.format(result="void *", parameters="(void)", verb="save")
            return call(unit.helper("stack_save", text), ADDRESS)
        case "stackrestore":
            text = _STACK.format(result="void ", parameters="(void *)", verb="restore")
            return call(unit.helper("stack_restore", text), VOID, assigned(values[0], ADDRESS))
        case "readcyclecounter":
            return call("__builtin_ia32_rdtsc", ULONG)
        case "frameaddress" | "returnaddress":
            return call(f"__builtin_{name.replace('address', '_address')}", ADDRESS, *values)
        case "ptrmask":
            return cast(integers.bitwise("&", cast(values[0], ULONG), values[1], 64), ADDRESS)
        case "load.relative":
            line = "return (char *)a + *(const int32_t *)((const char *)a + b);"
            return _helper_call(unit, "load_relative", ADDRESS, values, (_READ, LONG), line)
        case "masked.load" | "masked.store":
            type_ = types.scalar(instruction.operands[0].type)
            if instruction.operands[0].type.stored_bytes * 8 != type_.bits:
                raise Unsupported("its lanes are no whole C type")
            copied = "&a, b" if name == "masked.load" else "b, &a"
            lines = (f"if (c) __builtin_memcpy({copied}, sizeof a);", "return a;")
            stem = f"{name}_{_tag(type_)}"
            return _helper_call(unit, stem, type_, values, (type_, ADDRESS, BOOL), *lines)
    raise Unsupported("C has nothing for this intrinsic")
