"""Counting bank conflicts, compiled: tuning one layout does it thousands of times."""

import numpy as np
from numpy.typing import NDArray

from cgra.arch.jit import entry
from cgra.arch.machine import BANK_WORD_BYTES


@entry
def count_stalls(
    parts: NDArray[np.int64],
    weights: NDArray[np.int64],
    active: NDArray[np.bool_],
    stores: NDArray[np.bool_],
    slots: NDArray[np.int64],
    banks: int,
    words: NDArray[np.int64],
    is_read: NDArray[np.bool_],
) -> int:
    """An address is its `parts` (by period, access and weight) times the `weights`.

    The accesses of one slot are neighbours. Reads of one word merge, and stores never do.
    `words` and `is_read` are room, by access, for those that a slot has asked for so far.
    """
    periods, accesses, _ = parts.shape
    total = 0
    for period in range(periods):
        asked = worst = 0
        for access in range(accesses):
            if access and slots[access] != slots[access - 1]:
                total += worst
                asked = worst = 0
            address = 0
            for number in range(len(weights)):
                address += parts[period, access, number] * weights[number]
            if address < 0 or not active[period, access]:
                continue
            word, ahead, merges = address // BANK_WORD_BYTES, 0, False
            for other in range(asked):
                ahead += (words[other] - word) & (banks - 1) == 0
                merges |= words[other] == word and is_read[other] and not stores[access]
            if not merges:
                words[asked], is_read[asked] = word, not stores[access]
                asked, worst = asked + 1, max(worst, ahead)
        total += worst
    return total
