"""The code by which a reference run audits a nest that regroups sums.

With offloading off, and only then, the nest's entry takes a detour. It hands the values that the
nest needs to a function of their own, which holds a copy of the original loop. So the measured run
executes none of this, and keeps no register free for it.
"""

import re

from cgra.arch import audit
from cgra.arch.abi import LAUNCH_CALL
from cgra.codegen.lanes import lane_argument, type_of
from cgra.codegen.launcher import launcher_text
from cgra.lift.partial_sums import gather_partial_sums
from cgra.llvm.module import Instruction, has_no_effect
from cgra.llvm.sites import Site
from cgra.nest.build import op
from cgra.nest.tree import Nest, Store
from cgra.nest.value import I32, I64, Value, const, symbol

_UNLIKELY = '!{!"branch_weights", i32 0, i32 1}'
_MAX_DEPTH = 40
# None of these depends on the rounding mode.
_PURE = frozenset({
    "add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr",
    "icmp", "select", "sext", "zext", "trunc", "bitcast", "ptrtoint", "getelementptr", "fneg",
    "insertelement", "extractelement", "shufflevector",
})  # fmt: skip
_INTEGER_CALLS = ("llvm.smin.", "llvm.smax.", "llvm.umin.", "llvm.umax.", "llvm.abs.")
_METADATA = re.compile(r", ![\w.]+ !\d+")
_ASIDE = 'call i64 asm sideeffect "call t0, __cgra_aside", "={x6},{x6},~{x5},~{memory}"'
_SETTLE = (
    'call void asm sideeffect "ecall", "{x10},{x17},~{memory}"'
    f"(i64 {audit.Request.SETTLE}, i64 {LAUNCH_CALL})"
)


def live_out_lanes(site: Site, lanes: bool) -> tuple[list[Value], list[Value]]:
    """Symbols for the lanes that leave the loop, and what the nest's outputs are in their terms."""
    symbols = {
        phi.name: tuple(
            symbol(lane.type.scalar, f"{phi.name}#{index}")
            for index, lane in enumerate(phi.type.lanes())
        )
        for phi in site.live_outs()
    }
    outputs = gather_partial_sums(site, symbols) if lanes else symbols
    return [*sum(symbols.values(), ())], [*sum(outputs.values(), ())]


def _at(address: int) -> str:
    return f"ptr inttoptr (i64 {address} to ptr)"


def _block(label: str, *instructions: str) -> str:
    return "\n  ".join([f"{label[1:]}:", *instructions])


def _copy(to: str, source: int, words: int) -> str:
    return f"call void @llvm.memcpy.p0.p0.i64({to}, {_at(source)}, i64 {8 * words}, i1 false)"


