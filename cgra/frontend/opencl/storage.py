"""Where a launch keeps things: variables in stack slots, and the memory of its groups and
work-items in scratch arrays. The optimiser turns the slots back into values."""

import math
from dataclasses import dataclass
from typing import Literal

from cgra.frontend.opencl.code import Code
from cgra.frontend.opencl.items import Items
from cgra.frontend.opencl.ndrange import DIMENSIONS
from cgra.frontend.opencl.regions import Regions

_ALIGNMENT = 128  # of a double16


@dataclass(frozen=True)
class Scratch:
    """Memory that a launch provides: `size` bytes, or as many as the argument of that name says,
    for each group or each work-item."""

    name: str
    size: int | str
    per: Literal["group", "item"]


def array_of(name: str) -> str:
    """The pointer to all the memory that stands for one of the kernel's names."""
    return f"%{name[1:]}.memory"


class Storage:
    def __init__(
        self, scratch: dict[str, Scratch], regions: Regions, items: Items, at_once: tuple[str, ...]
    ) -> None:
        """`scratch` goes by the kernel's names. `at_once` has "group" if the groups' memories must
        all exist together, and "local" if those of a group's work-items must."""
        self.regions, self.items, self.code, self.at_once = regions, items, items.code, at_once
        self.scratch = scratch | {
            f"{home}.kept": Scratch(home[1:], regions.types[home].size, "item")
            for home in regions.homes.values()
        }
        self.slots: dict[str, str] = {}  # their types

    def allocations(self) -> list[str]:
        lines = [f"  {name} = alloca {type_}" for name, type_ in self.slots.items()]
        return lines + [f"  store {t} zeroinitializer, ptr {x}" for x, t in self.slots.items()]

    def slot(self, name: str, type_: str) -> str:
        self.slots[name] = type_
        return f"ptr {name}"

    def read(self, name: str) -> str:
        """A variable, as the current work-item has it."""
        return self._load(name, self._own(name))

    def write(self, name: str, value: str) -> None:
        self._store(name, value, self._own(name))

    def saved(self, name: str) -> str:
        """A variable, as an earlier region left it."""
        return self._load(name, self._home(name))

    def save(self, name: str) -> None:
        self._store(name, self.read(name), self._home(name))

    def _own(self, name: str) -> str:
        return self.slot(f"{name}.own", self.regions.types[name].text)

    def _home(self, name: str) -> str:
        if name in self.regions.uniform:
            return self.slot(f"{name}.shared", self.regions.types[name].text)
        return f"ptr {self.address(f'{self.regions.homes[name]}.kept')}"

    def _load(self, name: str, place: str) -> str:
        return self.code.value(f"load {self.regions.types[name].text}, {place}", name)

    def _store(self, name: str, value: str, place: str) -> None:
        self.code.add(f"store {self.regions.types[name].text} {value}, {place}")

    def address(self, name: str) -> str:
        """The address of the current group's or work-item's part of an array."""
        scratch, code = self.scratch.get(name), self.code
        if scratch is None:
            return array_of(name)
        size = scratch.size
        if isinstance(size, str):
            size = code.value(f"zext nneg i32 {name}.bytes to i64")
        owners = tuple(kind for kind in self.at_once if kind == "group" or scratch.per == "item")
        offset = code.value(f"mul nuw nsw i64 {self.items.number(owners)}, {size}")
        return code.value(f"getelementptr inbounds i8, ptr {array_of(name)}, i64 {offset}")

    def allocate_one_group(self, prologue: Code) -> None:
        """The arrays on the stack, for groups that run in turn."""
        for name, scratch in self.scratch.items():
            total = str(scratch.size)
            if isinstance(scratch.size, str):
                total = prologue.value(f"zext nneg i32 {name}.bytes to i64", "cl.bytes")
            for d in DIMENSIONS if scratch.per == "item" and "local" in self.at_once else ():
                extent = self.items.figures[f"local_size{d}"]
                total = prologue.value(f"mul i64 {total}, {extent}", "cl.bytes")
            prologue.add(f"{array_of(name)} = alloca i8, i64 {total}, align {_ALIGNMENT}")

    def group_bytes(self) -> dict[str, int]:
        """What one group has of each array. Empty unless all are known."""
        local_size = [self.items.figures[f"local_size{d}"] for d in DIMENSIONS]
        sizes = {}
        for name, scratch in self.scratch.items():
            factors = [str(scratch.size), *(local_size if scratch.per == "item" else ())]
            if not all(factor.isdigit() for factor in factors):
                return {}
            sizes[name] = math.prod(map(int, factors))
        return sizes
