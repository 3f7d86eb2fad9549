"""A kernel as an ordinary function that runs a whole launch.

It takes the kernel's arguments, then `FIGURES`, then the array's scratch arrays. The baseline needs
other arrays, and makes its own.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from cgra.frontend.opencl.atomics import updated_buffers
from cgra.frontend.opencl.code import Code
from cgra.frontend.opencl.front import Kernel, Unit
from cgra.frontend.opencl.idle import idle_edge
from cgra.frontend.opencl.items import Items, Row
from cgra.frontend.opencl.ndrange import DIMENSIONS, FIGURES, ID_LIMIT
from cgra.frontend.opencl.pieces import write_piece
from cgra.frontend.opencl.prepare import QUERY
from cgra.frontend.opencl.regions import RETURN, Region, Regions
from cgra.frontend.opencl.storage import Scratch, Storage, array_of
from cgra.frontend.opencl.variance import EVERY, LOCALS, Variance, is_barrier
from cgra.llvm.listing import Call, Function, Listing
from cgra.llvm.loop_marks import ATOMIC, GROUP_BYTES
from cgra.llvm.module import Module

# A larger private array is shared by the work-items in turn, unless it must outlast a barrier.
_LARGEST_PRIVATE_BYTES = 1024
# Barriers cut one loop into several short ones. On a processor, unrolling wins their overhead back.
_REGION_UNROLL = 16
# The longest chain of operations that is computed again, to save keeping its value over a barrier.
_ARRAY_REPEAT, _PROCESSOR_REPEAT = 64, 6
_DIVERGED = "only some work-items of a group reach this barrier"


@dataclass(frozen=True)
class Entry:
    function: Function
    scratch: list[Scratch]
    rank: int  # a launch may have more than one work-item in this many dimensions


class EntryBuilder:
    def __init__(
        self,
        unit: Unit,
        module: Module,
        listing: Listing,
        kernel: Kernel,
        known: Mapping[str, int],
        parallel: bool,
    ) -> None:
        """`module` and `listing` are the same prepared text. `known` are the fixed figures, and
        the fixed sizes of __local arguments, as "name.bytes".

        For a processor, groups run in turn and reuse one group's memory. If `parallel`, each has
        its own, and where the barriers allow it a region runs over all groups at once.
        """
        self.listing, self.kernel, self.known, self.parallel = listing, kernel, known, parallel
        self.function = function = module.functions[kernel.name]
        self.header = listing.functions[f"@{kernel.name}"].header
        self.instructions = list(function.instructions())
        self.barriers = [
            instruction for instruction in self.instructions if is_barrier(instruction)
        ]
        self.code, self.prologue = Code(), Code()
        scratch: dict[str, Scratch] = {}
        self.arguments = self._arguments(scratch)
        for name in unit.local_variables:
            if name[1:] in module.references[kernel.name]:
                size = module.globals[name].type.size
                scratch[name] = Scratch(name.split(".", 1)[1], size, "group")
        self.rank, self.items = self._items(has_groups=bool(self.barriers or scratch))
        buffers = {*(parameter.name for parameter in function.parameters), *scratch}
        updated = updated_buffers(function, buffers)
        self.independent, self.updated = updated is not None, updated or set()

        variance = Variance(function, scratch)
        self.is_wide = parallel and not any(variance.control[x.block] for x in self.barriers)
        repeat = _ARRAY_REPEAT if parallel else _PROCESSOR_REPEAT if self.barriers else 1
        self.regions = Regions(variance, EVERY if self.is_wide else LOCALS, repeat)
        # A pointer that comes back from memory no longer shows which buffer it leads into.
        if self.updated and any(self.regions.types[x].kind == "ptr" for x in self.regions.homes):
            self.independent = False
        at_once = ("group",) * parallel + ("local",) * bool(parallel or self.barriers)
        self.storage = Storage(scratch | self._private_arrays(), self.regions, self.items, at_once)

    def _arguments(self, scratch: dict[str, Scratch]) -> list[str]:
        """The arguments as they are declared. Those that are __local join `scratch`."""
        declared = []
        for own, described in zip(self.function.parameters, self.kernel.parameters, strict=True):
            name, type_ = own.name, own.type.text
            if described["space"] == "local":
                size = self.known.get(f"{described['name']}.bytes", described["name"])
                scratch[name] = Scratch(described["name"], size, "group")
                declared.append(f"i32 {name}.bytes")
            elif own.type.kind == "vector":
                self.prologue.add(f"{name} = load {type_}, ptr {name}.value, align 4")
                declared.append(f"ptr {name}.value")
            else:
                is_apart = described.get("restrict") or described["space"] == "value"
                declared.append(f"{type_}{' noalias' * is_apart} {name}")
        return declared

    def _private_arrays(self) -> dict[str, Scratch]:
        arrays = {}
        for instruction in self.instructions:
            if instruction.op != "alloca":
                continue
            if self.barriers or instruction.element.size <= _LARGEST_PRIVATE_BYTES:
                arrays[instruction.name] = Scratch(
                    instruction.name[1:], instruction.element.size, "item"
                )
            else:
                self.prologue.add(
                    instruction.text.replace(instruction.name, array_of(instruction.name), 1)
                )
                self.independent = False
        return arrays

    def _items(self, has_groups: bool) -> tuple[int, Items]:
        known = self.known
        queries = {instruction.callee.removeprefix(QUERY) for instruction in self.instructions}
        ids = [x for x in queries if re.fullmatch(r"(item|local|group)\d", x)]
        rank = len(DIMENSIONS) if "work_dim" in known else max([1, *(int(x[-1]) + 1 for x in ids)])
        figures = {}
        for name in FIGURES:
            if name in known:
                figures[name] = str(known[name])
            elif name != "work_dim" and int(name[-1]) >= rank and "offset" not in name:
                figures[name] = "1"
            else:
                figures[name] = self.prologue.value(f"zext nneg i32 %cl.{name} to i64", name)
        grouped = {int(name[-1]) for name in ids if not name.startswith("item")}
        grouped |= set(DIMENSIONS) if has_groups else set()
        # As in C, the optimiser widens an int together with the indices that are made from it.
        counter_type = "i64" if self.parallel else "i32"
        return rank, Items(self.listing, self.code, figures, grouped, counter_type)

    def build(self, apart: bool) -> Entry:
        """Builds the entry function.

        If the buffers are expected to be `apart`, the regions may make one nest.
        """
        is_steady = all(other.steers or len(other.exits) < 2 for other in self.regions.regions)
        is_one_nest = self.barriers and self.is_wide and self.independent and is_steady and apart
        group_bytes = self.storage.group_bytes() if is_one_nest else {}

        code, start = self.code, self._location(self.header.after, "scopeLine")
        outer = self.items.loops(() if self.is_wide else ("group",), start, self.independent)
        with self.items.launch(start) if group_bytes else outer:
            code.add(f"br label {_top(self.regions.regions[0].start)}")
            for region in self.regions.regions:
                code.begin(_top(region.start))
                self._region(region, start)
            code.begin(_top(RETURN))
        self._report_divergence(start)
        if not self.parallel:
            self.storage.allocate_one_group(self.prologue)
        code.add("ret void")

        body = ["cl.entry:", *self.storage.allocations(), *self.prologue.lines, *code.lines]
        function = Function(self._header(group_bytes), body)
        return Entry(function, list(self.storage.scratch.values()), self.rank)

    def _header(self, group_bytes: Mapping[str, int]) -> Call:
        bounds = {name: f"{int('offset' not in name)}, {-ID_LIMIT - 1}" for name in FIGURES}
        arguments = [*self.arguments, *(f"i32 range(i32 {bounds[x]}) %cl.{x}" for x in FIGURES)]
        for index, argument in enumerate(arguments):
            type_, _, name = argument.rpartition(" ")
            arguments[index] = f"{type_} {ATOMIC} {name}" if name in self.updated else argument
        for name in self.storage.scratch if self.parallel else ():
            mark = f' "{GROUP_BYTES}{group_bytes[name]}"' if group_bytes else ""
            mark += f" {ATOMIC}" * (name in self.updated)
            arguments.append(f"ptr noalias{mark} {array_of(name)}")
        subprogram = re.findall(r"!dbg !\d+", self.header.after)[0]
        # A loop that became a call of memcpy would lose its mark, and its elements' type.
        kept = ' "no-builtins"' * self.parallel
        after = f" noinline nounwind{kept} {subprogram}"
        return Call("define weak void ", self.header.callee, arguments, after)

    def _location(self, text: str, key: str = "line") -> str:
        """A new DILocation in the kernel, on the line of the node that `text` refers to."""
        subprogram = re.findall(r"!dbg (!\d+)", self.header.after)[0]
        node = self.listing.debug_fields(text)
        while "inlinedAt" in node and "inlinedAt" in self.listing.fields(node["inlinedAt"]):
            node = self.listing.fields(node["inlinedAt"])
        line = node.get(key, node.get("line", "0"))
        return self.listing.add_metadata(f"!DILocation(line: {line}, scope: {subprogram})")

    def _region(self, region: Region, kernel_start: str) -> None:
        code, regions, storage = self.code, self.regions, self.storage
        live = [name for name in regions.types if name in regions.live[region.start]]
        # Read before any work-item replaces them.
        uniform = {name: storage.saved(name) for name in live if name in regions.uniform}
        choices = [storage.slot(f"%cl.{name}", "i32") for name in ("least", "most")]
        code.add(f"store i32 -1, {choices[0]}", f"store i32 0, {choices[1]}")
        exits = sorted(region.exits, key=lambda target: target != RETURN)
        labels = {label: code.fresh(label) for label in region.pieces}
        leaves = {target: code.fresh("leave") for target in exits}
        texts = (x.text for label in region.pieces for x in regions.pieces[label].instructions)
        first = next((x for x in texts if self.listing.debug_fields(x).get("line", "0") > "0"), "")
        location = self._location(first) if first and self.barriers else kernel_start

        kinds = ("group", "local") if self.is_wide else ("local",)
        idle = None if self.parallel else idle_edge(regions, region)
        goes_on = storage.slot("%cl.goes_on", "i1") if idle else None
        row = Row(goes_on, _REGION_UNROLL if self.barriers and not self.parallel else 0)
        with self.items.loops(() if region.steers else kinds, location, self.independent, row):
            if idle:
                code.add(f"store i1 true, {goes_on}")
            for name in live:
                storage.write(name, uniform.get(name) or storage.saved(name))
            code.add(f"br label {labels[region.start]}")
            targets = {target: _top(target) for target in exits} if region.steers else leaves
            for label in region.pieces:
                code.begin(labels[label])
                if label == idle:
                    code.add(f"store i1 false, {goes_on}")
                write_piece(regions.pieces[label], labels | targets, storage)
            if region.steers:
                return
            done, written = code.fresh("done"), regions.written(region)
            for number, target in enumerate(exits):
                code.begin(leaves[target])
                for name in regions.types:
                    if name in written and name in regions.live[target]:
                        storage.save(name)
                for slot, extreme in zip(choices, ("umin", "umax"), strict=True):
                    so_far = code.value(f"load i32, {slot}")
                    now = code.value(f"call i32 @llvm.{extreme}.i32(i32 {so_far}, i32 {number})")
                    code.add(f"store i32 {now}, {slot}")
                code.add(f"br label {done}")
            code.begin(done)
        self._dispatch(region, exits, choices)

    def _dispatch(self, region: Region, exits: list[str], choices: list[str]) -> None:
        """Branches to the exit that the work-items chose.

        If the work-items disagree, the launch goes on as some of them wish, and then fails.
        """
        code = self.code
        if len(exits) < 2:
            code.add(f"br label {_top(exits[0])}" if exits else "unreachable")
            return
        least, most = (code.value(f"load i32, {slot}") for slot in choices)
        reached = (self.regions.pieces[label].barrier for label in region.pieces)
        barrier = next(filter(None, reached), self.barriers[0])
        line = self.listing.fields(self._location(barrier.text))["line"]
        differ = code.value(f"icmp ne i32 {least}, {most}")
        slot = self.storage.slot("%cl.diverged", "i32")
        fault = code.value(f"select i1 {differ}, i32 {line}, i32 0")
        so_far = code.value(f"load i32, {slot}")
        worst = code.value(f"call i32 @llvm.umax.i32(i32 {so_far}, i32 {fault})")
        cases = " ".join(f"i32 {n}, label {_top(target)}" for n, target in enumerate(exits) if n)
        code.add(f"store i32 {worst}, {slot}")
        code.add(f"switch i32 {least}, label {_top(exits[0])} [ {cases} ]")

    def _report_divergence(self, location: str) -> None:
        if "%cl.diverged" not in self.storage.slots:
            return
        code, name = self.code, f"@{self.kernel.name}.diverged"
        file = self.kernel.place.rsplit(":", 1)[0].replace("%", "%%")
        message = f"{file}:%d: {_DIVERGED}\n\0".encode()
        escaped = "".join(f"\\{byte:02X}" for byte in message)
        self.listing.top.append(f'{name} = private constant [{len(message)} x i8] c"{escaped}"')
        self.listing.add_functions("declare i32 @dprintf(i32, ptr, ...)\ndeclare void @exit(i32)")
        line = code.value("load i32, ptr %cl.diverged")
        code.add(f"switch i32 {line}, label %cl.fail [ i32 0, label %cl.succeed ]")
        code.begin("%cl.fail")
        code.value(f"call i32 (i32, ptr, ...) @dprintf(i32 2, ptr {name}, i32 {line})")
        code.add(f"call void @exit(i32 1), !dbg {location}")
        code.enter("%cl.succeed")


def _top(start: str) -> str:
    return f"%cl.region.{start.lstrip('%')}"