class AuditWriter:
    def __init__(self, site: Site, nest: Nest, number: int) -> None:
        self._site, self._nest = site, nest
        self._name, self._prefix = f"{audit.AUDIT_SYMBOL}{number}", f"%cgra.{number}"
        self._inputs = [re.sub(r"#\d+$", "", taken.value.name) for taken in nest.inputs]
        self._live_ins: list[str] = []
        self._needed: dict[str, Instruction | None] = {}  # from before the loop, operands first
        inside = [*site.instructions(), *site.live_outs()]
        own = {instruction.name for instruction in inside}
        used = (name for user in inside if not has_no_effect(user) for name in user.mentions)
        for name in (*self._inputs, *used):
            if name not in own:
                self._trace(name)
        types = ", ".join(type_of(site.owner, name).text for name in self._live_ins)
        self._record = f"{{ {types} }}, {_at(audit.INPUTS)}, i32 0"
        self._temporaries = 0

    def _trace(self, name: str, depth: int = 0) -> None:
        """Hand a value over, or compute it again from those that the launcher takes anyway.

        A second use would keep LLVM from sinking its computation out of the launcher's way.
        """
        owner = self._site.owner
        definition = owner.definitions.get(name)
        is_local = definition or any(name == parameter.name for parameter in owner.parameters)
        if name in self._needed or not is_local:
            return
        is_pure = definition and (
            definition.op in _PURE or definition.callee.startswith(_INTEGER_CALLS)
        )
        if definition and is_pure and name not in self._inputs and depth < _MAX_DEPTH:
            for operand in definition.mentions:
                self._trace(operand, depth + 1)
        else:
            self._live_ins.append(name)
        self._needed[name] = definition

    def _field(self, name: str) -> tuple[str, str]:
        """The type of a live-in, and the place where it is handed over."""
        index = self._live_ins.index(name)
        return type_of(
            self._site.owner, name
        ).text, f"ptr getelementptr ({self._record}, i32 {index})"

    def detour(self) -> str:
        """The blocks for `cgra.codegen.splice`."""
        off, host = f"{self._prefix}.off", f"label {self._prefix}.host"
        fields = ((name, *self._field(name)) for name in self._live_ins)
        blocks = [
            _block(
                off,
                f"{off}.is_audited = load i1, {_at(audit.ENABLED)}",
                f"br i1 {off}.is_audited, label {off}.audit, {host}, !prof {_UNLIKELY}",
            ),
            _block(
                f"{off}.audit",
                *(f"store {type_} {name}, {place}" for name, type_, place in fields),
                f"{off}.result = {_ASIDE}(ptr @{self._name})",
                f"{off}.ran = trunc i64 {off}.result to i1",
                _copy(f"ptr {self._prefix}.out", audit.EXPECTED, len(self._nest.outputs)),
                f"br i1 {off}.ran, label {self._prefix}.done, {host}",
            ),
        ]
        return "\n".join(blocks)

    def function(self, launcher: str, lanes: bool) -> str:
        """It calls `launcher`, which finds the bounds and gets the array's outputs, then the loop.

        Names stay as they are, so blocks keep the order of their lines: LLVM wants numbers to rise.
        """
        site, owner = self._site, self._site.owner
        blocks: list[tuple[float, str]] = []
        parameters = [parameter.name for parameter in owner.parameters]
        for index, (name, definition) in enumerate(self._needed.items()):
            if definition and name not in self._live_ins:
                texts = _texts([definition])
            else:
                texts = ["{} = load {}, {}".format(name, *self._field(name))]
            block = _block(f"%cgra.in{index}", *texts, f"br label %cgra.in{index + 1}")
            blocks.append(
                (definition.line if definition else parameters.index(name) - len(parameters), block)
            )

        def add(label: str, *instructions: str) -> None:
            blocks.append(
                (owner.blocks[label].instructions[0].line - 0.5, _block(label, *instructions))
            )

        (preheader,) = site.flow.entries(site.loop)
        add(preheader, f"br label {site.loop.header}")
        for label in site.loop.blocks:
            add(label, *_texts(owner.blocks[label].instructions))
        keepers = []
        for position, label in enumerate(site.flow.exits(site.loop)):
            keeper, lines = self._keep_outputs(position, label, lanes)
            add(label, *_texts(owner.blocks[label].phis), *lines, "br label %cgra.settle")
            keepers.append(keeper)
        lines, arguments = self._arguments(
            [taken.value for taken in self._nest.inputs], audit.GIVEN
        )
        return "\n".join([
            *keepers,
            f"define i64 @{self._name}() nounwind {{",
            _block(
                "%cgra.entry",
                "%cgra.stack = call ptr @llvm.stacksave.p0()",
                f"store ptr %cgra.stack, {_at(audit.STACK)}",
                "br label %cgra.in0",
            ),
            *(text for _, text in sorted(blocks, key=lambda block: block[0])),
            _block(
                f"%cgra.in{len(self._needed)}",
                *lines,
                f"%cgra.ran = call i1 @{launcher}({arguments})",
                "br i1 %cgra.ran, label %cgra.launched, label %cgra.declined",
            ),
            _block("%cgra.declined", "ret i64 0"),
            _block(
                "%cgra.launched",
                _copy(_at(audit.EXPECTED), audit.GIVEN, len(self._nest.outputs)),
                f"%cgra.is_lost = load i1, {_at(audit.LOST)}",
                f"br i1 %cgra.is_lost, label %cgra.settle, label {preheader}",
            ),
            _block("%cgra.settle", _SETTLE, "ret i64 1"),
            "}",
        ])  # fmt: skip

    def _keep_outputs(self, position: int, label: str, lanes: bool) -> tuple[str, list[str]]:
        """A function that stores what leaves by an exit, as the nest would, and the call of it."""
        site, name, place = self._site, f"{self._name}.exit{position}", symbol(I64, "outputs")
        symbols, outputs = live_out_lanes(site, lanes)
        phis = {phi.name for phi in site.owner.blocks[label].phis}
        slots = [n for n, lane in enumerate(symbols) if lane.name.rpartition("#")[0] in phis]
        stores = [Store(outputs[slot], op("add", place, 8 * slot)) for slot in slots]
        if len(self._nest.outputs) > len(outputs):
            stores.append(Store(const(I32, position), op("add", place, 8 * len(outputs))))
        own = [symbols[slot] for slot in slots]
        lines, arguments = self._arguments(own, audit.EXPECTED)
        lines.append(f"{self._temporary()} = call i1 @{name}({arguments})")
        return launcher_text(name, own, place, stores), lines

    def _temporary(self) -> str:
        self._temporaries += 1
        return f"%cgra.v{self._temporaries}"

    def _arguments(self, values: list[Value], output: int) -> tuple[list[str], str]:
        """The instructions that prepare a launcher's arguments, and the list of those."""
        lines = []

        def emit(instruction: str) -> str:
            name = self._temporary()
            lines.append(f"{name} = {instruction}")
            return name

        arguments = [lane_argument(self._site.owner, value, emit) for value in values]
        return lines, ", ".join([*arguments, _at(output)])


def _texts(instructions: list[Instruction]) -> list[str]:
    return [_METADATA.sub("", kept.text) for kept in instructions if not has_no_effect(kept)]
