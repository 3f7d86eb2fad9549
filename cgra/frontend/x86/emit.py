"""Write a lifted function as LLVM IR.

Each value goes in the first block that has all its operands. Nothing is said that the machine code
does not justify: there is no `nsw`, `nuw` or `inbounds`, and no poison is ever used.
"""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field

from cgra.arch.errors import InputError
from cgra.frontend.x86 import landing_pads
from cgra.frontend.x86.calls import incoming
from cgra.frontend.x86.code import DIVISIONS, Effect, Position
from cgra.frontend.x86.cycles import is_latch
from cgra.frontend.x86.data import Data, global_name
from cgra.frontend.x86.debug import DebugInfo
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.functions import PERSONALITY
from cgra.frontend.x86.inference import (
    FLOAT_ARITHMETIC,
    FLOAT_INTRINSICS,
    TAKE_FLOATS,
    Alignments,
    find_floats,
    sign_operation,
)
from cgra.frontend.x86.library import returns_twice
from cgra.frontend.x86.machine import target_of
from cgra.frontend.x86.pointers import Typed
from cgra.frontend.x86.signatures import INT, CType, Signature
from cgra.frontend.x86.support import STOP
from cgra.frontend.x86.unwinding import Landing
from cgra.frontend.x86.values import (
    BITWISE,
    COMPARISONS,
    FLOAT_COMPARISONS,
    STACK,
    Value,
    binary,
    const,
    displacement,
    is_undefined,
    node,
)

# Only the baseline fuses these, as it would from source. The host and the array round each.
_FUSIBLE = ("fadd", "fsub", "fmul")
_OPERATORS = ("add", "sub", "mul", "shl", "lshr", "ashr", *BITWISE, *DIVISIONS, *FLOAT_ARITHMETIC)
_INTRINSICS = ("smin", "smax", "umin", "umax", "ctpop", *FLOAT_INTRINSICS)
_TOTAL_INTRINSICS = ("abs", "ctlz", "cttz")  # a flag says that no operand gives poison
# For cgra.frontend.translated, which knows what these calls need on another processor.
_MARKS = {"unknown": ' "x86-unknown"', "unordered": ' "x86-unordered"'}
_FLOATS = {16: "half", 32: "float", 64: "double"}


@dataclass
class Module:
    """What the functions of one output share."""

    data: Data
    debug: DebugInfo
    called: dict[str, Signature] = field(default_factory=dict)

    def trap(self, problem: InputError) -> str:
        """The call that stops the program and says why."""
        path = self.data.image.path
        message = f"untranslated code: {str(problem).replace(str(path), path.name, 1)}"
        self.called.setdefault(STOP.name, STOP)
        return f"call void @{STOP.name}(ptr {self.data.text(message)})"


def result_type(signature: Signature) -> str:
    if signature.more_results:
        return f"{{ {', '.join(type_.llvm for type_ in signature.results)} }}"
    type_ = signature.result
    return f"{_extension(type_)} {type_.llvm}".strip() if type_ else "void"


def parameter_types(signature: Signature) -> list[str]:
    return [
        f"{parameter.llvm} {_extension(parameter)}".strip() for parameter in signature.parameters
    ]


def declaration(signature: Signature, is_weak: bool) -> str:
    types = parameter_types(signature)[: len(signature.names)] + ["..."] * signature.is_variadic
    twice = " returns_twice" * returns_twice(signature.name)
    head = f"declare {'extern_weak ' * is_weak}{result_type(signature)}"
    return f"{head} {global_name(signature.name)}({', '.join(types)}){twice}"


def stub(module: Module, signature: Signature, linkage: str, problem: InputError) -> str:
    """A function that is all a trap."""
    head = f"{result_type(signature)} {global_name(signature.name)}"
    body = f"  {module.trap(problem)}\n  unreachable"
    return f"define {linkage} {head}({', '.join(parameter_types(signature))}) {{\n{body}\n}}"


def _extension(type_: CType) -> str:
    if type_.bits >= 32:
        return ""
    return "signext" if type_.kind == "signed" else "zeroext"


def _mangled(type_: str) -> str:
    return {"half": "f16", "float": "f32", "double": "f64"}.get(type_, type_)


