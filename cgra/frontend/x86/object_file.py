"""An object file, laid out and relocated as a linker would."""

import re
from typing import Any

import networkx as nx
from elftools.elf.constants import SH_FLAGS

from cgra.frontend.x86.layout import (
    IRELATIVE,
    USUAL_PRIORITY,
    Layout,
    Region,
    Routine,
    Target,
    describe_relocation,
    usable_alignment,
)

# The relocation types of the x86-64 psABI, with their bytes.
_R_NONE, _R_64 = 0, 1
_ABSOLUTE = {_R_64: 8, 10: 4, 11: 4}
_PC_RELATIVE = {2: 4, 4: 4, 24: 8}
_THROUGH_GOT = {9: 4, 41: 4, 42: 4}
_RESERVED_SECTIONS = 0xFF00
_ROUTINES = re.compile(r"\.(preinit_array|init_array|fini_array|ctors|dtors)(?:\.(\d+))?")


def load_object(layout: Layout, elf: Any) -> None:
    _Loader(layout, elf).load()


def _is_code(section: Any) -> bool:
    return bool(section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)


def _is_writable(section: Any) -> bool:
    is_relocated_only = section.name.startswith(".data.rel.ro")
    return bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE) and not is_relocated_only


class _Loader:
    def __init__(self, layout: Layout, elf: Any) -> None:
        self.layout = layout
        self.sections = {
            index: section
            for index, section in enumerate(elf.iter_sections())
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section.name != ".eh_frame"
            if index < _RESERVED_SECTIONS
        }
        tables = elf.iter_sections("SHT_SYMTAB")
        self.symbols = [symbol for table in tables for symbol in table.iter_symbols()]
        self.relocations = [
            (table["sh_info"], entry)
            for table in elf.iter_sections("SHT_RELA")
            if table["sh_info"] in self.sections
            for entry in table.iter_relocations()
            if entry["r_info_type"] != _R_NONE
        ]
        self.starts: dict[int, Target] = {}  # of the sections
        self.named: dict[Region, list[range]] = {}  # what symbols cover
        self.originals: dict[Region, Target] = {}  # of the weak variables

    def load(self) -> None:
        layout = self.layout
        for group in self._groups():
            self._place(group)
        targets = [self._define(symbol) for symbol in self.symbols]
        got = layout.add(Region(".got", "constant", layout.end, 8 * len(targets), alignment=8))
        for index, entry in self.relocations:
            self._relocate(index, entry, targets[entry["r_info_sym"]], got)
        for region, original in self.originals.items():
            self._copy(original, region)
        self._find_routines()

    def _groups(self) -> list[list[int]]:
        """The groups of sections that move together.

        Data that holds the distance to other data, as a table of strings may, moves with it.
        """
        graph: nx.Graph[int] = nx.Graph()
        graph.add_nodes_from(self.sections)
        data = {index for index, section in self.sections.items() if not _is_code(section)}
        for index, entry in self.relocations:
            other = self.symbols[entry["r_info_sym"]]["st_shndx"]
            if entry["r_info_type"] in _PC_RELATIVE and {index, other} <= data:
                graph.add_edge(index, other)
        return sorted(map(sorted, nx.connected_components(graph)))

    def _place(self, group: list[int]) -> None:
        layout = self.layout
        alignments = {at: usable_alignment(self.sections[at]["sh_addralign"]) for at in group}
        name, largest = self.sections[group[0]].name, max(alignments.values())
        region = Region(name, "constant", layout.next_start(largest), alignment=largest)
        for index, alignment in alignments.items():
            section = self.sections[index]
            offset = region.size + -region.size % alignment
            region.size = offset + section["sh_size"]
            if section["sh_type"] != "SHT_NOBITS":
                region.content = region.content.ljust(offset, b"\0") + section.data()
            extent = range(region.start + offset, region.start + region.size)
            self.starts[index] = Target(region, extent.start)
            if _is_code(section):
                region.kind = "code"
                layout.code.append(extent)
            elif _is_writable(section):
                region.kind = "writable"
            elif len(group) > 1:
                layout.fixed.append(extent)
        layout.add(region)

    def _define(self, symbol: Any) -> Target:
        layout, index, kind = self.layout, symbol["st_shndx"], symbol["st_info"]["type"]
        if index == "SHN_UNDEF" and symbol.name:
            is_bound = re.match(r"__(start|stop)_|__\w+_array_(start|end)$", symbol.name)
            if is_bound:
                return layout.unsupported(f"{symbol.name}, the linker's bound of a section")
            return layout.imported(symbol)
        if kind == "STT_TLS":
            return layout.unsupported(f"thread-local storage ({symbol.name})")
        if index == "SHN_COMMON":
            return self._weak_variable(symbol, symbol["st_value"])
        if index not in self.sections:
            is_absolute = index in ("SHN_ABS", "SHN_UNDEF")
            what = "an absolute symbol" if is_absolute else "a symbol outside the loaded sections"
            return layout.unsupported(f"{what} ({symbol.name or hex(symbol['st_value'])})")
        start = self.starts[index]
        target = Target(start.region, start.address + symbol["st_value"])
        # The copies of an inline function or of its variables, in groups, are all alike.
        is_grouped = self.sections[index]["sh_flags"] & SH_FLAGS.SHF_GROUP
        is_weak = symbol["st_info"]["bind"] == "STB_WEAK" and not is_grouped
        if is_weak and target.region.kind != "code":
            if not symbol["st_size"] or self._has_alias(symbol):
                return layout.unsupported(f"a weak alias of a variable ({symbol.name})")
            own = self._weak_variable(symbol, target.address | target.region.alignment)
            self.originals[own.region] = target
            return own
        layout.note(symbol, target.address)
        if kind != "STT_SECTION":
            extent = range(target.address, target.address + max(symbol["st_size"], 1))
            self.named.setdefault(target.region, []).append(extent)
        if kind == "STT_LOOS":
            return layout.unsupported(describe_relocation(IRELATIVE))
        if is_weak:
            layout.weak_functions.add(symbol.name)
            target = layout.imported(symbol)
            target.region.is_weak = False  # it may be replaced, but it is never absent
        return target

    def _has_alias(self, symbol: Any) -> bool:
        return any(
            other is not symbol and all(other[x] == symbol[x] for x in ("st_shndx", "st_value"))
            for other in self.symbols
            if other["st_size"]
        )

    def _weak_variable(self, symbol: Any, alignment: int) -> Target:
        """Place a weak variable apart, so that another file's definition can take its place."""
        alignment = usable_alignment(alignment)
        start, size = self.layout.next_start(alignment), symbol["st_size"]
        region = Region(symbol.name, "writable", start, size, alignment=alignment, is_weak=True)
        self.layout.note(symbol, self.layout.add(region).start)
        return Target(region, region.start)

    def _copy(self, original: Target, region: Region) -> None:
        layout, offset = self.layout, original.address - original.region.start
        region.content = original.region.content[offset : offset + region.size]
        region.flaw = original.region.flaw
        for place, target in list(layout.pointers.items()):
            if 0 <= place - original.address < region.size:
                layout.pointers[region.start + place - original.address] = target
        if any(0 <= place - original.address < region.size for place in layout.references):
            region.flaw = "a relative address in a weak variable"

    def _relocate(self, index: int, entry: Any, target: Target, got: Region) -> None:
        layout, kind, region = self.layout, entry["r_info_type"], self.starts[index].region
        place = self.starts[index].address + entry["r_offset"]
        size = (_ABSOLUTE | _PC_RELATIVE | _THROUGH_GOT).get(kind)
        if region.kind != "code" and (flaw := self._flaw(kind, Target(region, place), target)):
            region.flaw = flaw
            return
        if size is None:
            is_named = target.region.kind == "unsupported"
            named = target if is_named else layout.unsupported(describe_relocation(kind))
            layout.references[place] = named, True
            return
        if kind in _THROUGH_GOT:
            slot = got.start + 8 * entry["r_info_sym"]
            layout.pointers[slot], target = target, Target(got, slot)
        target = Target(target.region, target.address + entry["r_addend"])
        offset = place - region.start
        if offset + size > len(region.content):
            raise ValueError(f"a relocation lies outside {region.name}")
        number = target.address - (0 if kind in _ABSOLUTE else place)
        region.content[offset : offset + size] = (number % (1 << 8 * size)).to_bytes(size, "little")
        if kind == _R_64 and region.kind != "code":
            layout.pointers[place] = target
        else:
            layout.references[place] = target, kind in _ABSOLUTE

    def _flaw(self, kind: int, place: Target, target: Target) -> str | None:
        """Why data with this relocation cannot be written out."""
        other = target.region
        if kind == _R_64:
            is_callable = other.name == describe_relocation(IRELATIVE)
            return other.name if other.kind == "unsupported" and not is_callable else None
        if kind not in _PC_RELATIVE:
            return describe_relocation(kind)
        if other is place.region:
            return None
        # A jump table has no name, and serves only a jump, which is resolved or refused.
        is_named = any(place.address in extent for extent in self.named.get(place.region, ()))
        if other.kind == "code" and not is_named:
            return None
        return f"the distance to {other.name} ({describe_relocation(kind)})"

    def _find_routines(self) -> None:
        layout, found = self.layout, []
        for index, section in self.sections.items():
            if section.name in (".init", ".fini") and section["sh_size"]:
                target = layout.unsupported(f"code in the section {section.name}")
                found.append((False, Routine(target, USUAL_PRIORITY)))
            elif name := _ROUTINES.fullmatch(section.name):
                is_old = name[1] in ("ctors", "dtors")  # these count and run backwards
                priority = int(name[2]) if name[2] else 0 if is_old else USUAL_PRIORITY
                priority = USUAL_PRIORITY - priority if is_old else priority
                priority = 0 if name[1] == "preinit_array" else priority
                start = self.starts[index].address
                extent = range(start, start + section["sh_size"])
                places = sorted((at for at in layout.pointers if at in extent), reverse=is_old)
                is_final = name[1] in ("fini_array", "dtors")
                found += [(is_final, Routine(layout.pointers[at], priority)) for at in places]
        found.sort(key=lambda pair: pair[1].priority)
        layout.constructors = [routine for is_final, routine in found if not is_final]
        layout.destructors = [routine for is_final, routine in reversed(found) if is_final]
