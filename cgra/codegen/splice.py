"""Puts launches into a module's text. Each original loop stays, for when a launch declines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat

from cgra.arch.abi import OFFLOAD_SYMBOL, Mark
from cgra.codegen.host.marks import mark
from cgra.codegen.lanes import assembled, lane_argument, lane_of
from cgra.codegen.promises import drop_promises
from cgra.codegen.takeover import HEAD_UNROLL, Head, incoming, pass_over, rename, with_incoming
from cgra.llvm.module import Module
from cgra.llvm.regions import Region
from cgra.llvm.sites import Resumable, Site
from cgra.nest.tree import Nest
from cgra.nest.value import Value
from cgra.passes.rare_paths import WIDEST_WINDOW
from cgra.passes.resume import Resumption

_FIRST_HINT = 100_000_000  # a number that no metadata has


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
    resumption: Resumption | None = None


def splice(module: Module, offloads: Sequence[Offload], extra: str) -> str:
    lines = list(module.lines)
    splicers = [_Splicer(offload, lines) for offload in offloads]
    for splicer in splicers:
        splicer.run()
    lines += [node for splicer in splicers for node in splicer.metadata]
    for splicer in splicers:
        splicer.rejoin()
    drop_promises(module, {offload.site.function for offload in offloads}, lines)
    declaration = f"@{OFFLOAD_SYMBOL} = "
    if not re.search(f"^{re.escape(declaration)}", "\n".join([*lines, extra]), re.MULTILINE):
        lines.append(f"{declaration}external global i8")
    return "\n".join([*lines, extra])


class _Splicer:
    """Edits lines in place. A line may come to hold several, so that numbers stay valid."""

    def __init__(self, offload: Offload, lines: list[str]) -> None:
        self.offload, self.site, self.lines = offload, offload.site, lines
        self.prefix = f"cgra.{offload.number}"
        self.code: list[str] = []
        self.from_region: list[str] = []  # what the region's launch gives for each live-out
        self.whole = self.site.whole if isinstance(self.site, Resumable) else self.site
        self.phis = self.site.owner.blocks[self.site.loop.header].phis
        self.given: dict[Value, str] = {}  # the arguments that a resumption adds
        self.metadata: list[str] = []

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
        site, nest, resumption = self.site, self.offload.nest, self.offload.resumption
        (preheader,) = site.flow.entries(site.loop)
        entering = site.owner.blocks[preheader].terminator
        rename(self.lines, entering, f"label {site.loop.header}", self.label("enter"))
        region = self.offload.region
        words = max(len(nest.outputs), len(region.nest.outputs) if region else 0, 1)
        self._allocate("out", f"[{words} x i64]")
        self.begin("enter")
        state = [incoming(phi, preheader) for phi in self.phis]
        if resumption and resumption.head:
            state = self._after_head(resumption)
        self.code.append(f"  {mark(self.offload.number, Mark.ENTER)}")
        if resumption and resumption.pace:
            self._in_turns(resumption, preheader)
        else:
            self._enter_from("host", preheader, state)
            self._once()
        if resumption and resumption.head:
            self._mark_edges()
        else:
            self._mark_exits()
        end = site.owner.lines.stop
        self.lines[end] = "\n".join([*self.code, self.lines[end]])

    def _allocate(self, name: str, type_: str) -> str:
        first, slot = next(self.site.owner.instructions()).line, f"%{self.prefix}.{name}"
        self.lines[first] = f"  {slot} = alloca {type_}, align 8\n{self.lines[first]}"
        return slot

    def _enter_from(self, block: str, preheader: str, state: Sequence[str]) -> None:
        for phi, value in zip(self.phis, state, strict=True):
            old = f"[ {incoming(phi, preheader)}, {preheader} ]"
            new = f"[ {value}, %{self.prefix}.{block} ]"
            self.lines[phi.line] = self.lines[phi.line].replace(old, new)

    def _try_launch(self) -> None:
        is_on = self.emit(f"icmp ne i8 {self.emit(f'load i8, ptr @{OFFLOAD_SYMBOL}')}, 0")
        off = self.label("off" if self.offload.detour else "host")
        self.code.append(f"  br i1 {is_on}, {self.label('launch')}, {off}")
        self.code += self.offload.detour.splitlines()

    def _once(self) -> None:
        number, region = self.offload.number, self.offload.region
        self._try_launch()
        self.begin("host", mark(number, Mark.ON_HOST), f"br label {self.site.loop.header}")
        self.begin("launch")
        if region:
            outputs = self._launch(region.launcher, region.nest, "region", "alone")
            self.from_region = [
                assembled(x.type, outputs, self.emit) for x in region.site.live_outs()
            ]
            self.code += [f"  {mark(number, Mark.LEAVE)}", f"  br {self.label('after')}"]
            self.begin("alone")
        self._leave(self._launch(self.offload.launcher, self.offload.nest, "done", "host"))

    def _give(self, resumption: Resumption, state: Sequence[str]) -> None:
        pairs = zip(self.phis, state, strict=True)
        lanes = [(name, phi.type, n) for phi, name in pairs for n in range(len(phi.type.lanes()))]
        for value, lane in zip(resumption.state, lanes, strict=True):
            if value is not None:
                self.given[value] = lane_of(*lane, value, self.emit)

    def _after_head(self, resumption: Resumption) -> list[str]:
        """Runs the first iterations, and gives what the phis are after them."""
        site, head = self.site, Head(self.site, self.prefix, resumption.head)
        hint = f"!{_FIRST_HINT + self.offload.number}"
        unrolled = f'!{{!"llvm.loop.unroll.count", i32 {HEAD_UNROLL}}}'
        self.metadata.append(f"{hint} = distinct !{{{hint}, {unrolled}}}")
        self.code.append(f"  br label {head.renamed(site.loop.header)}")
        self.code += head.lines(site.module.lines, f"%{self.prefix}.enter", hint)
        for phi in site.live_outs():
            self.lines[phi.line] = with_incoming(self.lines[phi.line], head.leaving(phi))
        self.begin("long")
        (latch,) = site.flow.latches(site.loop)
        state = [head.renamed(incoming(phi, latch)) for phi in self.phis]
        self._give(resumption, state)
        return state

    def _in_turns(self, resumption: Resumption, preheader: str) -> None:
        """The loop counts its iterations, and tries another launch when it reaches `stop`."""
        site, nest, header = self.whole, self.offload.nest, self.site.loop.header
        (latch,) = site.flow.latches(site.loop)
        slots = [self._allocate(f"state{n}", phi.type.text) for n, phi in enumerate(self.phis)]
        *pace, stop = (self._allocate(x, "i64") for x in ("start", "window", "patience", "stop"))
        types = [phi.type.text for phi in self.phis]

        def store(targets: Sequence[str], kinds: Iterable[str], values: Iterable[object]) -> None:
            entries = zip(kinds, values, targets, strict=False)
            self.code += [f"  store {kind} {x}, ptr {slot}" for kind, x, slot in entries]

        def load(sources: Sequence[str], kinds: Iterable[str]) -> list[str]:
            return [self.emit(f"load {x}, ptr {at}") for x, at in zip(kinds, sources, strict=False)]

        store(slots, types, (incoming(phi, preheader) for phi in self.phis))
        store(pace, repeat("i64"), (0, WIDEST_WINDOW, 0))
        self.code.append(f"  br {self.label('again')}")
        self.begin("again")
        self._give(resumption, load(slots, types))
        now = load(pace, repeat("i64"))
        self.given |= {
            value: f"i64 {name}" for value, name in zip(resumption.pace, now, strict=True)
        }
        self._try_launch()
        self.begin("host", f"store i64 -1, ptr {stop}")
        is_first = self.emit(f"icmp eq i64 {now[2]}, 0")
        self.code.append(f"  br i1 {is_first}, {self.label('never')}, {self.label('loop')}")
        self.begin("never", mark(self.offload.number, Mark.ON_HOST), f"br {self.label('loop')}")
        self.begin("loop")
        self._enter_from("loop", preheader, load(slots, types))
        self.code.append(f"  br label {header}")

        rename(
            self.lines, site.owner.blocks[latch].terminator, f"label {header}", self.label("next")
        )
        for phi in self.phis:
            rename(self.lines, phi, f", {latch} ]", f", %{self.prefix}.next ]")
        self.begin("next")
        reached, last = load([pace[0], stop], repeat("i64"))
        store(pace, ["i64"], [reached := self.emit(f"add i64 {reached}, 1")])
        is_due = self.emit(f"icmp eq i64 {reached}, {last}")
        self.code.append(f"  br i1 {is_due}, {self.label('due')}, label {header}")
        self.begin("due")
        store(slots, types, (incoming(phi, latch) for phi in self.phis))
        self.code.append(f"  br {self.label('again')}")

        self.begin("launch")
        outputs = self._launch(self.offload.launcher, nest, "ran", "host")
        own = len(outputs) - len(resumption.state) - len(pace) - 1
        is_done, start, window, patience, *lanes = outputs[own:]
        self.code.append(f"  br i1 {is_done}, {self.label('done')}, {self.label('back')}")
        self.begin("back")
        until = self.emit(f"add i64 {start}, {patience}")
        store([*pace, stop], repeat("i64"), (start, window, patience, until))
        store(slots, types, [assembled(phi.type, lanes, self.emit) for phi in self.phis])
        self.code.append(f"  br {self.label('loop')}")
        self.begin("done")
        self._leave(outputs[:own])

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
                rename(self.lines, user, value.name, name)
            launched = f"[ {self.from_region[index]}, %{self.prefix}.region ]"
            code.append(
                f"  {name} = phi {value.type.text} [ {value.name}, {region.exit} ], {launched}"
            )
        blocks = region.owner.blocks
        for successor in region.flow.successors[region.exit]:
            for phi in blocks[successor].phis:
                rename(self.lines, phi, f", {region.exit} ]", f", %{after} ]")
        first = blocks[region.exit].instructions[len(blocks[region.exit].phis)].line
        *marks, own = self.lines[first].split("\n")
        self.lines[first] = "\n".join([*marks, *code, own])

    def _launch(self, launcher: str, nest: Nest, done: str, declined: str) -> list[str]:
        """Ends this block with the call, and begins `done` by loading the nest's outputs."""
        owner, out = self.site.owner, f"%{self.prefix}.out"
        arguments = [
            self.given.get(taken.value) or lane_argument(owner, taken.value, self.emit)
            for taken in nest.inputs
        ]
        arguments.append(f"ptr {out}")
        ran = self.emit(f"call i1 @{launcher}({', '.join(arguments)})")
        self.code.append(f"  br i1 {ran}, {self.label(done)}, {self.label(declined)}")
        self.begin(done)
        outputs = []
        for index, value in enumerate(nest.outputs):
            slot = self.emit(f"getelementptr i64, ptr {out}, i64 {index}")
            outputs.append(self.emit(f"load {value.type.llvm}, ptr {slot}, align 8"))
        return outputs

    def _leave(self, outputs: list[str]) -> None:
        jump = pass_over(self.site, f"%{self.prefix}.done", outputs, self.lines, self.emit)
        if self.offload.resumption and self.offload.resumption.head:
            self.code.append(f"  {mark(self.offload.number, Mark.LEAVE)}")
        self.code.append(f"  {jump}")

    def _mark_edges(self) -> None:
        """The head shares the exits, and passes no mark: a short run must cost nothing."""
        site, blocks = self.site, self.site.owner.blocks
        for target in site.flow.exits(site.loop):
            for source in site.flow.predecessors[target]:
                edge = f"edge{len(self.code)}"
                rename(self.lines, blocks[source].terminator, f"label {target}", self.label(edge))
                for phi in blocks[target].phis:
                    rename(self.lines, phi, f", {source} ]", f", %{self.prefix}.{edge} ]")
                self.begin(edge, mark(self.offload.number, Mark.LEAVE), f"br label {target}")

    def _mark_exits(self) -> None:
        for label in self.whole.flow.exits(self.whole.loop):
            block = self.site.owner.blocks[label]
            opening = block.instructions[len(block.phis)]
            first = block.instructions[len(block.phis) + (opening.op == "landingpad")].line
            self.lines[first] = f"  {mark(self.offload.number, Mark.LEAVE)}\n{self.lines[first]}"
