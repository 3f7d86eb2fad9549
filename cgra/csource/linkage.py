"""What the linker and the loader see of a symbol."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from cgra.csource.printing import wrapped
from cgra.csource.spelling import string_literal
from cgra.csource.unit import Unit, is_static, source_name
from cgra.llvm.whole import Symbol

_WEAK = {"weak", "weak_odr", "linkonce", "linkonce_odr", "extern_weak", "common"}
_DEFAULT_PRIORITY, _LAST_RESERVED_PRIORITY = 65535, 100
_START_ARGUMENTS = ("argc", "argv", "envp")


def attributes(symbol: Symbol, *more: str) -> str:
    """With a space after them, if there are any."""
    found = ["weak"] * (not is_static(symbol) and bool(symbol.words & _WEAK)) + list(more)
    if symbol.section:
        found += [f"section({string_literal(symbol.section)})", "used"]
    return f"__attribute__(({', '.join(found)})) " if found else ""


def label(unit: Unit, symbol: Symbol) -> str:
    """For a symbol whose name in C is not its own."""
    if not unit.is_relabelled(symbol):
        return ""
    return f" __asm__({string_literal(assembler_name(symbol))})"


def assembler_name(symbol: Symbol) -> str:
    name = source_name(symbol)
    if name[:1] != "$" and re.sub(r"[.$]", "_", name).isidentifier():
        return name
    # Nothing outside the file can have such a name, so it only has to be the same at each use.
    return "".join(x if x.isascii() and x.isalnum() else f"_{ord(x):x}_" for x in f".{name}")


def definition_prefix(symbol: Symbol, is_pointed_to: bool, is_used_unseen: bool) -> str:
    # A C++ pointer to a member function keeps a flag in the lowest bit.
    aligned = [f"aligned({symbol.alignment})"] * (symbol.alignment > 1 and is_pointed_to)
    return attributes(symbol, *aligned, *["used"] * is_used_unseen) + "static " * is_static(symbol)


def declaration(unit: Unit, symbol: Symbol) -> str:
    known = () if symbol.is_defined else sorted(symbol.words & {"noreturn", "returns_twice"})
    text = unit.signatures[symbol.name].declare(unit.names[symbol.name]) + label(unit, symbol)
    is_own = is_static(symbol) and symbol.is_defined
    return "\n".join(wrapped(f"{attributes(symbol, *known)}{'static ' * is_own}{text};", " " * 8))


def start_up(unit: Unit, late: Sequence[str]) -> Iterator[str]:
    """The functions that run before and after `main`. `late` has statements that come first."""
    functions = [_function(unit, "constructor(0)", "finish_data", "void", late)] if late else []
    priorities = [0] * bool(late)
    for table, kind in (
        ("@llvm.global_ctors", "constructor"),
        ("@llvm.global_dtors", "destructor"),
    ):
        for priority, symbols in sorted(_listed(unit, table).items()):
            attribute = kind if priority == _DEFAULT_PRIORITY else f"{kind}({priority})"
            is_first = kind == "constructor"
            has_arguments = is_first and any(unit.signatures[x.name].parameters for x in symbols)
            parameters = "int argc, char **argv, char **envp" if has_arguments else "void"
            calls = [_call(unit, x, is_first) for x in (symbols if is_first else symbols[::-1])]
            functions.append(_function(unit, attribute, f"run_{kind}s", parameters, calls))
            priorities.append(priority)
    if any(priority <= _LAST_RESERVED_PRIORITY for priority in priorities):
        yield '#ifndef __clang__\n#pragma GCC diagnostic ignored "-Wprio-ctor-dtor"\n#endif'
    yield from functions


def _listed(unit: Unit, name: str) -> dict[int, list[Symbol]]:
    """By priority."""
    table = unit.module.symbols.get(name)
    listed: dict[int, list[Symbol]] = defaultdict(list)
    for entry in table.initial.members if table and table.initial else ():
        if entry.members and (symbol := unit.resolved(entry.members[1].name)):
            listed[entry.members[0].bits or 0].append(symbol)
    return listed


def _call(unit: Unit, symbol: Symbol, has_arguments: bool) -> str:
    given = chain(_START_ARGUMENTS if has_arguments else (), repeat("0"))
    pairs = zip(unit.signatures[symbol.name].parameters, given, strict=False)
    arguments = (f"({type_.name})(intptr_t){value}" for type_, value in pairs)
    return f"{unit.names[symbol.name]}({', '.join(arguments)});"


def _function(unit: Unit, attribute: str, stem: str, parameters: str, lines: Sequence[str]) -> str:
    header = f"__attribute__(({attribute})) static void {unit.fresh(stem)}({parameters}) {{"
    return "\n    ".join([header, *lines]) + "\n}"
