"""The cluster layer as text: a controller's program, an instruction a line."""

from collections.abc import Iterator

from cgra.arch.control import BRANCHES, SETTINGS, Control, Instruction, decode_program, setting_name
from cgra.arch.ops import OP_BY_CODE

_CONTROLS = {control.value: control for control in Control}


def list_program(bits: bytes) -> Iterator[str]:
    program = decode_program(bits)
    targets = {instruction.imm for instruction in program if instruction.opcode in BRANCHES}
    for number, instruction in enumerate(program):
        name, operands = _parts(instruction)
        yield f"  {'>' if number in targets else ' '}{number:5}  {name:14}{operands}".rstrip()


def _sum(register: int, immediate: int) -> str:
    """r[register] + immediate, without the parts that are zero."""
    size = abs(immediate)
    digits = f"{size:#x}" if size > 0xFFFF else str(size)
    if register == 0:
        return f"-{digits}" if immediate < 0 else digits
    return f"r{register} {'-' if immediate < 0 else '+'} {digits}" if size else f"r{register}"


def _parts(instruction: Instruction) -> tuple[str, str]:
    if instruction.opcode in _CONTROLS:
        control = _CONTROLS[instruction.opcode]
        return control.name.lower(), _control_operands(control, instruction)
    if instruction.opcode >= len(OP_BY_CODE):
        return "invalid", str(instruction)
    op, i = OP_BY_CODE[instruction.opcode], instruction
    sources = (
        [f"r{i.a}", f"r{i.b}", f"r{i.imm}"] if op.arity == 3 else [f"r{i.a}", _sum(i.b, i.imm)]
    )
    return op.name, ", ".join([f"r{i.d}", *sources[: op.arity]])


def _control_operands(control: Control, i: Instruction) -> str:
    value = _sum(i.a, i.imm)
    match control:
        case Control.HALT | Control.RUN | Control.JOIN | Control.BARRIER:
            return ""
        case Control.WIDE:
            return f"r{i.d}, r{i.a} + ({i.imm & 0xFFFF_FFFF:#x} << 32)"
        case Control.BEQ | Control.BNE | Control.BLT | Control.BGE:
            return f"r{i.a}, r{i.b}, to {i.imm}"
        case Control.LOAD:
            return f"r{i.d}, {'i' if i.b & 4 else 'u'}{8 << (i.b & 3)} [{value}]"
        case Control.STORE:
            return f"u{8 << (i.d & 3)} [{value}], r{i.b}"
        case Control.SET:
            number = i.d | i.b << 8
            return f"{setting_name(number) if number < SETTINGS else '?'}, {value}"
        case Control.PARAMETER:
            return f"p{i.d}, {value}"
        case Control.USE:
            return f"entry {i.imm}"
        case Control.WAIT:
            return f"r{i.a}"
        case Control.FETCH | Control.WRITE_BACK | Control.SEND:
            return f"r{i.d}, far r{i.a}, near r{i.b}, shape{i.imm}"
        case Control.CLEAR:
            return f"r{i.d}, near r{i.b}, shape{i.imm}"
        case Control.CONFIGURE | Control.CONFIGURE_ALL:
            entry, contexts, first = i.imm & 7, (i.imm >> 3) & 2047, i.imm >> 14
            return (
                f"r{i.d}, r{i.b} bytes at r{i.a}, entry {entry}, "
                f"contexts {first}-{first + contexts - 1}"
            )
