"""What can go wrong in a launch. Compiled code notes the first fault; Python words it."""

from enum import IntEnum

from cgra.arch.fabric import Fabric
from cgra.arch.jit import inner
from cgra.sim.chip.state import Record


class Fault(IntEnum):
    """The place of those before POISONED_STORE is an instruction, and of the others a tile."""

    NONE = 0
    OPCODE = 1
    REGISTER = 2
    OPERAND = 3
    NO_HALT = 4
    RANGE = 5
    POISONED_LOAD = 6
    EMPTY_ENTRY = 7
    NO_CONFIGURATION = 8
    LEVELS = 9
    LEAD = 10
    DIMENSIONS = 11
    GROUP = 12
    MULTICAST = 13
    WRITE_BACK = 14
    IMAGE = 15
    POISONED_STORE = 16
    POISONED_EXIT = 17
    STORE_RANGE = 18
    STORE_MAIN = 19


_MESSAGES = {
    Fault.OPCODE: "this machine's controller has no such opcode",
    Fault.REGISTER: "the instruction names a register that the controller lacks",
    Fault.OPERAND: "its target, setting, size, shape, entry or contexts are out of range",
    Fault.NO_HALT: "the program ends without HALT",
    Fault.RANGE: "address {address} is outside the scratchpad",
    Fault.POISONED_LOAD: "the value at scratchpad address {address} was read from a bad address",
    Fault.EMPTY_ENTRY: "entry {value} holds no configuration",
    Fault.NO_CONFIGURATION: "no configuration is in use, or it has been evicted",
    Fault.LEVELS: "the count of loop level {value} is set, but the machine has no such level",
    Fault.LEAD: "the number of warm-up iterations is {value}",
    Fault.DIMENSIONS: "the transfer has {value} dimensions, more than the DMA offers",
    Fault.GROUP: "the transfer's group is not within the launch, or a fetch is not in its group",
    Fault.MULTICAST: "cluster {value} asks the same multicast for other data",
    Fault.WRITE_BACK: "write-back to bad address {address}",
    Fault.IMAGE: "the configuration at {address} is not on a line of main memory, or has no size",
    Fault.POISONED_STORE: "a store depends on a value that was read from a bad address",
    Fault.POISONED_EXIT: "a loop's exit depends on a value that was read from a bad address",
    Fault.STORE_RANGE: "store to {address}, outside the scratchpad",
    Fault.STORE_MAIN: "store to bad address {address}",
}


@inner
def fail(chip: Record, fault: int, cluster: int, place: int, value: int) -> None:
    if not chip.fault:
        chip.fault = fault
        chip.fault_cluster = cluster
        chip.fault_place = place
        chip.fault_value = value


def describe_fault(chip: Record, fabric: Fabric) -> str:
    fault, place, value = Fault(chip["fault"]), int(chip["fault_place"]), int(chip["fault_value"])
    where = f"pc {place}" if fault < Fault.POISONED_STORE else fabric.tiles[place].name
    cause = _MESSAGES[fault].format(value=value, address=hex(value % (1 << 64)))
    return f"cluster {chip['fault_cluster']}, {where}, cycle {chip['cycle'] - 1}: {cause}"
