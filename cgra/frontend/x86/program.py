"""A translation, stage by stage."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from cgra.arch.errors import InputError
from cgra.frontend.load import parse_module
from cgra.frontend.x86.calls import Callees
from cgra.frontend.x86.checks import check_addresses, check_arguments
from cgra.frontend.x86.choice import choose_functions
from cgra.frontend.x86.constants import find_numbers
from cgra.frontend.x86.data import Data
from cgra.frontend.x86.debug import DebugInfo
from cgra.frontend.x86.decode import Decoder
from cgra.frontend.x86.demand import Demand, Function
from cgra.frontend.x86.emit import FunctionWriter, Module, declaration, stub
from cgra.frontend.x86.entries import Entries
from cgra.frontend.x86.executable import find_main, inevitable_problem, notes, taken_functions
from cgra.frontend.x86.flow import INDIRECT, Flow
from cgra.frontend.x86.frames import split_frames
from cgra.frontend.x86.image import Image, reading
from cgra.frontend.x86.interfaces import Interfaces
from cgra.frontend.x86.layout import Routine
from cgra.frontend.x86.linked_file import needed_libraries
from cgra.frontend.x86.pointer_words import with_pointers
from cgra.frontend.x86.pointers import Typed
from cgra.frontend.x86.segments import crosses_segments
from cgra.frontend.x86.signatures import (
    INT,
    POINTER,
    Signature,
    parse_prototypes,
)
from cgra.frontend.x86.startup import own_routines, routine_list
from cgra.frontend.x86.support import OWN, support

# The compiler adapts calls of glibc's functions when it moves IR of this target to the host.
_TARGET = 'target triple = "x86_64-unknown-linux-gnu"'
_STRINGS = replace(POINTER, element=POINTER)
_MAIN = Signature("main", INT, (INT, _STRINGS, _STRINGS), ("argc", "argv", "envp"))
_WITHOUT_ROUTINES = "if the functions work without, pass --no-constructors"
_FILLING_PRIORITY = 1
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
    is_program = not functions and address is None
    image = Image(path, is_program=is_program)
    declared = {
        signature.name: signature for text in prototypes for signature in parse_prototypes(text)
    }
    if is_program:
        named = {find_main(Decoder(image)): _MAIN}
    else:
        named = choose_functions(image, functions, address, declared)
    with _deep_recursion():
        while True:
            try:
                return _Translator(image, named, declared).run(exports, constructors)
            except _CrossesSegments:
                image = Image(path, True, is_program)
            except _MistookNumbers as mistake:
                image.numbers.update(mistake.args)


class _CrossesSegments(Exception):
    pass


class _MistookNumbers(Exception):
    """Its arguments were taken for addresses."""


class _Translator:
    def __init__(
        self, image: Image, named: dict[int, Signature], declared: dict[str, Signature]
    ) -> None:
        self.image, self.named = image, named
        self.decoder, self.callees = Decoder(image), Callees(image, named, declared)
        self.demand = Demand(Flow(self.decoder, named), self.callees)
        self.interfaces = Interfaces(self.demand, cache(self._name))
        self.addresses = {} if image.is_program else {at: x.name for at, x in named.items()}
        self.module = Module(Data(image, self.addresses), DebugInfo(image.path.name))
        self.routines: dict[Function, str] = {}  # how to speak of each constructor and destructor
        self.refused: dict[Function, InputError] = {}  # as a whole
        self.guessed: list[int] = []  # numbers that are taken for addresses with no reason to

    def run(self, exports: Sequence[str], constructors: bool) -> Translation:
        image, module, demand = self.image, self.module, self.demand
        for entry, signature in self.named.items():
            demand.declare(entry, signature)
        for entry in taken_functions(image):
            demand.take_address(entry)
        demand.solve()
        has_routines = constructors and (exports or image.is_program or self._sees_state())
        first, last = self._routines() if has_routines else ([], [])
        split_frames(demand, self.interfaces)
        definitions = self._definitions()
        helpers, library = support(module.called)
        called = {signature.name: signature for signature in library} | module.called
        imports = [
            declaration(signature, name in image.outside and image.outside[name].is_weak)
            for name, signature in called.items()
            if name not in definitions and name not in OWN
        ]
        data = module.data.lines(exports, [*called, *definitions])
        first[:0] = [(_FILLING_PRIORITY, name) for name in module.data.fillers]
        lists = [*routine_list("global_ctors", first), *routine_list("global_dtors", last)]
        parts = [_TARGET, *data, *definitions.values(), *helpers, *lists, *imports]
        with reading(image.path, "the dynamic section"):
            metadata = module.debug.lines(needed_libraries(image.elf))
        # LLVM's printer declares the intrinsics, after its verifier has seen the module.
        parsed = parse_module("\n\n".join([*parts, "\n".join(metadata)]))
        parsed.name = "cgra-translate"
        if image.is_program:
            found = notes(demand, self.refused, called.values(), self.guessed)
            return Translation(str(parsed), (), tuple(found))
        private = [x.name for x in module.data.variables() if not x.is_global]
        shown = (x for x in private if x not in exports and not x.startswith("completed."))
        return Translation(str(parsed), tuple(shown))

    def _name(self, entry: int) -> str:
        """A function keeps its own name if that is no other's, nor one that LLVM might call."""
        image = self.image
        if entry == INDIRECT:
            return "call.indirect"
        region = image.region_at(entry)
        if region and region.kind == "import":
            return f"call.{region.name}"
        name = image.name_at(entry)
        if name is None:
            return f"function_{entry:x}"
        is_unique = all(x.address == entry for x in image.symbols if x.name == name)
        is_free = (
            image.is_program
            and not re.match("main$|_[^Z]", name)
            and name not in self.callees.library
        )
        is_own = is_unique and is_free and all(x.name != name for x in image.exported)
        return name if is_own else f"{name}.{entry:x}"

    def _definitions(self) -> dict[str, str]:
        """The text of each function, by name."""
        image, module, functions = self.image, self.module, self.demand.in_order()
        if image.is_program and image.has_fixed_addresses:
            numbers, self.guessed = find_numbers(image, list(map(self.interfaces.code, functions)))
            if numbers:
                raise _MistookNumbers(*numbers)
        typed = with_pointers(self.interfaces, functions)
        for function, found in typed.items():
            self._check(function, found)
        for function in self.demand.declared if image.is_program else ():
            if problem := inevitable_problem(self.demand, self.refused, function):
                raise self._blamed(function, problem)
        entries = self._entries()
        definitions = {}
        for function, found in typed.items():
            signature = found.code.signature
            is_internal = function.is_inferred or function in self.routines
            linkage = (
                "internal" if is_internal else "weak" * (signature.name in image.weak_functions)
            )
            if problem := self.refused.get(function):
                definitions[signature.name] = stub(module, signature, linkage, problem)
            else:
                definitions[signature.name] = FunctionWriter(module, found).text(linkage)
        return definitions | entries

    def _check(self, function: Function, typed: Typed) -> None:
        assert function.lifted is not None
        if crosses_segments(self.image, typed.code):
            raise _CrossesSegments
        try:
            for problem in function.lifted.findings.problems.values():
                if not self.image.is_program:
                    raise problem
            if not function.is_inferred and function.signature is not _MAIN:
                check_arguments(self.interfaces.code(function))
            check_addresses(self.image, typed, set(self.named))
        except InputError as error:
            if not self.image.is_program:
                raise self._blamed(function, error) from None
            self.refused[function] = error

    def _blamed(self, function: Function, error: InputError) -> InputError:
        if function not in self.routines:
            return error
        return InputError(f"{error}\nthat is in the {self.routines[function]}; {_WITHOUT_ROUTINES}")

    def _entries(self) -> dict[str, str]:
        """What calls through pointers need, by name. Also says which entry each address means."""
        entries, taken = Entries(self.interfaces), self.demand.taken
        definitions = {f"variable.{at}": text for at, text in enumerate(entries.variables())}
        if self.demand.indirect.callers:
            definitions[self._name(INDIRECT)] = entries.caller()
        for address, function in taken.items():
            signature = self.interfaces.signature(function)
            names = [
                x.name for x in self.image.exported if x.address == address and x.name != "main"
            ]
            self.addresses[address] = names[0] if names else f"{signature.name}.entry"
            for name in names or [self.addresses[address]]:
                definitions[name] = entries.entry(
                    function, signature, name, "internal" * (not names)
                )
        return definitions

    def _sees_state(self) -> bool:
        """Whether a constructor could matter to the functions that have been lifted."""
        functions = self.demand.in_order()
        pointing = {self.image.region_at(place) for place in self.image.pointers}
        regions = {x.data for function in functions for x in function.needs if x.op == "region"}
        uses_variables = any(x.kind in ("writable", "import") or x in pointing for x in regions)
        own = {"", *OWN, *(signature.name for signature in self.named.values())}
        codes = [function.lifted.code for function in functions if function.lifted]
        callees = (x.callee for code in codes for found in code.effects.values() for x in found)
        return uses_variables or "main" in own or any(x and x.name not in own for x in callees)

    def _routines(self) -> Iterator[list[tuple[int, str]]]:
        """The constructors and then the destructors, by priority and name."""
        image = self.image
        for kind, found in (("constructor", image.constructors), ("destructor", image.destructors)):
            routines = own_routines(self.decoder, found)
            distinct = {routine.target.address: routine for routine in routines}
            names = {entry: self._routine(kind, routine) for entry, routine in distinct.items()}
            yield [(routine.priority, names[routine.target.address]) for routine in routines]

    def _routine(self, kind: str, routine: Routine) -> str:
        """Lifts a constructor or destructor, and gives its name."""
        image, entry = self.image, routine.target.address
        if not image.is_code(entry):
            what = routine.target.region.name
            raise InputError(f"{image.path}: {what} cannot be a {kind} here; {_WITHOUT_ROUTINES}")
        own = image.name_at(entry) or f"{image.shown(entry):#x}"
        function = self.demand.declare(entry, Signature(f"{kind}.{own}.{entry:x}", None, (), ()))
        self.routines[function] = f"{kind} {own}"
        try:
            self.demand.solve()
        except InputError as error:
            raise self._blamed(function, error) from None
        return function.signature.name


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """A chain of values is as long as the code that computes it."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
