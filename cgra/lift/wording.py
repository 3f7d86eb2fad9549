"""Messages about a loop in the source's words: `out` for `%152`."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from cgra.frontend.names import source_name
from cgra.lift.packed import is_packed
from cgra.lift.variables import Variables, address_of, place_of, split_address
from cgra.llvm.listing import NAME, unquote
from cgra.llvm.module import Instruction
from cgra.llvm.sites import Site
from cgra.nest.tree import Unsupported

# A value of the IR, or one lane of it.
_VALUE = re.compile(rf"(?P<name>[%@]{NAME})(?:#(?P<lane>\d+))?")
# clang names the address of a member after the member.
_MEMBER = re.compile(r"%(?!arrayidx|add\.ptr|(?:invariant\.|scev)?gep)([A-Za-z_]\w*?)\d*(\.|$)")
_DERIVING = ("getelementptr", "phi", "select", "freeze")
_WORD_BYTES = 8


class Wording:
    """Call it with a message about the site's loop."""

    def __init__(self, site: Site, inputs: Sequence[Variables]) -> None:
        self._site, self._inputs = site, inputs
        self._parameters = [parameter.name for parameter in site.owner.parameters]
        self._name = cache(self._find_name)

    def __call__(self, message: str) -> str:
        message = re.sub(r"(?<=it calls )llvm\.(?=\w+, )", "", message)
        message = re.sub(r"(?<=it calls )_Z\w+", lambda found: source_name(found[0]), message)
        return _VALUE.sub(self._reworded, message)

    def _reworded(self, found: re.Match[str]) -> str:
        # A pointer that moves in the loop is named after its phi.
        spellings = found["name"], found["name"].removesuffix(".at")
        name = next(filter(self._exists, spellings), None)
        if name is None:
            return found[0]
        words = self._name(name, self._lane_bytes(name) * int(found["lane"] or 0))
        is_in_expression = found.string.count("`", 0, found.start()) % 2
        return words if is_in_expression or " " in words else f"`{words}`"

    def _lane_bytes(self, name: str) -> int:
        """A structure arrives in words, and a word may hold two of its members."""
        return _WORD_BYTES // 2 if is_packed(self._site.owner, name) else _WORD_BYTES

    def _exists(self, name: str) -> bool:
        owner, module = self._site.owner, self._site.module
        return name in self._parameters or name in owner.definitions or name in module.globals

    def _find_name(self, name: str, offset: int) -> str:
        try:
            return next(filter(None, self._declared_names(name, offset)), None) or self._guess(name)
        except Unsupported:  # the way to it leads through a type of unknown size
            return name

    def _declared_names(self, name: str, offset: int) -> Iterator[str | None]:
        """What the loop's own lines call a pointer comes before what a caller does."""
        module, owner = self._site.module, self._site.owner
        for access in self._accesses(name):
            yield from (known.pointer(place_of(module, access), access) for known in self._inputs)
        if definition := owner.definitions.get(name):
            if definition.op == "extractvalue" and definition.understood:
                whole = definition.operands[0]
                name, offset = whole.name, offset + whole.type.offset(definition.indices[0])
            else:
                place = place_of(module, definition)
                yield from (known.result(place, definition) for known in self._inputs)
        # A load that LLVM has moved out of a loop has lost its place.
        loads: list[tuple[int, bool]] = []
        while (load := owner.definitions.get(name)) and (address := address_of(load)):
            name, distance, is_indexed = split_address(owner, address)
            loads.insert(0, (distance, is_indexed))
        if name in self._parameters:
            position, start = self._parameters.index(name), 0 if loads else offset
            yield from (known.parameter(owner, position, start, loads) for known in self._inputs)

    def _accesses(self, pointer: str) -> list[Instruction]:
        """The loop's loads and stores through a pointer, those least deeply inlined first."""
        site, derived, found = self._site, [pointer], []
        for name in derived:
            for user in site.owner.users.get(name, ()):
                address = address_of(user)
                is_passed_on = user.op in _DERIVING and any(
                    operand.name == name and operand.type.kind == "ptr" for operand in user.operands
                )
                if address and address.name == name and user.block in site.loop.blocks:
                    found.append(user)
                elif is_passed_on and user.name not in derived:
                    derived.append(user.name)

        def depth(access: Instruction) -> int:
            return len(list(site.module.listing.chain(access.metadata("dbg"), "inlinedAt")))

        return sorted(found, key=depth)

    def _guess(self, name: str) -> str:
        """From the IR alone, for a value of which the debug information says nothing."""
        own, definitions = unquote(name[1:]), self._site.owner.definitions
        definition = definitions.get(name)
        if name.startswith("@"):
            return source_name(own)
        if name in self._parameters and own.isdecimal():
            return f"argument{self._parameters.index(name) + 1}"
        if definition and definition.callee:
            place, _ = place_of(self._site.module, definition)
            return f"the result of {source_name(definition.callee)}" + f" at {place}" * bool(place)
        if definition and (address := address_of(definition)):
            base, distance, is_indexed = split_address(self._site.owner, address)
            if base != address.name and (member := _MEMBER.match(address.name)):
                return member[1]
            if base.startswith("@") or base in self._parameters:
                pointer = self._guess(base)
                if is_indexed:
                    return f"{pointer}[]"
                plain = pointer if base.startswith("@") else f"*{pointer}"
                return f"*({pointer}+{distance})" if distance else plain
        return name if own.isdecimal() else own.partition(".")[0] or name
