"""A module as typed instructions that remember their lines, so that its text can be edited."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from cgra.llvm.listing import NAME, Listing, attached, is_translated
from cgra.llvm.profile import Profile
from cgra.llvm.types import VOID, IrType

_NO_EFFECT = (
    *("llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias"),
    *("llvm.dbg.", "llvm.prefetch", "llvm.donothing", "llvm.sideeffect"),
)
DERIVING = ("getelementptr", "phi", "select")


@dataclass(frozen=True)
class Operand:
    """A name, a constant's bits, members or a constant expression. With none it is undefined."""

    type: IrType
    name: str = ""  # with its % or @
    bits: int | None = None  # of a scalar, or of every lane
    members: tuple["Operand", ...] = ()
    expression: "Instruction | None" = None
    string: bytes | None = None  # of an array that is printed as one


@dataclass(frozen=True)
class Passed:
    """A parameter, an argument or a result, with what decides how it is passed."""

    type: IrType
    name: str = ""
    attributes: frozenset[str] = frozenset()
    copied: IrType | None = None  # what `byval` copies
    alignment: int = 0


@dataclass(frozen=True)
class Prototype:
    result: Passed
    parameters: tuple[Passed, ...]
    is_variadic: bool = False


@dataclass(frozen=True)
class Callee:
    target: Operand | None  # none for inline assembly
    prototype: Prototype
    arguments: tuple[Passed, ...]
    assembly: tuple[str, ...] = ()  # its template and its constraints


@dataclass(eq=False)
class Instruction:
    op: str
    name: str = ""
    type: IrType = VOID
    operands: tuple[Operand, ...] = ()
    flags: frozenset[str] = frozenset()  # and a comparison's predicate, and a call's attributes
    callee: str = ""  # without its @
    labels: tuple[str, ...] = ()  # a terminator's targets, or a phi's predecessors
    element: IrType = VOID  # what an alloca holds or a getelementptr steps over
    indices: tuple[int, ...] = ()
    understood: bool = True
    text: str = ""
    line: int = 0
    block: str = ""
    # Only `cgra.llvm.whole` reads these.
    called: Callee | None = None
    alignment: int = 0
    orderings: tuple[str, ...] = ()

    def metadata(self, kind: str) -> str | None:
        return attached(self.text, kind)

    @cached_property
    def mentions(self) -> list[str]:
        """The names in its text: all that it uses, even if it is not understood."""
        return re.findall(f"[%@]{NAME}", self.text)[bool(self.name) :]


def has_no_effect(instruction: Instruction) -> bool:
    return instruction.callee.startswith(_NO_EFFECT)


@dataclass(eq=False)
class Block:
    label: str  # with its %
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @cached_property
    def phis(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.op == "phi"]


@dataclass(frozen=True)
class Parameter:
    name: str
    type: IrType
    attributes: frozenset[str]


@dataclass(eq=False)
class Function:
    """Its body is parsed when first asked for."""

    name: str
    lines: range  # from `define` to the closing brace
    parse: Callable[[], tuple[list[Parameter], dict[str, Block]]]

    @cached_property
    def _parsed(self) -> tuple[list[Parameter], dict[str, Block]]:
        return self.parse()

    @property
    def parameters(self) -> list[Parameter]:
        return self._parsed[0]

    @property
    def blocks(self) -> dict[str, Block]:
        return self._parsed[1]

    def successors(self) -> dict[str, list[str]]:
        return {label: list(block.terminator.labels) for label, block in self.blocks.items()}

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks.values():
            yield from block.instructions

    @cached_property
    def definitions(self) -> dict[str, Instruction]:
        return {
            instruction.name: instruction for instruction in self.instructions() if instruction.name
        }

    @cached_property
    def users(self) -> dict[str, list[Instruction]]:
        users: dict[str, list[Instruction]] = {}
        for instruction in self.instructions():
            for name in instruction.mentions:
                users.setdefault(name, []).append(instruction)
        return users

    def derived(self, pointer: str) -> list[str]:
        """A pointer and those that are computed from it."""
        names = [pointer]
        for name in names:
            users = (x for x in self.users.get(name, ()) if x.op in DERIVING and x.understood)
            names += dict.fromkeys(user.name for user in users if user.name not in names)
        return names

    def derived_users(self, pointer: str) -> list[Instruction]:
        users = (user for name in self.derived(pointer) for user in self.users.get(name, ()))
        return list(dict.fromkeys(users))

    def is_given_away(self, pointer: str) -> bool:
        """Whether it is stored, or made into a number, so that other pointers may equal it."""
        names = self.derived(pointer)
        return any(
            not user.understood
            or user.op.startswith(("ptrto", "insert"))
            or (user.op == "store" and user.operands[0].name in names)
            for user in self.derived_users(pointer)
        )


@dataclass(frozen=True)
class Global:
    type: IrType
    initial: Operand | None  # if this module defines it, in a few lines
    is_defined: bool
    contents: bytes | None = None  # of a small constant array


@dataclass(eq=False)
class Module:
    listing: Listing  # from which it was read; not to be edited
    lines: list[str]
    functions: dict[str, Function] = field(default_factory=dict)
    globals: dict[str, Global] = field(default_factory=dict)  # variables, by name with its @
    profile: Profile = field(default_factory=Profile)

    @property
    def metadata(self) -> dict[str, str]:
        return self.listing.metadata

    @cached_property
    def is_translated(self) -> bool:
        return any(map(is_translated, self.metadata.values()))

    @cached_property
    def references(self) -> dict[str, list[str]]:
        """The global names that each function mentions, without their @."""
        references = {}
        for name, function in self.functions.items():
            body = "\n".join(self.lines[function.lines.start + 1 : function.lines.stop])
            found = re.findall(f"@({NAME})", body)
            references[name] = list(dict.fromkeys(match.strip('"') for match in found))
        return references

    def users(self, name: str) -> Iterator[tuple[Function, Instruction]]:
        """The instructions that mention a global name, given without its @."""
        for user, names in self.references.items():
            if name in names:
                function = self.functions[user]
                for spelling in (f"@{name}", f'@"{name}"'):
                    yield from ((function, user) for user in function.users.get(spelling, ()))

    def location(self, node: str | None) -> str:
        return self.listing.location(node)
