"""Run one instruction's P-code on symbolic values."""

from collections.abc import Sequence

from cgra.frontend.x86.avx import execute_avx
from cgra.frontend.x86.decode import NOT_TRANSLATED, Op, Varnode, registers
from cgra.frontend.x86.layout import Target
from cgra.frontend.x86.machine import Machine, address_of, flag
from cgra.frontend.x86.operands import Operands
from cgra.frontend.x86.packed import BLENDS, PACKED, blend_by_signs
from cgra.frontend.x86.values import (
    FALSE,
    TRUE,
    Value,
    binary,
    compare,
    concat,
    const,
    extract,
    invert,
    lanes,
    node,
    overflows,
    resize,
    select,
    sext,
    shift,
    truncate,
    truth,
    zext,
)

_BINARY = {"INT_ADD": "add", "INT_SUB": "sub", "INT_MULT": "mul"} | {
    f"{family}_{name.upper()}": name for family in ("INT", "BOOL") for name in ("and", "or", "xor")
}
_SHIFTS = {"INT_LEFT": "shl", "INT_RIGHT": "lshr", "INT_SRIGHT": "ashr"}
_DIVISIONS = {"INT_DIV": "udiv", "INT_SDIV": "sdiv", "INT_REM": "urem", "INT_SREM": "srem"}
_COMPARISONS = {
    "INT_EQUAL": "eq",
    "INT_LESS": "ult",
    "INT_LESSEQUAL": "ule",
    "INT_SLESS": "slt",
    "INT_SLESSEQUAL": "sle",
}
_FLOAT_COMPARISONS = {
    "FLOAT_EQUAL": "oeq",
    "FLOAT_NOTEQUAL": "une",
    "FLOAT_LESS": "olt",
    "FLOAT_LESSEQUAL": "ole",
}
_PLAIN = {
    "FLOAT_ADD": "fadd",
    "FLOAT_SUB": "fsub",
    "FLOAT_MULT": "fmul",
    "FLOAT_INT2FLOAT": "sitofp",
    "FLOAT_FLOAT2FLOAT": "fpcast",
    "FLOAT_TRUNC": "fptosi",
}
# SLEIGH describes these with loops.
_BIT_SCANS = {"BSF": "cttz", "TZCNT": "cttz", "BSR": "ctlz", "LZCNT": "ctlz"}
_WITHOUT_EFFECT = ("NOP", "PAUSE", "SFENCE", "LFENCE", "MFENCE")


def execute(machine: Machine, ops: Sequence[Op]) -> Value | None:
    """Run one instruction. If the last op jumps, return its condition, or its target."""
    mnemonic = machine.instruction.mnemonic
    run = _Execution(machine)
    if mnemonic.startswith("V"):
        execute_avx(run.operands)
    elif mnemonic in PACKED or mnemonic in BLENDS:
        run.packed()
    elif mnemonic == "MOVBE":
        run.operands.set_first(concat(*lanes(run.operands.values(1)[0], 8)[::-1]))
    elif mnemonic == "CMPXCHG":
        run.compare_and_exchange()
    elif mnemonic in _BIT_SCANS:
        run.scan_bits()
    elif mnemonic == "SHR" and machine.instruction.operands[1] == "0x1":
        run.halve(ops)
    elif mnemonic not in _WITHOUT_EFFECT:
        return run.interpret(ops)
    return None


