"""The audit of regrouped sums: how the reference run and the simulator meet.

That run has no chip, so the audit takes the part of the workspace that clusters would use.
"""

from enum import IntEnum

from cgra.arch.abi import IMAGE_START, WORKSPACE_START

# With a nest's number, the function that audits it. Only nests that regroup have one.
AUDIT_SYMBOL = "__cgra_audit"

_PART_BYTES = 1 << 18
# A word that the simulator sets in the run that is to audit.
ENABLED = WORKSPACE_START + _PART_BYTES
# A word that is set when rounding could change what a launch writes to, or how long a loop runs.
LOST = ENABLED + 8
# A word that holds an address below all the stack that the program is using.
STACK = LOST + 8
# What a nest takes from the code before it.
INPUTS = ENABLED + _PART_BYTES
# A nest's outputs in words: those of the array, and those with which the run goes on.
GIVEN = INPUTS + _PART_BYTES
EXPECTED = GIVEN + _PART_BYTES
# 32 bits for each page of memory: 0, SAVED, or the address of the page's shadow.
PAGE_TABLE = EXPECTED + _PART_BYTES
SAVED = 1
# A shadow has 32 bits for each 32 of its page: the upper half of a double, which bounds how far
# rounding can move the number there, with a `Kind` in its lowest three bits.
SHADOWS = range(PAGE_TABLE + (1 << 21), IMAGE_START, 4096)


class Kind(IntEnum):
    EXACT = 0
    FLOAT = 1
    DOUBLE = 2
    UPPER_HALF = 3  # of a double
    OTHER = 4  # an integer, or part of a number, which rounding can change at will


class Request(IntEnum):
    """In place of a launch's program. A page's number stands in place of its instructions."""

    SETTLE = 0  # the original loop has run: compare
    SAVE = 1  # a page is about to be written, and must be put back
    SHADOW = 2
