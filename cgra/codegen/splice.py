"""Puts launches into a module's text. Each original loop stays, for when a launch declines."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cgra.arch.abi import OFFLOAD_SYMBOL, Mark
from cgra.codegen.host.marks import mark
from cgra.llvm.module import Function, Instruction, Module
from cgra.llvm.regions import Region
from cgra.llvm.sites import Site
from cgra.llvm.types import IrType
from cgra.nest.tree import Nest
from cgra.nest.value import Value

# Promises about a function, its arguments or its callees that a launch inside it breaks: the
# launcher writes the workspace, and pointers reach the array as plain numbers.
_UNTRUE = re.compile(
    r'"[^"]*"|(?<=[ ])(?:(?:memory|captures|initializes)\((?:[^()]|\([^()]*\))*\)|(?:nosync|nofree'
    r"|speculatable|nocallback|readonly|readnone|writeonly|noalias|dead_on_return)(?=[ ,)]|$)) ?"
)


@dataclass(frozen=True)
class RegionOffload:
    site: Region
    nest: Nest
    launcher: str


@dataclass(frozen=True)
class Offload:
    site: Site
    nest: Nest
    launcher: str  # without its @
    number: int
    detour: str = ""  # blocks, from `off` on, for when offloading is off
    region: RegionOffload | None = None  # that starts with this nest, and is tried before it


def splice(module: Module, offloads: Sequence[Offload], extra: str) -> str:
    lines = list(module.lines)
    splicers = [_Splicer(offload, lines) for offload in offloads]
    for splicer in splicers:
        splicer.run()
    for splicer in splicers:
        splicer.rejoin()
    _drop_promises(module, {offload.site.function for offload in offloads}, lines)
    declaration = f"@{OFFLOAD_SYMBOL} = "
    if not re.search(f"^{re.escape(declaration)}", "\n".join([*lines, extra]), re.MULTILINE):
        lines.append(f"{declaration}external global i8")
    return "\n".join([*lines, extra])


def type_of(function: Function, name: str) -> IrType:
    """From a use: the instruction that defines it need not be understood."""
    users = function.users[name]
    pending = [operand for user in users for operand in user.operands]
    while pending[-1].name != name:
        operand = pending.pop()
        pending += operand.members + (operand.expression.operands if operand.expression else ())
    return pending[-1].type


def lane_argument(function: Function, value: Value, emit: Callable[[str], str]) -> str:
    """An input of a nest as a typed argument. `emit` adds an instruction and names its result."""
    name, index = re.findall(r"(.*?)(?:#(\d+))?$", value.name)[0]
    type_ = type_of(function, name)
    lane = type_.lanes()[int(index or 0)]
    for position in lane.path:
        whole = f"{type_.text} {name}"
        if type_.kind == "vector":
            name = emit(f"extractelement {whole}, i64 {position}")
        else:
            name = emit(f"extractvalue {whole}, {position}")
        type_ = type_.member(position)
    wanted = value.type.llvm
    # The loop may never have used a value that is poison, but the launcher tests it.
    name = emit(f"freeze {type_.text} {name}")
    if type_.text != wanted:
        conversion = "ptrtoint" if type_.kind == "ptr" else "zext"
        name = emit(f"{conversion} {type_.text} {name} to {wanted}")
    return f"{wanted} {name}"


class _Splicer:
    """Edits lines in place. A line may come to hold several, so that numbers stay valid."""

    def __init__(self, offload: Offload, lines: list[str]) -> None:
        self.offload, self.site, self.lines = offload, offload.site, lines
        self.prefix = f"cgra.{offload.number}"
        self.code: list[str] = []
        self.from_region: list[str] = []  # what the region's launch gives for each live-out

    def emit(self, instruction: str) -> str:
        name = f"%{self.prefix}.v{len(self.code)}"
        self.code.append(f"  {name} = {instruction}")
        return name

    def begin(self, block: str, *instructions: str) -> None:
        self.code += [
            f"{self.prefix}.{block}:",
            *(f"  {instruction}" for instruction in instructions),
        ]

    def label(self, block: str) -> str:
        return f"label %{self.prefix}.{block}"

    def run(self) -> None:
        site, nest, number = self.site, self.offload.nest, self.offload.number
        header, blocks = site.loop.header, site.owner.blocks
        (preheader,) = site.flow.entries(site.loop)
        self._rename(blocks[preheader].terminator, f"label {header}", self.label("enter"))
        for phi in blocks[header].phis:
            self._rename(phi, f", {preheader} ]", f", %{self.prefix}.host ]")
        out = f"%{self.prefix}.out"
        first = next(site.owner.instructions()).line
        region = self.offload.region
        words = max(len(nest.outputs), len(region.nest.outputs) if region else 0, 1)
        slots = f"  {out} = alloca [{words} x i64], align 8\n"
        self.lines[first] = slots + self.lines[first]

        self.begin("enter", mark(number, Mark.ENTER))
        is_on = self.emit(f"icmp ne i8 {self.emit(f'load i8, ptr @{OFFLOAD_SYMBOL}')}, 0")
        off = self.label("off" if self.offload.detour else "host")
        self.code.append(f"  br i1 {is_on}, {self.label('launch')}, {off}")
        self.code += self.offload.detour.splitlines()
        self.begin("host", mark(number, Mark.ON_HOST), f"br label {header}")
        self.begin("launch")
        if region:
            outputs = self._launch(region.launcher, region.nest, "region", "alone")
            self.from_region = [self._assemble(x.type, outputs) for x in region.site.live_outs()]
            self.code += [f"  {mark(number, Mark.LEAVE)}", f"  br {self.label('after')}"]
            self.begin("alone")
        self._leave(self._launch(self.offload.launcher, nest, "done", "host"))
        end = site.owner.lines.stop
        self.lines[end] = "\n".join([*self.code, self.lines[end]])

    def rejoin(self) -> None:
        """Cuts a region's exit block after its phis and marks, and leads the launch there.

        That changes which block comes before the next, so every nest must have been spliced.
        """
        if self.offload.region is None:
            return
        region, after = self.offload.region.site, f"{self.prefix}.after"
        code = [f"  br label %{after}", f"{after}:"]
        for index, value in enumerate(region.live_outs()):
            name = f"%{after}{index}"
            for user in region.later_users(value.name):
                self._rename(user, value.name, name)
            launched = f"[ {self.from_region[index]}, %{self.prefix}.region ]"
            code.append(
                f"  {name} = phi {value.type.text} [ {value.name}, {region.exit} ], {launched}"
            )
        blocks = region.owner.blocks
        for successor in region.flow.successors[region.exit]:
            for phi in blocks[successor].phis:
                self._rename(phi, f", {region.exit} ]", f", %{after} ]")
        first = blocks[region.exit].instructions[len(blocks[region.exit].phis)].line
        *marks, own = self.lines[first].split("\n")
        self.lines[first] = "\n".join([*marks, *code, own])

    def _launch(self, launcher: str, nest: Nest, done: str, declined: str) -> list[str]:
        """Ends this block with the call, and begins `done` by loading the nest's outputs."""
        owner, out = self.site.owner, f"%{self.prefix}.out"
        arguments = [lane_argument(owner, taken.value, self.emit) for taken in nest.inputs]
        arguments.append(f"ptr {out}")
        ran = self.emit(f"call i1 @{launcher}({', '.join(arguments)})")
        self.code.append(f"  br i1 {ran}, {self.label(done)}, {self.label(declined)}")
        self.begin(done)
        outputs = []
        for index, value in enumerate(nest.outputs):
            slot = self.emit(f"getelementptr i64, ptr {out}, i64 {index}")
            outputs.append(self.emit(f"load {value.type.llvm}, ptr {slot}, align 8"))
        return outputs

    def _rename(self, instruction: Instruction, old: str, new: str) -> None:
        line = self.lines[instruction.line]
        self.lines[instruction.line] = re.sub(re.escape(old) + r"(?![-\w$.])", new, line)

    def _assemble(self, type_: IrType, outputs: list[str]) -> str:
        """A value from as many of the first outputs as it has lanes."""
        if not type_.members and type_.kind != "struct":
            name, held = outputs.pop(0), type_.scalar.llvm
            if held == type_.text:
                return name
            conversion = "inttoptr" if type_.kind == "ptr" else "trunc"
            return self.emit(f"{conversion} {held} {name} to {type_.text}")
        whole = "poison"
        for index in range(type_.member_count):
            member = type_.member(index)
            parts = f"{type_.text} {whole}, {member.text} {self._assemble(member, outputs)}"
            if type_.kind == "vector":
                whole = self.emit(f"insertelement {parts}, i64 {index}")
            else:
                whole = self.emit(f"insertvalue {parts}, {index}")
        return whole

    def _leave(self, outputs: list[str]) -> None:
        for phi in self.site.live_outs():
            incoming = f"[ {self._assemble(phi.type, outputs)}, %{self.prefix}.done ]"
            line = self.lines[phi.line]
            end = line.rindex("]") + 1
            self.lines[phi.line] = f"{line[:end]}, {incoming}{line[end:]}"
        *others, last = exits = self.site.flow.exits(self.site.loop)
        if others:
            cases = " ".join(f"i32 {index}, label {label}" for index, label in enumerate(others))
            self.code.append(f"  switch i32 {outputs[0]}, label {last} [ {cases} ]")
        else:
            self.code.append(f"  br label {last}")
        for label in exits:
            block = self.site.owner.blocks[label]
            first = block.instructions[len(block.phis)].line
            self.lines[first] = f"  {mark(self.offload.number, Mark.LEAVE)}\n{self.lines[first]}"


def _drop_promises(module: Module, changed: set[str], lines: list[str]) -> None:
    """From the changed functions, their callers at any depth, and the calls to them."""
    while callers := {
        name
        for name, references in module.references.items()
        if name not in changed and not changed.isdisjoint(references)
    }:
        changed = changed | callers
    groups = dict(re.findall(r"^attributes (#\d+) = \{ (.*) \}$", "\n".join(lines), re.MULTILINE))

    def weaken(line: str) -> str:
        line = re.sub(r'"[^"]*"|#\d+', lambda found: groups.get(found[0], found[0]), line)
        return _UNTRUE.sub(lambda found: found[0] if found[0][0] == '"' else "", line)

    for name in sorted(changed):
        start = module.functions[name].lines.start
        lines[start] = weaken(lines[start])
        for _, use in module.users(name):
            if use.callee == name:
                *before, own = lines[use.line].split("\n")
                lines[use.line] = "\n".join([*before, weaken(own)])
