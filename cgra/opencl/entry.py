"""A kernel as an ordinary function that runs a whole launch.

It takes the kernel's arguments, then `FIGURES`, then its scratch arrays. Every variable has a
stack slot here; the optimiser turns them back into values.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from cgra.frontend.listing import NAME, Call, Function, Listing, split_list
from cgra.ir.module import Instruction, Module
from cgra.opencl.front import Kernel, Unit
from cgra.opencl.items import Code, Items, Scratch
from cgra.opencl.ndrange import DIMENSIONS, FIGURES, ID_LIMIT
from cgra.opencl.prepare import QUERY
from cgra.opencl.regions import RETURN, Piece, Region, Regions, incoming
from cgra.opencl.variance import EVERY, LOCALS, Variance, is_barrier, is_ordered

# A larger private array is shared by the work-items in turn, unless it must outlast a barrier.
_LARGEST_PRIVATE_BYTES = 1024
_ANY_NAME = re.compile(rf"[%@]{NAME}")
# What holds of one work-item's run, or of a stack that it no longer has.
_DROPPED = re.compile(r", !(?:noalias|alias\.scope) !\d+|\btail (?=call)|(?<=[de] )volatile ")
_UNDEFINED = re.compile(r"(?<= )(?:poison|undef)\b")
_DIVERGED = "only some work-items of a group reach this barrier"


@dataclass(frozen=True)
class Entry:
    function: Function
    scratch: list[Scratch]
    rank: int  # a launch may have more than one work-item in this many dimensions


class EntryBuilder:
    def __init__(
        self, unit: Unit, module: Module, listing: Listing, kernel: Kernel, known: Mapping[str, int]
    ) -> None:
        """`module` and `listing` are the same prepared text; `known` are the fixed figures."""
        self.unit, self.module, self.listing, self.kernel = unit, module, listing, kernel
        self.function = function = module.functions[kernel.name]
        self.header = listing.functions[f"@{kernel.name}"].header
        self.instructions = list(function.instructions())
        self.barriers = [each for each in self.instructions if is_barrier(each)]
        self.code, self.prologue = Code(), Code()
        self.scratch: dict[str, Scratch] = {}  # by the name in the kernel that it stands for
        self.arguments = self._arguments()
        for name in unit.local_variables:
            if name[1:] in module.references[kernel.name]:
                size = module.globals[name].type.size
                self.scratch[name] = Scratch(name.split(".", 1)[1], size, "group")
        self.variance = Variance(function, self.scratch)
        self.rank, self.items = self._items(known)
        self.independent = not any(map(is_ordered, self.instructions))
        self.slots: dict[str, str] = {}  # their types

    def _arguments(self) -> list[str]:
        declared = []
        for own, described in zip(self.function.parameters, self.kernel.parameters, strict=True):
            name, type_ = own.name, own.type.text
            if described["space"] == "local":
                self.scratch[name] = Scratch(described["name"], described["name"], "group")
                declared.append(f"i32 {name}.bytes")
            elif own.type.kind == "vector":
                self.prologue.add(f"{name} = load {type_}, ptr {name}.value, align 4")
                declared.append(f"ptr {name}.value")
            else:
                is_apart = described.get("restrict") or described["space"] == "value"
                declared.append(f"{type_}{' noalias' * is_apart} {name}")
        return declared

    def _items(self, known: Mapping[str, int]) -> tuple[int, Items]:
        queries = {each.callee.removeprefix(QUERY) for each in self.instructions}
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
        grouped |= set(DIMENSIONS) if self.barriers or self.scratch else set()
        return rank, Items(self.listing, self.code, figures, grouped)

    def build(self, parallel: bool) -> Entry:
        """For a processor, groups run in turn and reuse one group's memory. If `parallel`, each
        has its own, and where the barriers allow it a region runs over all groups at once."""
        is_wide = parallel and not any(self.variance.control[each.block] for each in self.barriers)
        self.regions = Regions(self.variance, EVERY if is_wide else LOCALS)
        self.inner = ("group", "local") if is_wide else ("local",)
        self.owners = ("group",) if parallel else ()
        self._provide_memory()

        code, start = self.code, self._location(self.header.after, "scopeLine")
        with self.items.loops(() if is_wide else ("group",), start, self.independent):
            code.add(f"br label {_top(self.regions.regions[0].start)}")
            for region in self.regions.regions:
                code.begin(_top(region.start))
                self._region(region, start)
            code.begin(_top(RETURN))
        self._report_divergence(start)
        code.add("ret void")

        slots = [f"  {name} = alloca {type_}" for name, type_ in self.slots.items()]
        slots += [f"  store {type_} zeroinitializer, ptr {x}" for x, type_ in self.slots.items()]
        body = ["cl.entry:", *slots, *self.prologue.lines, *code.lines]
        return Entry(Function(self._header(), body), list(self.scratch.values()), self.rank)

    def _header(self) -> Call:
        bounds = {name: f"{int('offset' not in name)}, {-ID_LIMIT - 1}" for name in FIGURES}
        arguments = [*self.arguments, *(f"i32 range(i32 {bounds[x]}) %cl.{x}" for x in FIGURES)]
        arguments += [f"ptr noalias {_memory(name)}" for name in self.scratch]
        subprogram = re.findall(r"!dbg !\d+", self.header.after)[0]
        # A loop that became a call of memcpy would lose its mark, and its elements' type.
        kept = ' "no-builtins"' * bool(self.owners)
        after = f" noinline nounwind{kept} {subprogram}"
        return Call("define weak void ", self.header.callee, arguments, after)

    def _provide_memory(self) -> None:
        for each in self.instructions:
            if each.op != "alloca":
                continue
            if self.barriers or each.element.size <= _LARGEST_PRIVATE_BYTES:
                self.scratch[each.name] = Scratch(each.name[1:], each.element.size, "item")
            else:
                self.prologue.add(each.text.replace(each.name, _memory(each.name), 1))
                self.independent = False
        for home in dict.fromkeys(self.regions.homes.values()):
            self.scratch[f"{home}.kept"] = Scratch(home[1:], self.regions.types[home].size, "item")

    def _address(self, name: str) -> str:
        """Of the current group's or work-item's part of a scratch array."""
        scratch, code = self.scratch.get(name), self.code
        if scratch is None or not (self.owners or self.barriers):
            return _memory(name)
        size = scratch.size
        if isinstance(size, str):
            size = code.value(f"zext nneg i32 {name}.bytes to i64")
        number = self.items.number(self.owners + ("local",) * (scratch.per == "item"))
        offset = code.value(f"mul nuw nsw i64 {number}, {size}")
        return code.value(f"getelementptr inbounds i8, ptr {_memory(name)}, i64 {offset}")

    def _location(self, text: str, key: str = "line") -> str:
        """A new DILocation in the kernel, on the line of the node that `text` refers to."""
        subprogram = re.findall(r"!dbg (!\d+)", self.header.after)[0]
        node = self.listing.debug_fields(text)
        while "inlinedAt" in node and "inlinedAt" in self.listing.fields(node["inlinedAt"]):
            node = self.listing.fields(node["inlinedAt"])
        line = node.get(key, node.get("line", "0"))
        return self.listing.add_metadata(f"!DILocation(line: {line}, scope: {subprogram})")

    def _slot(self, name: str, type_: str) -> str:
        self.slots[name] = type_
        return f"ptr {name}"

    def _variable(self, name: str, kind: str = "own") -> tuple[str, str]:
        """Its type and slot: the work-item's `own`, or the one that is `shared` by all."""
        type_ = self.regions.types[name].text
        return type_, self._slot(f"{name}.{kind}", type_)

    def _kept(self, name: str) -> str:
        return f"ptr {self._address(f'{self.regions.homes[name]}.kept')}"

    def _region(self, region: Region, kernel_start: str) -> None:
        code, regions = self.code, self.regions
        live = [name for name in regions.types if name in regions.live[region.start]]
        # Read before any work-item replaces them.
        uniform = {
            name: code.value("load {}, {}".format(*self._variable(name, "shared")), name)
            for name in live
            if name in regions.uniform
        }
        choices = [self._slot(f"%cl.{name}", "i32") for name in ("least", "most")]
        code.add(f"store i32 -1, {choices[0]}", f"store i32 0, {choices[1]}")
        exits = sorted(region.exits, key=lambda each: each != RETURN)
        labels = {each: code.fresh(each) for each in region.pieces}
        leaves = {each: code.fresh("leave") for each in exits}
        texts = (x.text for each in region.pieces for x in regions.pieces[each].instructions)
        first = next((x for x in texts if self.listing.debug_fields(x).get("line", "0") > "0"), "")
        location = self._location(first) if first and self.barriers else kernel_start

        with self.items.loops(() if region.steers else self.inner, location, self.independent):
            for name in live:
                type_, slot = self._variable(name)
                value = uniform.get(name) or code.value(f"load {type_}, {self._kept(name)}", name)
                code.add(f"store {type_} {value}, {slot}")
            code.add(f"br label {labels[region.start]}")
            targets = {each: _top(each) for each in exits} if region.steers else leaves
            for each in region.pieces:
                code.begin(labels[each])
                self._piece(regions.pieces[each], labels | targets)
            if region.steers:
                return
            done, written = code.fresh("done"), regions.written(region)
            for number, each in enumerate(exits):
                code.begin(leaves[each])
                self._save([x for x in regions.types if x in written and x in regions.live[each]])
                for slot, extreme in zip(choices, ("umin", "umax"), strict=True):
                    so_far = code.value(f"load i32, {slot}")
                    now = code.value(f"call i32 @llvm.{extreme}.i32(i32 {so_far}, i32 {number})")
                    code.add(f"store i32 {now}, {slot}")
                code.add(f"br label {done}")
            code.begin(done)
        self._dispatch(region, exits, choices)

    def _save(self, names: list[str]) -> None:
        for name in names:
            type_, slot = self._variable(name)
            is_uniform = name in self.regions.uniform
            home = self._variable(name, "shared")[1] if is_uniform else self._kept(name)
            self.code.add(f"store {type_} {self.code.value(f'load {type_}, {slot}')}, {home}")

    def _dispatch(self, region: Region, exits: list[str], choices: list[str]) -> None:
        """If the work-items disagree, the launch goes on as some of them wish, and then fails."""
        code = self.code
        if len(exits) < 2:
            code.add(f"br label {_top(exits[0])}" if exits else "unreachable")
            return
        least, most = (code.value(f"load i32, {slot}") for slot in choices)
        reached = (self.regions.pieces[each].barrier for each in region.pieces)
        barrier = next(filter(None, reached), self.barriers[0])
        line = self.listing.fields(self._location(barrier.text))["line"]
        differ = code.value(f"icmp ne i32 {least}, {most}")
        slot = self._slot("%cl.diverged", "i32")
        fault = code.value(f"select i1 {differ}, i32 {line}, i32 0")
        so_far = code.value(f"load i32, {slot}")
        worst = code.value(f"call i32 @llvm.umax.i32(i32 {so_far}, i32 {fault})")
        cases = " ".join(f"i32 {n}, label {_top(each)}" for n, each in enumerate(exits) if n)
        code.add(f"store i32 {worst}, {slot}")
        code.add(f"switch i32 {least}, label {_top(exits[0])} [ {cases} ]")

    def _report_divergence(self, location: str) -> None:
        if "%cl.diverged" not in self.slots:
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

    def _piece(self, piece: Piece, labels: Mapping[str, str]) -> None:
        code, names = self.code, dict[str, str]()
        for each in piece.instructions:
            if each.name in self.regions.repeatable:
                continue
            if each.op == "phi":
                load = "load {}, {}".format(*self._variable(incoming(each.name)))
                names[each.name] = code.value(load, each.name)
            else:
                self._instruction(each, names)
            if each.name:
                type_, slot = self._variable(each.name)
                code.add(f"store {type_} {names[each.name]}, {slot}")
        for copy in piece.copies:
            type_, slot = self._variable(copy.variable)
            code.add(f"store {type_}{self._translate(f' {copy.text}', names)}, {slot}")
        targets = [f"label {labels[each]}" for each in piece.successors]
        if piece.branch:
            condition = self._translate(piece.branch.text.split(", label")[0], names)
            properties = "".join(re.findall(r", !(?:dbg|llvm\.loop) !\d+", piece.branch.text))
            code.add(f"{condition}, {', '.join(targets)}{properties}")
        else:
            code.add(f"br {targets[0]}")

    def _instruction(self, instruction: Instruction, names: dict[str, str]) -> None:
        name = instruction.name
        text = _DROPPED.sub("", instruction.text.removeprefix(f"{name} = "))
        if instruction.op == "alloca":
            names[name] = self._address(name)
        elif instruction.callee.startswith(QUERY):
            wide = self.items.query(instruction.callee.removeprefix(QUERY))
            names[name] = self.code.value(f"trunc nuw nsw i64 {wide} to i32")
        elif name:
            names[name] = self.code.value(self._translate(text, names), name)
        else:
            self.code.add(self._translate(text, names))

    def _translate(self, text: str, names: dict[str, str]) -> str:
        """With its operands at hand. Nothing is left undefined, for the array to differ in."""

        def operand(found: re.Match[str]) -> str:
            name = found[0]
            if name in names:
                return names[name]
            if name in self.regions.repeatable:
                self._instruction(self.function.definitions[name], names)
            elif name in self.regions.types:
                names[name] = self.code.value("load {}, {}".format(*self._variable(name)), name)
            elif name in self.scratch:
                names[name] = self._address(name)
            return names.get(name, name)

        return self._unfold(_ANY_NAME.sub(operand, _UNDEFINED.sub("zeroinitializer", text)))

    def _unfold(self, text: str) -> str:
        """An address in a __local variable is no longer a constant."""
        starts = list(re.finditer(r"\b(getelementptr(?: inbounds| nuw| nusw)*|ptrtoint) \(", text))
        for found in reversed(starts):
            parts, end = split_list(text, found.end())
            value = self.code.value(f"{found[1]} {', '.join(parts)}")
            text = text[: found.start()] + value + text[end + 1 :]
        return text


def _top(start: str) -> str:
    return f"%cl.region.{start.lstrip('%')}"


def _memory(name: str) -> str:
    return f"%{name[1:]}.memory"
