"""Which arguments a call passes where its callee's type does not say."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cgra.frontend.x86.convention import FLOAT_ARGUMENTS, INTEGER_ARGUMENTS, places
from cgra.frontend.x86.machine import Machine, target_of
from cgra.frontend.x86.signatures import DOUBLE, INT, LONG, POINTER, CType, Signature
from cgra.frontend.x86.values import Value, binary, node

# What a call of an import leaves in the registers that it may use.
CLOBBERED = node("undefined", 64, data=("clobbered", 0))
_CONVERSION = re.compile(rb"%([-+ #'\d.*$]*)([hlLqjzt]*)(.)", re.DOTALL)
_FORMATTED = re.compile(r".*(?<!w)(printf|scanf)(_chk)?|error(_at_line)?|(err|warn)x?")
_LONGEST_FORMAT = 1 << 16
_LONGEST_GAP = 32  # bytes of padding among arguments


def outgoing_bytes(machine: Machine) -> int:
    """How far the stack above the return address has been written since the last call."""
    end = 0
    while found := [
        at
        for at in range(end, end + (_LONGEST_GAP if end else 8), 4)
        if binary("add", machine.stack_pointer, 8 + at) in machine.fresh
    ]:
        end = found[-1] // 8 * 8 + 8
    return end


def with_all_arguments(machine: Machine, signature: Signature, fixed: Sequence[Value]) -> Signature:
    """The signature with the parameters of this call. They have no entry in `names`."""
    extra = _from_format(machine, signature, fixed)
    if extra is None:
        extra = _from_registers(machine, signature)
        if DOUBLE in extra and signature.kind == "declared":
            signature = replace(signature, kind="unordered")
    return replace(signature, parameters=(*signature.parameters, *extra))


def _from_registers(machine: Machine, signature: Signature) -> list[CType]:
    """Every word that may hold an argument. Passing too many does no harm."""
    taken = set(places(signature.parameters))
    integers = [name for name in INTEGER_ARGUMENTS if name not in taken]
    floats = [name for name in FLOAT_ARGUMENTS if name not in taken]
    if (count := machine.get("AL")).is_const and signature.kind != "unknown":
        floats = floats[: max(0, count.data - len(FLOAT_ARGUMENTS) + len(floats))]
    is_full = not integers or machine.get(integers[-1]) is not CLOBBERED
    # An argument may also be on the stack for its type, as a large structure is.
    may_overflow = is_full or FLOAT_ARGUMENTS[-1] in floats
    words = outgoing_bytes(machine) // 8 if may_overflow else 0
    while integers and not words and machine.get(integers[-1]) is CLOBBERED:
        integers.pop()
    return [LONG] * len(integers) + [DOUBLE] * len(floats) + [LONG] * words


def _from_format(
    machine: Machine, signature: Signature, fixed: Sequence[Value]
) -> list[CType] | None:
    name, image = signature.name, machine.image
    target = target_of(fixed[-1]) if fixed and _FORMATTED.fullmatch(name) else None
    if target and not image.is_object:  # the large code model reaches it from the code
        target = image.target(target.address)
    if target is None or not image.is_constant(target, 1):
        return None
    text = image.read(target, _LONGEST_FORMAT).split(b"\0")[0]
    extra: list[CType] = []
    for flags, length, letter in _CONVERSION.findall(text):
        if b"L" in length and letter in b"aAeEfFgG":
            machine.doubt(f"it calls {name} with a long double")
        elif b"$" in flags or letter not in b"aAeEfFgGspnS%cCdiouxX":
            return None
        elif "scanf" in name:
            extra += [POINTER] * (letter != b"%" and b"*" not in flags)
        else:
            extra += [INT] * flags.count(b"*")
            if letter in b"aAeEfFgG":
                extra.append(DOUBLE)
            elif letter in b"spnS":
                extra.append(POINTER)
            elif letter != b"%":
                extra.append(LONG if length.strip(b"h") and letter != b"c" else INT)
    return extra
