"""A translation, stage by stage."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.frontend.load import parse_module
from cgra.frontend.names import resolve_function
from cgra.frontend.x86.calls import Callees, is_untyped
from cgra.frontend.x86.checks import check_addresses, check_arguments
from cgra.frontend.x86.data import Data
from cgra.frontend.x86.debug import DebugInfo
from cgra.frontend.x86.decode import Decoder
from cgra.frontend.x86.emit import FunctionWriter, Module, declaration
from cgra.frontend.x86.executable import check_program, find_main, needed_libraries
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Target
from cgra.frontend.x86.lift import lift
from cgra.frontend.x86.pointers import recover_pointers
from cgra.frontend.x86.segments import crosses_segments
from cgra.frontend.x86.signatures import Signature, parse_prototypes, recorded_signature
from cgra.frontend.x86.startup import own_routines, routine_list

# The compiler adapts calls of glibc's functions when it moves IR of this target to the host.
_TARGET = 'target triple = "x86_64-unknown-linux-gnu"'
_MAIN = "int main(int argc, char **argv, char **envp)"
_RECURSION_LIMIT = 100_000


@dataclass(frozen=True)
class Translation:
    text: str
    # Writable variables that other inputs cannot reach: the module has its own copy of each.
    private_variables: tuple[str, ...]
    notes: tuple[str, ...] = ()  # for the user


def translate(
    path: Path,
    functions: Sequence[str] = (),
    address: int | None = None,
    prototypes: Sequence[str] = (),
    exports: Sequence[str] = (),
    constructors: bool = True,
) -> Translation:
    """Translate functions of an ELF file, or with none named, the whole program.

    With an `address` there is one function, and `functions` may give it a name.
    """
    image = Image(path)
    declared = {
        signature.name: signature for text in prototypes for signature in parse_prototypes(text)
    }
    if functions or address is not None:
        named = _choose(image, functions, address, declared)
    else:
        check_program(image)
        named = {find_main(Decoder(image)): parse_prototypes(_MAIN)[0]}
    with _deep_recursion():
        try:
            return _Translator(image, named, declared).run(exports, constructors)
        except _CrossesSegments:
            whole = Image(path, is_whole=True)
            return _Translator(whole, named, declared).run(exports, constructors)


class _CrossesSegments(Exception):
    pass


class _Translator:
    def __init__(
        self, image: Image, named: dict[int, Signature], declared: dict[str, Signature]
    ) -> None:
        self.image, self.named = image, named
        self.decoder, self.callees = Decoder(image), Callees(image, named, declared)
        data = Data(image, {at: signature.name for at, signature in named.items()})
        self.module = Module(data, DebugInfo(image.path.name))
        self.definitions: dict[str, str] = {}

    def run(self, exports: Sequence[str], constructors: bool) -> Translation:
        module = self.module
        self._define_callees()
        lists = self._routines() if constructors and (exports or self._sees_state()) else []
        imports = [
            declaration(signature, self.image.outside[name].is_weak)
            for name, signature in module.called.items()
            if name not in self.definitions
        ]
        data = module.data.lines(exports, [*module.called, *self.definitions])
        parts = [_TARGET, *data, *self.definitions.values(), *lists, *imports]
        metadata = module.debug.lines(needed_libraries(self.image))
        # LLVM's printer declares the intrinsics, after its verifier has seen the module.
        parsed = parse_module("\n\n".join([*parts, "\n".join(metadata)]))
        parsed.name = "cgra-translate"
        private = [x.name for x in module.data.variables() if not x.is_global]
        shown = (x for x in private if x not in exports and not x.startswith("completed."))
        return Translation(str(parsed), tuple(shown))

    def _define_callees(self) -> None:
        defined = self.callees.defined
        while pending := [at for at in defined if defined[at].name not in self.definitions]:
            signature = defined[pending[0]]
            linkage = "weak" * (signature.name in self.image.weak_functions)
            self._define(pending[0], signature, "internal" if is_untyped(signature) else linkage)

    def _define(self, entry: int, signature: Signature, linkage: str) -> None:
        code = lift(self.decoder, self.callees, entry, signature)
        check_arguments(code)
        typed = recover_pointers(code)
        if crosses_segments(self.image, typed.code):
            raise _CrossesSegments
        check_addresses(self.image, typed, set(self.named))
        self.definitions[signature.name] = FunctionWriter(self.module, typed).text(linkage)

    def _sees_state(self) -> bool:
        """Whether a constructor could matter to what has been translated."""
        regions, module = self.module.data.used, self.module
        pointing = {self.image.region_at(place) for place in self.image.pointers}
        uses_variables = any(x.kind in ("writable", "import") or x in pointing for x in regions)
        calls_out = not module.called.keys() <= self.definitions.keys()
        return uses_variables or calls_out or "main" in self.definitions

    def _routines(self) -> list[str]:
        image = self.image
        lines: list[str] = []
        lists = {
            ("constructor", "global_ctors"): image.constructors,
            ("destructor", "global_dtors"): image.destructors,
        }
        for (kind, list_name), found in lists.items():
            routines = own_routines(self.decoder, found)
            names = {x.target.address: self._routine(kind, x.target) for x in routines}
            lines += routine_list(list_name, routines, names)
        return lines

    def _routine(self, kind: str, target: Target) -> str:
        """Defines a constructor or destructor, and gives its name."""
        image, entry = self.image, target.address
        way_out = "if the functions work without, pass --no-constructors"
        if not image.is_code(entry):
            what = target.region.name
            raise InputError(f"{image.path}: {what} cannot be a {kind} here; {way_out}")
        own = image.name_at(entry) or f"{image.shown(entry):#x}"
        signature = Signature(f"{kind}.{own}.{entry:x}", None, (), ())
        try:
            self._define(entry, signature, "internal")
            self._define_callees()
        except InputError as error:
            raise InputError(f"{error}\nthat is in the {kind} {own}; {way_out}") from None
        return signature.name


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
    taken = {region.name for region in image.regions} | {defined.name for defined in image.symbols}
    spare = [prototype for name, prototype in declared.items() if name not in taken]
    entries: dict[int, str] = {}
    if address is not None:
        entry = image.entry(address)
        names = (*functions, *(prototype.name for prototype in spare), image.name_at(entry))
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
    symbols = [symbol.name for symbol in image.symbols if symbol.kind == "FUNC"]
    mangled = [x for x in symbols if x.startswith("_Z") and name.split("::")[-1] in x]
    if name in symbols or not mangled:
        return name
    return resolve_function(name, list(dict.fromkeys(mangled)), str(image.path))
