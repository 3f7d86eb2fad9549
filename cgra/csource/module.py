"""A whole module as one C file.

| stage | job |
|---|---|
| `exceptions`, `lanes` | leave scalar instructions that C has |
| `strings`, `switches`, `induction`, `counters`, `facts` | undo what optimisers did |
| `folding`, `poison`, `webs`, `guesses`, `ranges` | choose expressions, variables and their types |
| `values`, with `integers`, `addresses`, `calls`, `intrinsics`, `atomics` | write each expression |
| `graph`, `nesting`, `jumps` | turn branches into statements |
| `printing` | choose scopes and names |
| `data`, `storage`, `linkage` | write variables and declarations |
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from types import MappingProxyType

from cgra.arch.errors import InputError
from cgra.csource.body import refusing
from cgra.csource.data import Data, names_in
from cgra.csource.function import Function
from cgra.csource.guesses import Accesses
from cgra.csource.linkage import declaration, definition_prefix, start_up
from cgra.csource.spelling import string_literal
from cgra.csource.unit import Unit, is_static, source_name
from cgra.llvm.whole import Symbol, read_whole

_RECURSION_LIMIT = 20_000  # statements nest as deeply as the longest chain of branches
_HEAD = """\
/* For x86-64 Linux; link with {libraries}.
   Memory has no types here, and each floating-point operation rounds by itself. */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#pragma clang diagnostic ignored "-Wincompatible-library-redeclaration"