def _literal(number: int, type_: str) -> str:
    if type_ == "ptr":
        return f"inttoptr (i64 {number} to ptr)" if number else "null"
    if type_ == "half":
        return f"0xH{number:04X}"
    if type_ == "double":
        return f"0x{number:016X}"
    if type_ == "float":
        if number & 0x7F800000 == 0x7F800000:  # a conversion would quieten a NaN
            return f"bitcast (i32 {number} to float)"
        widened = struct.pack(">d", *struct.unpack(">f", number.to_bytes(4)))
        return f"0x{widened.hex().upper()}"
    return str(number if type_ == "i1" else const(number, int(type_[1:])).signed)


class FunctionWriter:
    def __init__(self, module: Module, typed: Typed) -> None:
        self.module, self.code, self.pointers = module, typed.code, typed.pointers
        self.values = self.code.values()
        self.floats = find_floats(self.code, self.values)
        self.alignments = Alignments(self.code, self.values)
        self.bodies: dict[Block, list[str]] = {block: [] for block in self.code.blocks}
        self.names: dict[tuple[Value, str], str] = {}  # of each value, as each type
        self.homes: dict[Value, Block] = {}
        self.last_labels = {block: self._label(block) for block in self.code.blocks}
        self.catches = any(x.landing for found in self.code.effects.values() for x in found)
        self.count = 0
        self.entry = self.code.blocks[0]
        self.subprogram = module.debug.subprogram(self.code.signature, self._line(self.entry))

    def text(self, linkage: str) -> str:
        header = self._header(linkage)
        phis: dict[Block, list[Value]] = defaultdict(list)
        pinned: dict[Position, list[Value]] = defaultdict(list)
        for value in reversed(self.values):
            if value.op == "phi":
                self._define(value, self._fresh(), value.data[0])
                phis[value.data[0]].append(value)
            elif value.op in ("load", *DIVISIONS):
                pinned[value.data].append(value)
        endings = {}
        for block in self.code.blocks:
            for effect in self.code.effects[block]:
                self._flush(pinned, block, effect.epoch)
                self._effect(block, effect)
            self._flush(pinned, block, len(self.code.effects[block]))
            endings[block] = self._ending(block)
        heads = {block: [self._phi(phi) for phi in phis[block]] for block in self.code.blocks}
        lines = [header]
        for block in self.code.blocks:
            lines.append(f"{self._label(block)}:")
            lines += [f"  {x}" for x in (*heads[block], *self.bodies[block], endings[block])]
        return "\n".join([*lines, "}"])

    def _flush(self, pinned: dict[Position, list[Value]], block: Block, epoch: int) -> None:
        for earlier in range(epoch + 1):
            for value in pinned.pop(Position(block, earlier), ()):
                self._use(value, self._type(value))

    def _header(self, linkage: str) -> str:
        signature, parameters = self.code.signature, []
        types = zip(signature.parameters, parameter_types(signature), strict=True)
        for index, (type_, text) in enumerate(types):
            name = signature.names[index] or ""
            is_usable = re.fullmatch(r"[A-Za-z_]\w*", name) and signature.names.count(name) == 1
            name = f"%{name}" if is_usable and name.isascii() else f"%argument.{index}"
            parameters.append(f"{text}{' noalias' * type_.is_restrict} {name}")
            self._define(incoming("parameter", type_, index), name, self.entry)
        functions = self.module.data.image.functions
        attributes = "uwtable" if functions and functions.landings else "nounwind"
        if self.catches:
            self.module.called.setdefault(PERSONALITY, Signature(PERSONALITY, INT, (), (), True))
            attributes += f" personality ptr @{PERSONALITY}"
            self.bodies[self.entry].append(landing_pads.SELECTOR_SLOT)
        return (
            f"define {linkage} {result_type(signature)} {global_name(signature.name)}"
            f"({', '.join(parameters)}) {attributes} !dbg {self.subprogram} {{"
        )

    def _line(self, block: Block) -> int:
        step = (block.steps or block.successors[0].steps)[0]
        return self.module.data.image.shown(step.instruction.address) % (1 << 31)

    def _label(self, block: Block) -> str:
        return f"at.{self._line(block):x}.{block.index}" if block.steps else "entry.0"

    def _located(self, text: str, block: Block) -> str:
        return f"{text}, !dbg {self.module.debug.location(self.subprogram, self._line(block))}"

    def _fresh(self) -> str:
        self.count += 1
        return f"%v.{self.count}"

    def _add(self, block: Block, text: str) -> str:
        name = self._fresh()
        self.bodies[block].append(f"{name} = {text}")
        return name

    def _define(self, value: Value, name: str, home: Block) -> None:
        self.names[value, self._type(value)], self.homes[value] = name, home

    def _type(self, value: Value) -> str:
        if value.op in ("parameter", "result"):
            return str(value.data[1].llvm)
        if value.op == "gep" or value in self.pointers:
            return "ptr"
        return _FLOATS[value.bits] if value in self.floats else f"i{value.bits}"

    def _use(self, value: Value, type_: str | None = None) -> str:
        """A value's name as that type, by default an integer."""
        type_ = type_ or f"i{value.bits}"
        if value.is_const or is_undefined(value):
            return _literal(value.data if value.is_const else 0, type_)
        own = self._type(value)
        if value not in self.homes:
            self._compute(value, own)
        if (value, type_) not in self.names:
            source = own if own[0] == "i" or type_[0] == "i" else f"i{value.bits}"
            cast = "ptrtoint" if source == "ptr" else "inttoptr" if type_ == "ptr" else "bitcast"
            text = f"{cast} {source} {self._use(value, source)} to {type_}"
            self.names[value, type_] = self._add(self.homes[value], text)
        return self.names[value, type_]

    def _typed(self, value: Value, type_: str | None = None) -> str:
        return f"{type_ or f'i{value.bits}'} {self._use(value, type_)}"

    def _operand_types(self, value: Value, own: str) -> list[str]:
        op, args = value.op, value.args
        if op == "select":
            return ["i1", own, own]
        if op in ("load", "gep"):
            return ["ptr", "i64" if op == "gep" else "i1"][: len(args)]
        are_pointers = all(self._type(arg) == "ptr" or arg.equals(0) for arg in args)
        if op in COMPARISONS and are_pointers and args[0].bits == 64:
            return ["ptr", "ptr"]
        return [_FLOATS[arg.bits] if op in TAKE_FLOATS else f"i{arg.bits}" for arg in args]

    def _compute(self, value: Value, own: str) -> None:
        whole = binary("add", *value.args) if value.op == "gep" else value
        if target := target_of(whole):
            data = self.module.data
            is_place = data.image.is_program and value.op != "function"
            address = data.place(target) if is_place else data.address(target)
            name = address if own == "ptr" else f"ptrtoint (ptr {address} to {own})"
            self._define(value, name, self.entry)
            return
        if value is STACK:
            self._define(value, self._frame(), self.entry)
            return
        if value in self.floats and (name_of_sign := sign_operation(value)):
            same = node(name_of_sign, value.bits, value.args[0])
            self.floats.add(same)
            self._define(value, self._use(same, own), self.homes[same])
            return
        types = self._operand_types(value, own)
        names = [self._use(arg, type_) for arg, type_ in zip(value.args, types, strict=True)]
        homes = [self.homes.get(arg, self.entry) for arg in value.args]
        is_pinned = value.op in ("load", *DIVISIONS)
        home = value.data.block if is_pinned else max(homes, key=lambda block: block.index)
        self._define(value, self._instructions(value, own, types, names, home), home)

    def _frame(self) -> str:
        frame = self.code.frame
        alignment = self.code.frame_alignment
        below = -frame.start + (frame.start - 8) % alignment
        words = (below + frame.stop) // 8
        start = self._add(self.entry, f"alloca [{words} x i64], align {alignment}")
        return self._add(self.entry, f"getelementptr i8, ptr {start}, i64 {below}")

    def _instructions(
        self, value: Value, own: str, types: list[str], names: list[str], home: Block
    ) -> str:
        op, first = value.op, f"{types[0]} {names[0]}"
        typed = ", ".join(map(" ".join, zip(types, names, strict=True)))
        if op in _OPERATORS:
            text = f"{op}{' contract' * (op in _FUSIBLE)} {first}, {names[1]}"
        elif op in COMPARISONS:
            text = f"icmp {op} {first}, {names[1]}"
        elif op in FLOAT_COMPARISONS:
            text = f"fcmp {op.removeprefix('f')} {first}, {names[1]}"
        elif op in _INTRINSICS or op in _TOTAL_INTRINSICS:
            flag = ", i1 false" * (op in _TOTAL_INTRINSICS)
            text = f"call {own} @llvm.{op}.{_mangled(own)}({typed}{flag})"
        elif op in ("zext", "sext", "sitofp"):
            text = f"{op} {first} to {own}"
        elif op == "fpcast":
            text = f"{'fpext' if value.bits > value.args[0].bits else 'fptrunc'} {first} to {own}"
        elif op == "fneg":
            text = f"fneg {first}"
        elif op in ("select", "gep"):
            text = f"select {typed}" if op == "select" else f"getelementptr i8, {typed}"
        elif op == "load":
            alignment = self.alignments.of(value.args[0], value.bits)
            text = self._located(
                f"load {self._volatile(value.args[0])}{own}, {first}, align {alignment}", home
            )
            if value.args[1:]:
                lane, mask = f"<1 x {own}>", self._one_lane(home, "i1", names[1])
                text = f"call {lane} @llvm.masked.load.v1{_mangled(own)}.p0"
                text += f"({first}, i32 {alignment}, {mask}, {lane} zeroinitializer)"
                text = f"extractelement {lane} {self._add(home, self._located(text, home))}, i64 0"
        elif op == "extract":
            low = self._add(home, f"lshr {first}, {value.data}") if value.data else names[0]
            text = f"trunc {types[0]} {low} to {own}"
        elif op == "concat":
            return self._concat(value, names, home)
        elif op == "fptosi":
            text = self._to_integer(value, types[0], first, home)
        else:
            assert op in ("sadd", "ssub"), op
            pair = f"{{ {types[0]}, i1 }}"
            both = self._add(home, f"call {pair} @llvm.{op}.with.overflow.{types[0]}({typed})")
            text = f"extractvalue {pair} {both}, 1"
        return self._add(home, text)

    def _volatile(self, address: Value) -> str:
        root = address.args[0] if address.op == "gep" else displacement(address)[0]
        return "volatile " * (self.code.is_volatile and root is STACK)

    def _one_lane(self, home: Block, type_: str, name: str) -> str:
        """A value as a vector, which is all that LLVM's masked accesses take."""
        text = f"insertelement <1 x {type_}> poison, {type_} {name}, i64 0"
        return f"<1 x {type_}> {self._add(home, text)}"

    def _concat(self, value: Value, names: list[str], home: Block) -> str:
        own, total, at = f"i{value.bits}", "0", 0
        for part, name in zip(value.args, names, strict=True):
            wide = self._add(home, f"zext i{part.bits} {name} to {own}")
            if at:
                placed = self._add(home, f"shl {own} {wide}, {at}")
                wide = self._add(home, f"or {own} {total}, {placed}")
            total, at = wide, at + part.bits
        return total

    def _to_integer(self, value: Value, type_: str, operand: str, home: Block) -> str:
        """What does not fit gives the most negative integer."""
        own, limit = f"i{value.bits}", 1 << value.bits - 1
        size = self._add(home, f"call {type_} @llvm.fabs.{_mangled(type_)}({operand})")
        fits = self._add(home, f"fcmp olt {type_} {size}, {limit}.0")
        whole = self._add(home, f"fptosi {operand} to {own}")
        return f"select i1 {fits}, {own} {whole}, {own} {-limit}"

    def _phi(self, phi: Value) -> str:
        own, block = self._type(phi), phi.data[0]
        pairs = [
            f"[ {self._use(value, own)}, %{self.last_labels[source]} ]"
            for source, value in zip(block.predecessors, self.code.phis[phi], strict=True)
            for successor in source.successors
            if successor is block
        ]
        return f"{self.names[phi, own]} = phi {own} {', '.join(pairs)}"

    def _effect(self, block: Block, effect: Effect) -> None:
        if effect.callee:
            self._call(block, effect, effect.callee)
            return
        address, value, *guard = effect.operands
        if guard:
            self._masked_store(block, address, value, *guard)
            return
        operands = f"{self._typed(value, self._type(value))}, {self._typed(address, 'ptr')}"
        alignment = self.alignments.of(address, value.bits)
        text = f"store {self._volatile(address)}{operands}, align {alignment}"
        self.bodies[block].append(self._located(text, block))

    def _masked_store(self, block: Block, address: Value, value: Value, guard: Value) -> None:
        own = self._type(value) if value in self.floats else f"i{value.bits}"
        lane = self._one_lane(block, own, self._use(value, own))
        mask = self._one_lane(block, "i1", self._use(guard))
        place = f"{self._typed(address, 'ptr')}, i32 {self.alignments.of(address, value.bits)}"
        text = f"call void @llvm.masked.store.v1{_mangled(own)}.p0({lane}, {place}, {mask})"
        self.bodies[block].append(self._located(text, block))

    def _call(self, block: Block, effect: Effect, callee: Signature) -> None:
        if callee.name == landing_pads.RESUME and self.catches:
            return  # the block ends in a `resume`
        self.module.called.setdefault(callee.name, callee)
        types, result = parameter_types(callee), result_type(callee)
        arguments = ", ".join(
            f"{text} {self._use(value, type_.llvm)}"
            for value, type_, text in zip(effect.operands, callee.parameters, types, strict=True)
        )
        fixed = [parameter.llvm for parameter in callee.parameters[: len(callee.names)]]
        prototype = f" ({', '.join([*fixed, '...'])})" * callee.is_variadic
        text = f"{result}{prototype} {global_name(callee.name)}({arguments})"
        text += _MARKS.get(callee.kind, "")
        if effect.landing:
            name = self._invoke(block, effect, effect.landing, text, callee)
        elif effect.results:
            name = self._add(block, self._located(f"call {text}", block))
        else:
            self.bodies[block].append(self._located(f"call {text}", block))
        for index, value in enumerate(effect.results):
            is_whole = not callee.more_results
            part = name if is_whole else self._add(block, f"extractvalue {result} {name}, {index}")
            self._define(value, part, block)

    def _invoke(
        self, block: Block, effect: Effect, landing: Landing, call: str, callee: Signature
    ) -> str:
        """A call that may throw, whose two outcomes join again. Gives the name of its result."""
        name, place = self._fresh(), self._located("", block)
        type_ = re.sub("^(signext|zeroext) ", "", result_type(callee))
        self.bodies[block] += landing_pads.invoke(
            name, call, place, type_, landing, self.module.data
        )
        self.last_labels[block] = landing_pads.joined_label(name)
        for value, own in zip(effect.thrown, landing_pads.thrown_names(name), strict=True):
            self._define(value, own, block)
        return name

    def _stopping(self, block: Block) -> str:
        """The end of a block that control does not leave."""
        problem, effects = block.steps[-1].problem, self.code.effects[block]
        is_resumed = (
            effects and effects[-1].callee and effects[-1].callee.name == landing_pads.RESUME
        )
        if is_resumed and self.catches:
            exception = self._use(effects[-1].operands[0], "ptr")
            *lines, last = landing_pads.resume(self._fresh(), exception)
            self.bodies[block] += lines
            return last
        call = self.module.trap(problem) if problem else "call void @llvm.trap()"
        self.bodies[block].append(self._located(call, block))
        return "unreachable"

    def _ending(self, block: Block) -> str:
        values = self.code.endings[block]
        labels = [f"label %{self._label(successor)}" for successor in block.successors]
        kind = block.steps[-1].kind if block.steps else "plain"
        self.bodies[block] += ["call void @llvm.sideeffect()"] * is_latch(block)
        if kind == "trap":
            text = self._stopping(block)
        elif kind == "table":
            type_ = f"i{values[0].bits}"
            pairs = zip(self.code.cases.get(block, range(len(labels))), labels[:-1], strict=False)
            cases = " ".join(f"{type_} {number}, {label}" for number, label in pairs)
            text = f"switch {self._typed(values[0])}, {labels[-1]} [ {cases} ]"
        elif labels:
            text = f"br {', '.join([*map(self._typed, values), *labels])}"
        else:
            text = f"ret {self._returned(block, values)}"
        return self._located(text, block)

    def _returned(self, block: Block, values: tuple[Value, ...]) -> str:
        signature = self.code.signature
        parts = [
            self._typed(x, type_.llvm) for x, type_ in zip(values, signature.results, strict=True)
        ]
        if not signature.more_results:
            return parts[0] if parts else "void"
        type_, whole = result_type(signature), "poison"
        for index, part in enumerate(parts):
            whole = self._add(block, f"insertvalue {type_} {whole}, {part}, {index}")
        return f"{type_} {whole}"
