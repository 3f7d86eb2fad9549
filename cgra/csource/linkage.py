"""What the linker and the loader see of a symbol."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from cgra.csource.printing import wrapped
from cgra.csource.spelling import string_literal
from cgra.csource.unit import Unit, is_static, source_name
from cgra.llvm.whole import Symbol

_WEAK = {"weak", "weak_odr", "linkonce", "linkonce_odr", "extern_weak", "common"}
_DEFAULT_PRIORITY = 65535
_START_ARGUMENTS = ("argc", "argv", "envp")


def attributes(symbol: Symbol, *more: str) -> str:
    """With a space after them, if there are any."""
    found = ["weak"] * (not is_static(symbol) and bool(symbol.words & _WEAK)) + list(more)
    if symbol.section:
        found += [f"section({string_literal(symbol.section)})", "used"]
    return f"__attribute__(({', '.join(found)})) " if found else ""


def label(unit: Unit, symbol: Symbol) -> str:
    """For a symbol whose name in C is not its own. The assembler takes any name in quotes."""
    if not unit.is_relabelled(symbol):
        return ""
    return f" __asm__({string_literal(assembler_name(symbol))})"


def assembler_name(symbol: Symbol) -> str:
    name = source_name(symbol)
    if name.isascii() and name.replace(".", "_").isidentifier():
        return name
    # Nothing outside the file can have such a name, so it only has to be the same at each use.
    return "".join(x if x.isascii() and x.isalnum() else f"_{ord(x):x}_" for x in f".{name}")


def definition_prefix(symbol: Symbol) -> str:
    # A C++ pointer to a member function keeps a flag in the lowest bit.
    aligned = [f"aligned({symbol.alignment})"] * (symbol.alignment > 1)
    return attributes(symbol, *aligned) + "static " * is_static(symbol)


def declaration(unit: Unit, symbol: Symbol) -> str:
    known = () if symbol.is_defined else sorted(symbol.words & {"noreturn", "returns_twice"})
    text = unit.signatures[symbol.name].declare(unit.names[symbol.name]) + label(unit, symbol)
    is_own = is_static(symbol) and symbol.is_defined
    return "\n".join(wrapped(f"{attributes(symbol, *known)}{'static ' * is_own}{text};", " " * 8))


def start_up(unit: Unit, late: Sequence[str]) -> Iterator[str]:
    """The functions that run before and after `main`. `late` has statements that come first."""
    if late:
        yield '#pragma GCC diagnostic ignored "-Wprio-ctor-dtor"'.join(
            ("#ifndef __clang__\n", "\n#endif")
        )
        yield _function(unit, "constructor(0)", "finish_data", "void", late)
    for kind, stem in (("ctors", "constructor"), ("dtors", "destructor")):
        table = unit.module.symbols.get(f"@llvm.global_{kind}")
        calls: dict[int, list[str]] = defaultdict(list)
        takes_arguments = False
        for entry in table.initial.members if table and table.initial else ():
            priority, function = entry.members[:2]
            if signature := unit.signatures.get(function.name):
                count = len(signature.parameters) if kind == "ctors" else 0
                arguments = [*_START_ARGUMENTS[:count], *["0"] * len(signature.parameters)]
                listed = ", ".join(arguments[: len(signature.parameters)])
                calls[priority.bits or 0].append(f"{unit.names[function.name]}({listed});")
                takes_arguments |= count > 0
        for number, lines in sorted(calls.items()):
            attribute = stem if number == _DEFAULT_PRIORITY else f"{stem}({number})"
            parameters = "int argc, void *argv, void *envp" if takes_arguments else "void"
            ordered = lines if kind == "ctors" else lines[::-1]
            yield _function(unit, attribute, f"run_{stem}s", parameters, ordered)


def _function(unit: Unit, attribute: str, stem: str, parameters: str, lines: Sequence[str]) -> str:
    header = f"__attribute__(({attribute})) static void {unit.fresh(stem)}({parameters}) {{"
    return "\n    ".join([header, *lines]) + "\n}"
