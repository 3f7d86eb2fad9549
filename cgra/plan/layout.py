"""Where buffers lie in the scratchpad."""

from dataclasses import dataclass

from cgra.arch.machine import BANK_WORD_BYTES
from cgra.nest.rounding import round_up
from cgra.nest.value import Value
from cgra.plan.buffers import Buffer
from cgra.plan.tiling import Tiling

# For each buffer: the bank of its first byte, then how many banks each pitch moves on. None is
# whatever comes without padding.
Padding = dict[Buffer, tuple[int | None, ...]]


@dataclass(frozen=True)
class Slot:
    address: int
    size: int
    spare: int | None  # the address of its second copy, which starts in the same bank


@dataclass(frozen=True)
class Layout:
    slots: dict[Buffer, Slot]
    pitches: dict[Value, int]  # by the symbols that stand for them
    end: int


def no_padding(buffers: list[Buffer]) -> Padding:
    return {buffer: (None,) * len(buffer.axes) for buffer in buffers}


def lay_out(padding: Padding, tiling: Tiling, start: int, banks: int) -> Layout:
    turn = banks * BANK_WORD_BYTES
    slots, pitches = {}, {}

    def padded(amount: int, bank: int | None) -> int:
        whole = round_up(amount, BANK_WORD_BYTES)
        return whole if bank is None else whole + (bank * BANK_WORD_BYTES - whole) % turn

    for buffer, (bank, *pads) in padding.items():
        size, *rows = tiling.extents(buffer)
        for axis, count, pad in zip(buffer.axes[1:], rows, pads, strict=True):
            pitches[axis.near_pitch] = padded(size, pad)
            size = pitches[axis.near_pitch] * count
        address = padded(start, bank)
        spare = address + round_up(size, turn) if buffer in tiling.doubled else None
        slots[buffer] = Slot(address, size, spare)
        start = (address if spare is None else spare) + size
    return Layout(slots, pitches, start)
