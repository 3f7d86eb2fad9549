"""The bookkeeping behind `__cgra_extent` (extent.c), added once the optimiser has finished."""

import io
import re
import struct

from elftools.elf.elffile import ELFFile

from cgra.llvm.listing import LOCAL, Function, Listing, split_list, split_result

EXTENT_SYMBOL = "__cgra_extent"

_TABLE_SECTION = ".cgra.globals"
_RANGE = struct.Struct("<II")
_DEPTH = "@__cgra_stack_depth"
# After these the stack pointer is higher than it was, without a return.
_UNWINDS = re.compile(r"= landingpad |call .*@(llvm\.stackrestore|\w*setjmp\()")


def track_stack_arrays(text: str) -> str:
    listing = Listing(text)
    for function in listing.definitions():
        if not any("musttail " in line for line in function.body):
            _track(function)
    listing.top.append(f"{_DEPTH} = external dso_local global i64")
    listing.add_functions("declare void @__cgra_track(ptr, i64)\ndeclare void @__cgra_prune()")
    return str(listing)


def _track(function: Function) -> None:
    tracked: set[str] = set()
    for name, rest in map(split_result, function.body):
        # A lone number that escapes, as to scanf, is no table; its extent stays unknown.
        is_array = re.match(r"alloca (?!\w+, align)", rest)
        if name and is_array and function.escapes(*function.derived_pointers(name)):
            tracked.add(name)
    body = []
    for index, line in enumerate(function.body):
        name, rest = split_result(line)
        if name in tracked:
            body += _padded_array(name, rest, f"%cgra.array.{index}")
            continue
        if "@llvm.lifetime." in line and tracked & set(LOCAL.findall(line)):
            continue  # so that it shares its place with no other array
        if tracked and rest.startswith(("ret ", "resume ")):
            body.append(f"  store i64 %cgra.depth, ptr {_DEPTH}")
        body.append(line)
        if _UNWINDS.search(line):
            body.append("  call void @__cgra_prune()")
    if tracked:
        body.insert(0 if body[0].startswith(" ") else 1, f"  %cgra.depth = load i64, ptr {_DEPTH}")
    function.body = body


def _padded_array(name: str, alloca: str, stem: str) -> list[str]:
    kind, *options = split_list(alloca.removeprefix("alloca "))[0]
    alignment = next(option.split()[1] for option in options if option.startswith("align "))
    count = "i64 1" if options[0].startswith("align ") else options[0]
    lines = [
        f"{stem}.end = getelementptr {kind}, ptr null, {count}",
        f"{stem}.bytes = ptrtoint ptr {stem}.end to i64",
    ]
    if count == "i64 1":
        lines.append(f"{stem} = alloca <{{ [{alignment} x i8], {kind}, i8 }}>, align {alignment}")
    else:
        lines.append(f"{stem}.padded = add i64 {stem}.bytes, {int(alignment) + 1}")
        lines.append(f"{stem} = alloca i8, i64 {stem}.padded, align {alignment}")
    lines.append(f"{name} = getelementptr i8, ptr {stem}, i64 {alignment}")
    lines.append(f"call void @__cgra_track(ptr {name}, i64 {stem}.bytes)")
    return [f"  {line}" for line in lines]


def list_globals(assembly: str) -> str:
    """Put a byte after each variable, and a table of them all at the end."""
    lines, table = [], []
    is_data, label = False, None
    for line in assembly.split("\n"):
        if match := re.match(r"\t(?:\.section\t)?(\.(?:text|s?(?:data|bss|rodata)|t?\w+))", line):
            if line.startswith("\t.section") or line.strip() in (".text", ".data", ".bss"):
                is_data = bool(re.fullmatch(r"\.s?(data|bss|rodata)", match[1]))
                if is_data and re.search(r',"aMS?",', line):
                    line = '\t.section\t.rodata,"a"'  # the linker would merge the gaps away
        elif match := re.match(r'([^\s"]+|"[^"]*"):', line):
            label = match[1]
        lines.append(line)
        if is_data and (size := re.match(r"\t\.size\t(.*), (\d+)$", line)) and size[1] == label:
            lines.append("\t.zero\t1")
            table.append(f"\t.word\t{label}, {label} + {size[2]}")
    return "\n".join(
        [
            *lines,
            f'\t.section\t{_TABLE_SECTION},"a"',
            "\t.p2align\t3",
            "\t.globl\t__cgra_globals, __cgra_globals_end",
            "__cgra_globals:",
            *table,
            "__cgra_globals_end:\n",
        ]
    )


def sort_globals(executable: bytes) -> bytes:
    """Sort the table, now that the linker has chosen the addresses."""
    section = ELFFile(io.BytesIO(executable)).get_section_by_name(_TABLE_SECTION)
    if section is None:
        return executable
    table = b"".join(_RANGE.pack(*span) for span in sorted(_RANGE.iter_unpack(section.data())))
    start = section["sh_offset"]
    return executable[:start] + table + executable[start + len(table) :]
