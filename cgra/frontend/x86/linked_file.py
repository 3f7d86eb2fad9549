"""An executable or a shared library, as the dynamic linker would load it at its own address."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from elftools.elf.constants import P_FLAGS, SH_FLAGS

from cgra.arch.errors import InputError
from cgra.frontend.x86.layout import (
    IRELATIVE,
    Layout,
    Region,
    Routine,
    Target,
    describe_relocation,
    usable_alignment,
)

# The relocation types of the x86-64 psABI.
_R_NONE, _R_64, _R_COPY, _R_GLOB_DAT, _R_JUMP_SLOT, _R_RELATIVE = 0, 1, 5, 6, 7, 8
# A library starts before the program that uses it, whose own priorities begin at 101.
_PRIORITY = 100
_LARGEST_WHOLE = 1 << 30
_LINE_BYTES = 64
_DF_1_PIE = 1 << 27


def load_linked(layout: Layout, elf: Any, is_whole: bool) -> None:
    segments = [_region(elf, segment) for segment in elf.iter_segments("PT_LOAD")]
    for segment in elf.iter_segments("PT_GNU_RELRO"):
        layout.fixed.append(range(segment["p_vaddr"], segment["p_vaddr"] + segment["p_memsz"]))
    for region in [_joined(layout, segments)] if is_whole else segments:
        layout.add(region)
    for section in elf.iter_sections():
        extent = range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
        if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:
            layout.code.append(extent)
        elif section.name in (".dynamic", ".got", ".got.plt"):
            layout.dynamic.append(extent)
    layout.code = layout.code or [_extent(region) for region in segments if region.kind == "code"]
    _read_symbols(layout, elf)
    dynamic = next(elf.iter_segments("PT_DYNAMIC"), None)
    tables = dynamic.get_relocation_tables() if dynamic else {}
    # A static executable has only the slots of its indirect functions.
    found = tables.values() or elf.iter_sections("SHT_RELA")
    entries = [entry.entry for table in found for entry in table.iter_relocations()]
    for entry in sorted(entries, key=lambda entry: entry.get("r_info_type") != _R_COPY):
        if tables or entry["r_info_type"] == IRELATIVE:
            _bind(layout, entry, dynamic)
    _find_routines(layout, elf, dynamic)


def needed_libraries(elf: Any) -> list[str]:
    segments = elf.iter_segments("PT_DYNAMIC")
    return [tag.needed for segment in segments for tag in segment.iter_tags("DT_NEEDED")]


def check_program(path: Path, elf: Any) -> None:
    """Refuse a file that is not a dynamically linked program."""
    if any(True for _ in elf.iter_segments("PT_INTERP")):
        return
    if elf["e_type"] == "ET_REL" or needed_libraries(elf) or not _is_executable(elf):
        kind = "an object file" if elf["e_type"] == "ET_REL" else "a library"
        raise InputError(
            f"{path}: it is {kind}, not a program; "
            "give --function, or --address for a stripped file"
        )
    raise InputError(
        f"{path}: it is linked statically, so its C library makes system calls of its own; "
        "link it dynamically (without -static), or give --function"
    )


def _is_executable(elf: Any) -> bool:
    segments = elf.iter_segments("PT_DYNAMIC")
    flags = (tag["d_val"] for segment in segments for tag in segment.iter_tags("DT_FLAGS_1"))
    return elf["e_type"] == "ET_EXEC" or any(flag & _DF_1_PIE for flag in flags)


def load_program(layout: Layout, elf: Any) -> None:
    """Add what only a whole program has: its threads' variables, and what it offers libraries."""
    for segment in elf.iter_segments("PT_TLS"):
        alignment = usable_alignment(segment["p_align"])
        size = segment["p_memsz"] + -(segment["p_vaddr"] + segment["p_memsz"]) % alignment
        content = bytearray(segment.data())
        layout.thread = Region("tls", "thread", segment["p_vaddr"], size, content, alignment)
    for dynamic in elf.iter_segments("PT_DYNAMIC"):
        symbols = list(dynamic.iter_symbols())
        strong = {x.name for x in symbols if x["st_info"]["bind"] == "STB_GLOBAL"}
        layout.exported = [x for x in layout.symbols if x.is_global and x.name in strong]
        for symbol in symbols:
            # The address of a weak function is tested for null, so it has to stay the library's.
            region = layout.outside.get(symbol.name)
            if region and symbol["st_info"]["type"] == "STT_FUNC" and not region.is_weak:
                layout.imported_functions.add(region.start)
    for section in elf.iter_sections():
        if section["sh_type"] in ("SHT_INIT_ARRAY", "SHT_FINI_ARRAY", "SHT_PREINIT_ARRAY"):
            layout.dynamic.append(
                range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            )


def _read_symbols(layout: Layout, elf: Any) -> None:
    for table in (*elf.iter_sections("SHT_SYMTAB"), *elf.iter_sections("SHT_DYNSYM")):
        for symbol in table.iter_symbols():
            address = symbol["st_value"]
            if isinstance(symbol["st_shndx"], int):
                layout.note(symbol, address)
            elif symbol["st_shndx"] == "SHN_UNDEF" and address and table.name == ".dynsym":
                # Code at fixed addresses takes a stub's address for that of the function.
                layout.copies.append((range(address, address + 1), layout.imported(symbol).region))
    if any(symbol.name == "__libc_start_main" for symbol in layout.symbols):
        # It has a C library of its own, whose variables must not replace those of the host's.
        layout.symbols = [replace(symbol, is_global=False) for symbol in layout.symbols]
    layout.symbols = list(dict.fromkeys(layout.symbols))


