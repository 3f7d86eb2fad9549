"""Slots of a frame in memory of which every value that they can hold is known."""

from cgra.frontend.x86.code import Code
from cgra.frontend.x86.pointers import Starts
from cgra.frontend.x86.values import STACK, Value, const

# It leaves the address of a block in the word that its first argument points to.
_ALLOCATOR = "posix_memalign"
_BLOCK = const(0, 64)  # stands for that address, being at least as aligned as a word


def slot_contents(code: Code, values: list[Value]) -> dict[Value, list[Value]]:
    """What may have been stored, for each load from such a slot.

    A pointer into the frame reaches only upwards from where it starts, so the spills below the
    lowest one are private. So is a variable whose address goes to the allocator alone.
    """
    stored: list[tuple[int, Value]] = []
    allocated: set[int] = set()
    leaked = [arg for x in values if x.op not in ("load", "gep") for arg in code.inputs(x)]
    leaked += [x for x in values if x.op == "gep" and not x.args[1].is_const]
    for effect in (effect for found in code.effects.values() for effect in found):
        offset = _offset(effect.operands[0]) if effect.operands else None
        if offset is None or (effect.callee and effect.callee.name != _ALLOCATOR):
            leaked += effect.operands
            continue
        stored.append((offset, _BLOCK if effect.callee else effect.operands[1]))
        allocated.update([offset] if effect.callee else [])
        leaked += effect.operands[1:]
    starts = Starts(code)
    escapes = {0} if STACK in leaked else set()
    escapes.update(*(starts.of(x.args[1]) for x in leaked if x.op == "gep" and x.args[0] is STACK))

    contents = {}
    for load in (value for value in values if value.op == "load"):
        if (offset := _offset(load.args[0])) is None:
            continue
        end = offset + load.bits // 8
        writes = [(at, x) for at, x in stored if offset - x.bits // 8 < at < end]
        is_private = all(end <= at for at in escapes) or offset in allocated - escapes
        if writes and is_private and all(at == offset for at, _ in writes):
            contents[load] = [value for _, value in writes]
    return contents


def _offset(address: Value) -> int | None:
    is_slot = address.op == "gep" and address.args[0] is STACK and address.args[1].is_const
    return address.args[1].signed if is_slot else None
