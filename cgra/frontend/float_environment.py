"""Programs that set the rounding mode or read exception flags.

LLVM folds and moves plain floating-point operations as if neither existed, so in these programs
they become its constrained intrinsics. Other programs are left as they are.
"""

import re
from dataclasses import dataclass

from cgra.frontend.load import parse_module
from cgra.llvm.listing import NAME, Call, Listing, split_list

_SETS_MODE = re.compile(
    r"^declare .*@(fesetround|fesetenv|feupdateenv|llvm\.set\.(?:rounding|fpenv|fpmode))[.(]"
    r'| asm [a-z ]*"[^"]*\b(fsrmi?|fscsr|frm|fcsr)\b',
    re.MULTILINE,
)
_READS_FLAGS = re.compile(
    r'^declare .*@(fetestexcept|fegetexceptflag)\(| asm [a-z ]*"[^"]*\b(f[rs]?(?:flags|csr))\b',
    re.MULTILINE,
)
_CONSTRAINED = "@llvm.experimental.constrained."
_BINARY = ("fadd", "fsub", "fmul", "fdiv", "frem")
_CASTS = ("fptrunc", "sitofp", "uitofp", "fpext", "fptosi", "fptoui")
# The operations whose results depend on the mode, and those that only raise flags.
_ROUNDING = frozenset({
    *_BINARY, *_CASTS[:3], "fma", "fmuladd", "sqrt", "rint", "nearbyint", "lrint", "llrint",
    "pow", "powi", "ldexp", "exp", "exp2", "log", "log2", "log10",
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
})  # fmt: skip
_RAISING = frozenset({
    *_CASTS[3:], "fcmp", "fcmps", "floor", "ceil", "trunc", "round", "roundeven",
    "lround", "llround", "minnum", "maxnum", "minimum", "maximum",
})  # fmt: skip
_FLAGS = r"(?:(?:fast|reassoc|nnan|ninf|nsz|arcp|contract|afn|nneg) )*"
_TYPE = r"<[^>]*>|\w+"
_INSTRUCTION = re.compile(
    rf"(\s+%{NAME} = )({'|'.join([*_BINARY, *_CASTS, 'fcmp'])}) {_FLAGS}(.*?)((?:, !\S+ !\d+)*)"
)
_PROMISE = re.compile(r"speculatable|memory\((?!.*inaccessiblemem: readwrite)")


@dataclass(frozen=True)
class FloatEnvironment:
    """The function or instruction by which a program does each, if it does."""

    sets_mode: str | None
    reads_flags: str | None

    @staticmethod
    def of(text: str) -> "FloatEnvironment":
        uses = (pattern.search(text) for pattern in (_SETS_MODE, _READS_FLAGS))
        return FloatEnvironment(*(use and (use[1] or use[2]) for use in uses))


def constrain(text: str) -> str:
    """The module with each operation pinned to its place, if the program could tell."""
    environment = FloatEnvironment.of(text)
    if not (environment.sets_mode or environment.reads_flags):
        return text
    pinned = _ROUNDING | _RAISING if environment.reads_flags else _ROUNDING
    listing = Listing(text)
    for attributes in listing.attributes.values():
        attributes[:] = [name for name in attributes if not _PROMISE.match(name)]

    def mark(call: Call) -> None:
        listing.set_attributes(call, dict.fromkeys([*listing.attributes_of(call), "strictfp"]))

    for function in listing.definitions():
        mark(function.header)
        function.body = [_as_call(line, pinned) for line in function.body]
        for index, call in function.calls():
            name = call.callee.split(".")[1] if call.callee.startswith("@llvm.") else ""
            if name in pinned:
                call.callee = _CONSTRAINED + name
                call.arguments += ['metadata !"round.dynamic"'] * (name in _ROUNDING)
                exceptions = "strict" if environment.reads_flags else "ignore"
                call.arguments.append(f'metadata !"fpexcept.{exceptions}"')
            mark(call)
            function.body[index] = str(call)
    return str(parse_module(str(listing)))


def _as_call(line: str, names: frozenset[str]) -> str:
    """An instruction as if it were an intrinsic."""
    match = _INSTRUCTION.fullmatch(line)
    if not match or match[2] not in names:
        return line
    start, name, operands, place = match.groups()
    if name in _CASTS:
        source, _, type_ = operands.rpartition(" to ")
        return f"{start}call {type_} @llvm.{name}({source}){place}"
    predicate, operands = operands.split(" ", 1) if name == "fcmp" else ("", operands)
    first, second = split_list(operands)[0]
    type_ = re.findall(_TYPE, first)[0]
    arguments = f"{first}, {type_} {second}"
    if predicate in ("true", "false"):
        return line
    if predicate:
        # C's <, <=, > and >= take any NaN for invalid.
        name = "fcmps" if predicate[1] in "lg" else "fcmp"
        type_, arguments = (
            re.sub(r"\w+(?=>?$)", "i1", type_),
            f'{arguments}, metadata !"{predicate}"',
        )
    return f"{start}call {type_} @llvm.{name}({arguments}){place}"


def relax(text: str) -> str:
    """A constrained module with plain operations again, for the loop analysis to read.

    The array keeps no flags, so there is no use in that for a program that reads them.
    """
    environment = FloatEnvironment.of(text)
    if _CONSTRAINED not in text or environment.reads_flags:
        return text
    listing = Listing(text)
    for function in listing.definitions():
        for index, call in function.calls():
            if call.callee.startswith(_CONSTRAINED):
                function.body[index] = _plain(call)
    return str(parse_module(str(listing)))


def _plain(call: Call) -> str:
    name = call.callee.removeprefix(_CONSTRAINED).split(".")[0]
    typed = [re.sub(r"noundef |nofpclass\(.*?\) ", "", argument) for argument in call.arguments]
    operands = [argument for argument in typed if not argument.startswith("metadata ")]
    result, place = call.before.split(" = ")[0], "".join(re.findall(r", !dbg !\d+", call.after))
    type_ = re.findall(rf"({_TYPE}) $", call.before)[0]
    if name in _CASTS:
        return f"{result} = {name} {operands[0]} to {type_}{place}"
    if name in ("fcmp", "fcmps"):
        name = "fcmp " + typed[2].split('"')[1]
    elif name not in _BINARY:
        return f"{result} = call {type_} @llvm.{name}({', '.join(operands)}){place}"
    return f"{result} = {name} {operands[0]}, {re.sub(rf'^({_TYPE}) ', '', operands[1])}{place}"