def _extent(region: Region) -> range:
    return range(region.start, region.start + region.size)


def _region(elf: Any, segment: Any) -> Region:
    region = Region("rodata", "constant", segment["p_vaddr"], segment["p_memsz"])
    region.content = bytearray(segment.data())
    # The segment's own alignment is a page's at least, whatever it holds.
    inside = filter(segment.section_in_segment, elf.iter_sections())
    stated = [section["sh_addralign"] for section in inside if section["sh_size"]]
    region.alignment = max(_LINE_BYTES, *map(usable_alignment, stated or [segment["p_align"]]))
    if segment["p_flags"] & P_FLAGS.PF_W:
        region.name, region.kind = "data", "writable"
    elif segment["p_flags"] & P_FLAGS.PF_X:
        region.name, region.kind = "text", "code"
    return region


def _joined(layout: Layout, segments: list[Region]) -> Region:
    alignment = max(segment.alignment for segment in segments)
    whole = Region("file", "writable", segments[0].start, alignment=alignment)
    for segment in segments:
        offset = segment.start - whole.start
        if not whole.size <= offset <= _LARGEST_WHOLE:
            raise ValueError("its segments are out of order, or far apart")
        whole.content = whole.content.ljust(offset, b"\0") + segment.content
        whole.size = offset + segment.size
        if segment.kind != "writable":
            layout.fixed.append(_extent(segment))
    return whole


def _bind(layout: Layout, entry: Any, dynamic: Any) -> None:
    place, kind = entry["r_offset"], entry.get("r_info_type", _R_RELATIVE)
    word = layout.target(place)
    if word is None or kind == _R_NONE:
        return
    addend = entry.get("r_addend", int.from_bytes(layout.read(word, 8), "little"))
    if kind == _R_COPY:
        symbol = dynamic.get_symbol(entry["r_info_sym"])
        copied = range(place, place + symbol["st_size"])
        layout.copies.append((copied, layout.imported(symbol).region))
        return
    if kind == _R_RELATIVE:
        target = layout.target(addend) or layout.unsupported("an address outside the file")
    elif kind in (_R_64, _R_GLOB_DAT, _R_JUMP_SLOT):
        target = _resolve(layout, dynamic.get_symbol(entry["r_info_sym"]))
        target = Target(target.region, target.address + addend)
    else:
        target = layout.unsupported(describe_relocation(kind))
    layout.pointers[place] = target
    if kind in (_R_GLOB_DAT, _R_JUMP_SLOT) or any(place in table for table in layout.dynamic):
        layout.fixed.append(range(place, place + 8))
    elif layout.is_code(place):
        layout.references[place] = layout.unsupported(f"{describe_relocation(kind)} in code"), True
    elif target.region.kind == "unsupported":
        is_callable = target.region.name == describe_relocation(IRELATIVE)
        word.region.flaw = word.region.flaw if is_callable else target.region.name


def _resolve(layout: Layout, symbol: Any) -> Target:
    if symbol["st_shndx"] == "SHN_UNDEF" and symbol.name:
        return layout.imported(symbol)
    if symbol["st_info"]["type"] == "STT_LOOS":
        return layout.unsupported(describe_relocation(IRELATIVE))
    target = layout.target(symbol["st_value"]) if isinstance(symbol["st_shndx"], int) else None
    return target or layout.unsupported(f"an absolute symbol ({symbol.name})")


def _find_routines(layout: Layout, elf: Any, dynamic: Any) -> None:
    """The dynamic section says where they are. In a static executable, the sections do."""
    tags = {tag["d_tag"]: tag["d_val"] for tag in dynamic.iter_tags()} if dynamic else {}
    for section in () if dynamic else elf.iter_sections():
        name = f"DT_{section.name[1:].upper()}"
        tags |= {name: section["sh_addr"], f"{name}SZ": section["sh_size"]}

    def single(name: str) -> list[Target | None]:
        return [layout.target(tags[name])] if name in tags else []

    def array(name: str) -> list[Target | None]:
        table = layout.target(tags[name]) if name in tags else None
        if table is None:
            return []
        end = min(table.address + tags[f"{name}SZ"], table.region.start + len(table.region.content))
        return [_pointer(layout, Target(table.region, at)) for at in range(table.address, end, 8)]

    first = array("DT_PREINIT_ARRAY") + single("DT_INIT") + array("DT_INIT_ARRAY")
    last = array("DT_FINI_ARRAY")[::-1] + single("DT_FINI")
    layout.constructors = [Routine(target, _PRIORITY) for target in first if target]
    layout.destructors = [Routine(target, _PRIORITY) for target in last if target]


def _pointer(layout: Layout, word: Target) -> Target | None:
    number = int.from_bytes(layout.read(word, 8), "little")
    return layout.pointers.get(word.address) or (layout.target(number) if number else None)