class _Execution:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.instruction = machine, machine.instruction
        self.operands = Operands(machine, self._number)
        self.temporaries: dict[int, Value] = {}
        self.guard = TRUE  # whether the current op runs

    def interpret(self, ops: Sequence[Op]) -> Value | None:
        """Run P-code. Jumps within the instruction, as in `cmov`, become selects."""
        guards: dict[int, Value] = {}  # to restore where each jump lands
        for index, op in enumerate(ops):
            self.guard = guards.pop(index, self.guard)
            if op.code in ("CBRANCH", "BRANCHIND", "CALLIND") and index == len(ops) - 1:
                value = self.read(op.inputs[-1])
                return self.machine.note(truth(value) if op.code == "CBRANCH" else value)
            if op.code == "CBRANCH":
                guards.setdefault(self._landing(op.inputs[0], index, len(ops)), self.guard)
                self.guard = binary("and", self.guard, invert(truth(self.read(op.inputs[1]))))
            elif op.code == "STORE":
                self._store(self.read(op.inputs[1]), self.read(op.inputs[2]))
            elif op.output is None:
                raise self.instruction.refuse(NOT_TRANSLATED)
            else:
                self.write(op.output, self._evaluate(op, 8 * op.output.size))
        return None

    def _landing(self, target: Varnode, index: int, end: int) -> int:
        if target.space == "ram" and target.offset == self.instruction.end:
            return end
        if target.space == "const" and index + target.offset <= end:
            return index + target.offset
        raise self.instruction.refuse(NOT_TRANSLATED)

    def read(self, varnode: Varnode) -> Value:
        space, offset, size = varnode
        if space == "const":
            return self._number(offset, size)
        if space == "register":
            return self.machine.read(offset, size)
        if space == "ram":
            return self.machine.load(address_of(self.instruction.relative_target(offset)), size)
        for start in range(offset, offset - 16, -1):
            whole = self.temporaries.get(start)
            if whole and 8 * (offset - start + size) <= whole.bits:
                return extract(whole, 8 * (offset - start), 8 * size)
        raise self.instruction.refuse(NOT_TRANSLATED)

    def write(self, varnode: Varnode, value: Value) -> None:
        space, offset, _ = varnode
        self.machine.note(value)
        if self.guard is not TRUE and (space != "unique" or offset in self.temporaries):
            value = select(self.guard, value, self.read(varnode))
        if space == "register":
            self.machine.write(offset, value)
        elif space == "ram":
            self._store(address_of(self.instruction.relative_target(offset)), value)
        elif any(0 < 8 * (offset - at) < x.bits for at, x in self.temporaries.items()):
            raise self.instruction.refuse(NOT_TRANSLATED)
        else:
            self.temporaries[offset] = value

    def _store(self, address: Value, value: Value) -> None:
        if self.guard is not TRUE:
            raise self.instruction.refuse(NOT_TRANSLATED)
        self.machine.store(address, value)

    def _number(self, number: int, size: int) -> Value:
        target = self._as_address(number, size) if size >= 4 else None
        if target is None:
            return const(number, 8 * size)
        return resize(self.machine.note(address_of(target)), 8 * size)

    def _as_address(self, number: int, size: int) -> Target | None:
        instruction = self.instruction
        for target, is_absolute in instruction.references:
            if is_absolute and (number - target.address) % (1 << 8 * size) == 0:
                return target
        if size == 8 and instruction.takes_address:
            return instruction.relative_target(number)
        is_moved = instruction.mnemonic == "MOV" and instruction.operands[0] in registers()
        return self.machine.image.fixed_target(number) if size == 8 or is_moved else None

    def _evaluate(self, op: Op, bits: int) -> Value:
        code = op.code
        if code == "LOAD":
            return self.machine.load(self.read(op.inputs[1]), bits // 8)
        if code == "CALLOTHER":
            raise self.instruction.refuse(NOT_TRANSLATED)
        args = [self.read(varnode) for varnode in op.inputs]
        a, b = args[0], args[-1]
        if code in _BINARY:
            return binary(_BINARY[code], a, b)
        if code in _SHIFTS:
            return shift(_SHIFTS[code], a, b)
        if code in _DIVISIONS:
            return self._divide(_DIVISIONS[code], a, b)
        if code in _PLAIN:
            return node(_PLAIN[code], bits, *args)
        match code:
            case "COPY" | "INT_ZEXT":
                return zext(a, bits)
            case "INT_SEXT":
                return sext(a, bits)
            case "SUBPIECE":
                return extract(a, 8 * b.data, bits) if b.data else truncate(a, bits)
            case "INT_NEGATE":
                return invert(a)
            case "INT_2COMP":
                return binary("sub", const(0, bits), a)
            case "POPCOUNT":
                return resize(node("ctpop", a.bits, a), bits)
        return zext(self.machine.note(self._condition(code, a, b)), bits)

    def _condition(self, code: str, a: Value, b: Value) -> Value:
        if code in _COMPARISONS:
            return compare(_COMPARISONS[code], a, b)
        if code in _FLOAT_COMPARISONS:
            return node(_FLOAT_COMPARISONS[code], 1, a, b)
        match code:
            case "BOOL_NEGATE":
                return invert(truth(a))
            case "INT_NOTEQUAL":
                return invert(compare("eq", a, b))
            case "INT_CARRY":
                return FALSE if b.equals(0) else compare("ult", binary("add", a, b), a)
            case "INT_SCARRY":
                return overflows("sadd", a, b)
            case "INT_SBORROW":
                return overflows("ssub", a, b)
            case "FLOAT_NAN":
                return node("uno", 1, a, a)
        raise self.instruction.refuse(NOT_TRANSLATED)

    def _divide(self, op: str, a: Value, b: Value) -> Value:
        """The dividend has twice the bits, but compilers only ever extend a narrow one."""
        half, extend = a.bits // 2, sext if op[0] == "s" else zext
        narrow = [extract(operand, 0, half) for operand in (a, b)]
        if [extend(operand, a.bits) for operand in narrow] == [a, b]:
            return extend(node(op, half, *narrow, data=self.machine.position), a.bits)
        return node(op, a.bits, a, b, data=self.machine.position)

    def packed(self) -> None:
        mnemonic = self.instruction.mnemonic
        a, b, *rest = self.operands.values()
        if mnemonic in BLENDS:
            result = blend_by_signs(BLENDS[mnemonic], a, b, self.machine.get("XMM0"))
        else:
            last = (b, *rest)[-1]
            result = PACKED[mnemonic](a, b, last.data if last.is_const else 0)
        self.operands.set_first(self.machine.note(result))

    def halve(self, ops: Sequence[Op]) -> None:
        """Shift right by one.

        SLEIGH clears the overflow flag, which is to be the operand's sign.
        """
        operand = self.operands.values()[0]
        self.interpret(ops)
        self.machine.state[flag("OF")] = compare("slt", operand, 0)

    def compare_and_exchange(self) -> None:
        """SLEIGH describes this with a store that is skipped."""
        machine, (old, new) = self.machine, self.operands.values()
        expected = machine.read(registers()["RAX"].offset, old.bits // 8)
        is_equal, difference = compare("eq", expected, old), binary("sub", expected, old)
        machine.state[flag("ZF")], machine.state[flag("CF")] = (
            is_equal,
            compare("ult", expected, old),
        )
        machine.state[flag("SF")] = compare("slt", difference, 0)
        machine.state[flag("OF")] = overflows("ssub", expected, old)
        self.operands.set_first(select(is_equal, new, old))
        is_whole = old.bits == 32  # a write of 32 bits clears the rest
        machine.set("RAX", select(is_equal, machine.get("RAX"), zext(old, 64)) if is_whole else old)

    def scan_bits(self) -> None:
        mnemonic, state = self.instruction.mnemonic, self.machine.state
        old, source = self.operands.values()
        count, is_zero = node(_BIT_SCANS[mnemonic], source.bits, source), compare("eq", source, 0)
        if mnemonic.endswith("CNT"):
            state[flag("CF")], state[flag("ZF")] = is_zero, compare("eq", count, 0)
            self.operands.set_first(count)
            return
        state[flag("ZF")] = is_zero
        index = binary("xor", count, source.bits - 1) if mnemonic == "BSR" else count
        # Every processor leaves the destination alone for a zero, and LLVM relies on it.
        if old.bits == 32:
            old = self.machine.read(registers()[self.instruction.operands[0]].offset, 8)
        self.operands.set_first(select(is_zero, old, zext(index, old.bits)))