#pragma clang diagnostic ignored "-Wbuiltin-requires-header"
#else
#pragma GCC optimize("no-strict-aliasing", "fp-contract=off", "no-delete-null-pointer-checks")
{options}#pragma GCC diagnostic ignored "-Wbuiltin-declaration-mismatch"
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>"""
# gcc would turn the loops of these functions into calls of themselves.
_OPTIONS_IF_DEFINED = {
    "no-tree-loop-distribute-patterns": {"@memcpy", "@memmove", "@memset", "@strlen"},
    "no-optimize-strlen": {"@calloc", "@strlen"},
}
# Where gcc finds their arguments constant, it would round otherwise than the library does.
_ROUNDING = re.compile(
    r"\b(__builtin_)?(fesetround|c?(a?(sin|cos|tan)h?|atan2|sincos|exp(2|10|m1)?|log(2|10|1p)?"
    r"|pow|cbrt|hypot|erfc?|[lt]gamma|[jy][01n])|cabs|csqrt)[fl]?\("
)


def c_source(text: str, given: Mapping[str, str] = MappingProxyType({}), preamble: str = "") -> str:
    """C that behaves as an optimised module for x86-64 Linux does.

    `given` has C definitions of functions that the module declares. They follow `preamble`, and
    come before the module's own declarations.
    """
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        return _File(Unit(read_whole(text), given), given).text(preamble)
    except RecursionError:
        raise InputError(
            "its branches or its constants nest too deeply to be written as C"
        ) from None
    finally:
        sys.setrecursionlimit(limit)


class _File:
    def __init__(self, unit: Unit, given: Mapping[str, str]) -> None:
        self.unit, self.given = unit, given
        self.functions: dict[str, Function] = {}
        self.references: dict[str, list[str]] = {}
        self.pointed_to: set[str] = set()
        self._reach()
        self.symbols = [x for x in unit.module.symbols.values() if x.name in self.references]
        accesses: dict[str, Accesses] = defaultdict(Accesses)
        for function in self.functions.values():
            for name, found in function.guesses.globals.items():
                accesses[name].add(found)
        for symbol in self.symbols:
            if symbol.prototype:
                with refusing(symbol):
                    own = self.functions.get(symbol.name)
                    signature = own.signature() if own else unit.signature(symbol.prototype)
                unit.signatures[symbol.name] = signature
        self.data = Data(unit, [x for x in self.symbols if not x.prototype], accesses)

    def _reach(self) -> None:
        """Reads what other files can see, and all that it uses."""
        symbols = self.unit.module.symbols
        optional = {"linkonce_odr", "linkonce"}
        pending = [
            name
            for name, symbol in symbols.items()
            if symbol.is_defined and not is_static(symbol) and not symbol.words & optional
        ]
        while pending:
            if (name := pending.pop()) in self.references:
                continue
            symbol = symbols[name]
            operands = [symbol.initial] if symbol.initial and symbol.is_defined else []
            self.pointed_to.update(names_in(operands))
            if symbol.read_blocks and symbol.is_defined:
                with refusing(symbol):
                    function = self.functions[name] = Function(self.unit, symbol)
                operands = [x for value in function.body.instructions for x in value.operands]
                for value in function.body.instructions:
                    self.pointed_to.update(names_in(value.operands[value.op == "call" :]))
            self.references[name] = list(dict.fromkeys(names_in(operands)))
            pending += self.references[name]

    def text(self, preamble: str) -> str:
        defined = self._callees_first()
        bodies = [
            self.functions[x.name].text(
                definition_prefix(x, x.name in self.pointed_to, x.name in self.data.used)
            )
            for x in defined
        ]
        variables = self.data.definitions()
        starters = list(start_up(self.unit, self.data.late))
        given = [x for x in self.symbols if source_name(x) in self.given and not x.is_defined]
        needed = self._declared(defined)
        prototypes = [
            declaration(self.unit, symbol)
            for symbol in self.symbols
            if symbol.prototype and symbol not in given and symbol.name in needed
        ]
        helpers = list(self.unit.helpers.values())
        macros = {helper for helper in helpers if helper.startswith("#define")}
        sections = [
            preamble.strip("\n"),
            *(self.given[source_name(symbol)].strip("\n") for symbol in given),
            *(f"__asm__({string_literal(line)});" for line in self.unit.module.assembly),
            *_grouped(list(self.unit.types.values())),
            "\n".join([*(x for x in helpers if "\n" not in x and x not in macros), *prototypes]),
            *(helper for helper in helpers if "\n" in helper),
            *_grouped(variables),
            "\n".join(sorted(macros, key=lambda macro: (len(macro.split()[1]), macro))),
            *bodies,
            *starters,
        ]
        rest = "\n\n".join(filter(None, sections))
        return "\n\n".join(filter(None, [self._head(rest), self._aliasing(rest), rest])) + "\n"

    def _callees_first(self) -> list[Symbol]:
        graph = {name: self.references[name] for name in self.functions}
        order: dict[str, None] = {}
        seen: set[str] = set()

        def visit(name: str) -> None:
            if name in graph and name not in seen:
                seen.add(name)
                for callee in graph[name]:
                    visit(callee)
                order[name] = None

        for symbol in sorted(self.symbols, key=lambda symbol: symbol.name == "@main"):
            visit(symbol.name)
        return [self.unit.module.symbols[name] for name in order]

    def _declared(self, defined: list[Symbol]) -> set[str]:
        """The functions that need a prototype."""
        needed = {x.name for x in self.symbols if x.name not in self.functions}
        needed |= {x.name for x in defined if self.unit.is_relabelled(x)}
        for symbol in self.symbols:
            if not symbol.prototype and not symbol.name.startswith("@llvm."):
                needed.update(self.references[symbol.name])
        done: set[str] = set()
        for symbol in defined:
            done.add(symbol.name)
            needed.update(set(self.references[symbol.name]) - done)
        return needed

    def _head(self, rest: str) -> str:
        outside = [source_name(x) for x in self.symbols if not x.is_defined]
        options = [x for x, names in _OPTIONS_IF_DEFINED.items() if names & self.functions.keys()]
        options += ["rounding-math"] * bool(_ROUNDING.search(rest))
        libraries = (
            "-lm -lstdc++" if any(x.startswith(("_Z", "__cxa_a")) for x in outside) else "-lm"
        )
        gcc = "".join(f'#pragma GCC optimize("{option}")\n' for option in options)
        return _HEAD.format(libraries=libraries, options=gcc)

    def _aliasing(self, rest: str) -> str:
        """Bytes alias everything already, and pointers alias each other."""
        plain = (x for x in self.unit.accessed if x.kind != "pointer" and not x.is_unaligned)
        lines = ["typedef long double __float80 __attribute__((may_alias));"] * (
            "__float80" in rest
        )
        for name in sorted({x.name for x in plain if 8 < x.bits <= 64 and not x.is_volatile}):
            alias = self.unit.fresh(f"any_{name.removesuffix('_t')}")
            lines += [
                f"typedef {name} {alias} __attribute__((may_alias));",
                f"#define {name} {alias}",
            ]
        opening = "#ifdef __clang__ /* which has no pragma for aliasing */"
        return "\n".join([opening, *lines, "#endif"]) if lines else ""


def _grouped(definitions: list[str]) -> Iterator[str]:
    """Those of one line stay together."""
    run: list[str] = []
    for definition in definitions:
        if "\n" in definition:
            yield from ("\n".join(run), definition)
            run = []
        else:
            run.append(definition)
    yield "\n".join(run)
