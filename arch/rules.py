"""The rules between fields: what makes a well-typed description a machine that can be built."""

import difflib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.machine import BANK_WORD_BYTES, LINE_BYTES, Machine
from cgra.arch.ops import MEMORY_CLASSES, OP_CLASSES, OPS, ops_named

MAX_OFFSETS = 24
MAX_PE_TYPES = 256
MAX_CHIP_SCRATCHPAD_BYTES = 1 << 30

_TIMED_CLASSES = tuple(name for name in OP_CLASSES if name not in ("control", *MEMORY_CLASSES))

Key = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    key: Key
    message: str
    against: tuple[Key, ...] = ()  # the other parties to a conflict


def key_text(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]


def likely_fix(word: str, choices: Iterable[str]) -> str:
    """The choice that `word` most resembles, or else all of them, as the end of a message."""
    choices = list(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"did you mean {close[0]!r}?" if close else f"the choices are {', '.join(choices)}"


def first_problem(machine: Machine) -> Problem | None:
    # In this order: the last lays the fabric out, which relies on the others.
    rules = (_tiling, _pe_types, _latencies, _memory_units, _scratchpad, _offsets, _connection)
    return next((problem for rule in rules for problem in rule(machine)), None)


def _tiling(machine: Machine) -> Iterator[Problem]:
    for side in ("rows", "columns"):
        whole, part = getattr(machine.array, side), getattr(machine.cluster, side)
        if whole % part:
            divisors = ", ".join(str(n) for n in range(1, whole + 1) if whole % n == 0)
            yield Problem(
                ("cluster", side),
                f"clusters of {part} {side} do not tile an array of {whole}; "
                f"set cluster.{side} to one of {divisors}",
                (("array", side),),
            )


def _unknown_op(key: Key, name: str) -> Problem:
    names = [*OP_CLASSES, *OPS]
    widths = [known for known in names if known in (f"{name}32", f"{name}64")]
    fix = likely_fix(name, widths or difflib.get_close_matches(name, names) or OP_CLASSES)
    return Problem(key, f"{name!r} is not an operation or a class of operations; {fix}")


def _pe_types(machine: Machine) -> Iterator[Problem]:
    if len(machine.pe_types) > MAX_PE_TYPES:
        yield Problem(("pe_types",), f"more than the limit of {MAX_PE_TYPES} types")
    rows, columns = machine.cluster.rows, machine.cluster.columns
    sides = (("cluster", "rows"), ("cluster", "columns"))
    for type_name, pe_type in machine.pe_types.items():
        for field, names in (("ops", pe_type.ops), ("without", pe_type.without)):
            for number, name in enumerate(names):
                if not ops_named(name):
                    yield _unknown_op(("pe_types", type_name, field, number), name)
        key, where = ("pe_types", type_name, "where"), pe_type.where
        if isinstance(where, int) and where > rows * columns:
            message = f"{where} PEs are more than the {rows * columns} of a cluster; ask for fewer"
            yield Problem(key, message, sides)
        for number, (row, column) in enumerate(where if isinstance(where, tuple) else ()):
            if not (0 <= row < rows and 0 <= column < columns):
                message = (
                    f"[{row}, {column}] is outside the cluster, "
                    f"whose places run from [0, 0] to [{rows - 1}, {columns - 1}]"
                )
                yield Problem((*key, number), message, sides)


def _latencies(machine: Machine) -> Iterator[Problem]:
    for name in machine.latency:
        key, ops = ("latency", name), ops_named(name)
        if not ops:
            yield _unknown_op(key, name)
        elif ops[0].is_memory:
            yield Problem(key, "set scratchpad.latency or main_memory.latency for memory accesses")
        elif ops[0].op_class == "control":
            yield Problem(key, "control operations always take one cycle; remove this key")
    # Whether or not a PE offers the class, the controllers do.
    for name in _TIMED_CLASSES:
        if name not in machine.latency:
            yield Problem(("latency", name), "missing; every class of arithmetic needs a latency")


def _memory_units(machine: Machine) -> Iterator[Problem]:
    units, rows, columns = machine.memory_units, machine.cluster.rows, machine.cluster.columns
    if units.count > 2 * (rows + columns):
        yield Problem(
            ("memory_units", "count"),
            f"{units.count} units do not fit around a {rows}×{columns} cluster; "
            f"set memory_units.count to at most {2 * (rows + columns)}",
            (("cluster", "rows"), ("cluster", "columns")),
        )
    for subset, superset in (("indexed", "count"), ("direct", "indexed")):
        some, among = getattr(units, subset), getattr(units, superset)
        if some > among:
            yield Problem(
                ("memory_units", subset),
                f"{some} {subset} units must be among the {among} of memory_units.{superset}; "
                f"set memory_units.{subset} to at most {among}",
                (("memory_units", superset),),
            )


def _scratchpad(machine: Machine) -> Iterator[Problem]:
    size, banks = machine.scratchpad.size, machine.scratchpad.banks
    if banks.bit_count() != 1:
        above = 1 << banks.bit_length()
        message = f"{banks} is not a power of two; use {above // 2} or {above}"
        yield Problem(("scratchpad", "banks"), message)
    step = max(LINE_BYTES, banks * BANK_WORD_BYTES)
    if size % step:
        yield Problem(
            ("scratchpad", "size"),
            f"{size} bytes do not make whole lines and {banks} equal banks; "
            f"make the size a multiple of {step}, such as {size - size % step + step}",
            (("scratchpad", "banks"),),
        )
    if size * machine.clusters > MAX_CHIP_SCRATCHPAD_BYTES:
        yield Problem(
            ("scratchpad", "size"),
            f"{machine.clusters} scratchpads of {size} bytes pass the limit of "
            f"{MAX_CHIP_SCRATCHPAD_BYTES >> 30} GiB a chip; use smaller ones or fewer clusters",
            tuple((grid, side) for grid in ("array", "cluster") for side in ("rows", "columns")),
        )


def _offsets(machine: Machine) -> Iterator[Problem]:
    offsets, key = machine.links.topology, ("links", "topology")
    if isinstance(offsets, str):
        return
    if len(offsets) > MAX_OFFSETS:
        yield Problem(key, f"more than the limit of {MAX_OFFSETS} offsets")
    for number, offset in enumerate(offsets):
        if offset == (0, 0):
            yield Problem((*key, number), "[0, 0] links a PE to itself; remove it")
        if offset in offsets[:number]:
            message = f"{list(offset)} is listed twice; links.tracks makes parallel links"
            yield Problem((*key, number), message)


def _connection(machine: Machine) -> Iterator[Problem]:
    if isinstance(machine.links.topology, str):
        return  # each named topology contains the mesh
    fabric = build_fabric(machine.model_copy(update={"pe_types": {}}))  # only its links matter
    for outward in (True, False):
        reached = _reached_from_corner(fabric, outward)
        for tile in fabric.pes:
            if tile.index not in reached:
                ends = (fabric.pes[0], tile) if outward else (tile, fabric.pes[0])
                yield Problem(
                    ("links", "topology"),
                    f"no path leads from {ends[0].name} to {ends[1].name}; "
                    "add offsets so that every PE reaches every other",
                    (("cluster", "rows"), ("cluster", "columns")),
                )


def _reached_from_corner(fabric: Fabric, outward: bool) -> set[int]:
    reached, frontier = {0}, [0]
    while frontier:
        tile = fabric.tiles[frontier.pop()]
        if outward:
            beyond = {fabric.links[link].target for link in tile.outputs}
        else:
            beyond = {fabric.links[link].source for link in tile.inputs}
        frontier += beyond - reached
        reached |= beyond
    return reached
