"""The host layer: how the RISC-V program and the chip meet."""

from dataclasses import dataclass
from enum import IntEnum

# Main memory is this one range; any other address is bad.
MEMORY_START = 0x1_0000
MEMORY_END = 0x8000_0000
# The loader puts cluster programs and configurations here, each on a line of its own.
IMAGE_START = 0x7F00_0000
# What a launch needs in main memory: arguments, results and partial sums. Not the program's data,
# so verification does not compare it.
WORKSPACE_START = 0x7E00_0000

# An `ecall` with this in a7 launches and waits; a0 to a4 hold the fields of `Launch`.
LAUNCH_CALL = 0xC64A
# A byte in the host executable. The loader clears it to run with offloading off.
OFFLOAD_SYMBOL = "__cgra_offload"
# What no input defines. A call of such a function is an `ecall` with this in a7 and its name at a0.
ABSENT_CALL = 0xC64B
# Such variables lie at bad addresses. This table has a pair of 64-bit words for each, its address
# and that of its name, by rising address.
ABSENT_SYMBOL = "__cgra_absent"
# Pairs of 64-bit words: the address of an instruction, and nest number << 2 | Mark.
MARK_SECTION = ".cgra.marks"
# The address at which a launcher begins a check, in 64 bits; then the nest's number and the check's
# position in that nest's "declines", in 32 bits each.
CHECK_SECTION = ".cgra.checks"
# A discriminator in the line table says which of the report's loops an instruction came from.
# With 0 it is not known.
NO_LOOP_TAG, FIRST_LOOP_TAG = 1, 2


class Mark(IntEnum):
    ENTER = 0  # before a nest's run-time checks
    ON_HOST = 1  # the original loop is about to run
    LEAVE = 2


@dataclass(frozen=True)
class Launch:
    """Run one cluster program on the first `clusters` clusters until all have halted."""

    program: int
    instructions: int
    arguments: int
    argument_count: int
    clusters: int
