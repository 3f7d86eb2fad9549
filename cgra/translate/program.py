"""A translation, stage by stage."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.frontend.load import parse_module
from cgra.frontend.names import resolve_function
from cgra.translate.calls import Callees
from cgra.translate.checks import check_addresses, check_arguments
from cgra.translate.data import Data
from cgra.translate.debug import DebugInfo
from cgra.translate.decode import Decoder
from cgra.translate.emit import FunctionWriter, Module, declaration
from cgra.translate.image import Image
from cgra.translate.lift import lift
from cgra.translate.pointers import recover_pointers
from cgra.translate.signatures import Signature, parse_prototypes, recorded_signature

# The compiler adapts calls of glibc's functions when it moves IR of this target to the host.
_TARGET = 'target triple = "x86_64-unknown-linux-gnu"'
_RECURSION_LIMIT = 100_000


@dataclass(frozen=True)
class Translation:
    text: str
    # Writable variables that other inputs cannot reach: the module has its own copy of each.
    private_variables: tuple[str, ...]


def translate(
    path: Path,
    functions: Sequence[str] = (),
    address: int | None = None,
    prototypes: Sequence[str] = (),
    exports: Sequence[str] = (),
) -> Translation:
    """With an `address` there is one function, and `functions` may give it a name."""
    image = Image(path)
    declared = {each.name: each for text in prototypes for each in parse_prototypes(text)}
    named = _choose(image, functions, address, declared)
    callees = Callees(image, named, declared)
    module = Module(
        Data(image, {at: each.name for at, each in named.items()}), DebugInfo(path.name)
    )
    decoder = Decoder(image)
    definitions: list[str] = []
    with _deep_recursion():
        while len(definitions) < len(callees.defined):
            entry, signature = list(callees.defined.items())[len(definitions)]
            code = lift(decoder, callees, entry, signature)
            check_arguments(code)
            typed = recover_pointers(code)
            check_addresses(image, typed, set(named))
            definitions.append(FunctionWriter(module, typed).text())
    own = {each.name for each in callees.defined.values()}
    imports = [declaration(each) for name, each in module.called.items() if name not in own]
    data = module.data.lines(exports, module.called)
    parts = [_TARGET, *data, *definitions, *imports, "\n".join(module.debug.lines())]
    # LLVM's printer declares the intrinsics, after its verifier has seen the module.
    parsed = parse_module("\n\n".join(parts))
    parsed.name = "cgra-translate"
    private = [x.name for x in module.data.variables() if not x.is_global and x.name not in exports]
    return Translation(str(parsed), tuple(x for x in private if not x.startswith("completed.")))


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """A chain of values is as long as the code that computes it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _choose(
    image: Image, functions: Sequence[str], address: int | None, declared: dict[str, Signature]
) -> dict[int, Signature]:
    """The signature of each function to translate, by its address."""
    taken = {each.name for each in image.regions} | {each.name for each in image.symbols}
    spare = [each for name, each in declared.items() if name not in taken]
    entries: dict[int, str] = {}
    if address is not None:
        entry = image.entry(address)
        names = (*functions, *(each.name for each in spare), image.name_at(entry))
        entries[entry] = next(filter(None, names), f"function_{address:x}")
    for name in functions if address is None else ():
        symbol = _symbol(image, name)
        if (other := entries.setdefault(image.function(symbol), symbol)) != symbol:
            raise InputError(f"{image.path}: {other} and {symbol} are one function; name only one")
    named = {}
    for entry, name in entries.items():
        # The names need not match where one function meets one prototype that is no other's.
        signature = declared.get(name) or (spare[0] if len(spare) == len(entries) == 1 else None)
        signature = signature or recorded_signature(image, image.name_at(entry) or name, entry)
        if signature is None:
            raise InputError(
                f"{image.path}: no debug information gives the type of {name}; "
                "add its C prototype, as in --signature 'void f(int n, float *x)'"
            )
        if obstacle := signature.obstacle():
            raise InputError(
                f"{image.path}: {obstacle}; give a --signature of numbers and pointers "
                "that fill the same registers"
            )
        if signature.is_variadic:
            raise InputError(f"{image.path}: {name} takes a variable number of arguments")
        named[entry] = replace(signature, name=name)
    return named


def _symbol(image: Image, name: str) -> str:
    """A C++ function may be named as in its source."""
    symbols = [each.name for each in image.symbols if each.kind == "FUNC"]
    mangled = [x for x in symbols if x.startswith("_Z") and name.split("::")[-1] in x]
    if name in symbols or not mangled:
        return name
    return resolve_function(name, list(dict.fromkeys(mangled)), str(image.path))
