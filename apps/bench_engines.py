"""How many cycles a second each array engine simulates with all 1024 PEs busy.

Run `python -m apps.bench_engines [ENGINE ...]`. Busy means that in every cycle each PE computes on
a neighbour's word and a register, sends its result to a neighbour and forwards another word.
Saturated adds a rotating read and write in each PE, and a load or store in each memory unit.
"""

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

from apps.bench.results import Table
from apps.bench.runs import Runs
from cgra.arch import abi, context
from cgra.arch.context import Configuration, Stream, TileConfig, word_layout
from cgra.arch.control import COUNT, Control, Instruction, configure_immediate, encode_program
from cgra.arch.encoding import encode_configuration
from cgra.arch.fabric import Fabric, Tile, build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.ops import OPS
from cgra.sim.chip import Chip
from cgra.sim.rtl.cosim import Cosimulation

_INTEGER_MIX = ("add", "xor", "mul", "sub32", "rotl32", "smax", "select")
_FLOAT_MIX = ("fadd32", "fmul32")
_SIMULATORS = ("compiled", "numpy")
_CYCLES = {"compiled": 200_000, "numpy": 10_000, "rtl": 1_000}


def _busy_tile(tile: Tile, fabric: Fabric, saturated: bool) -> TileConfig:
    layout = word_layout(fabric, tile.is_pe)
    word = dict.fromkeys(layout.fields, 0) | {"stage": 1}
    streams: tuple[Stream, ...] = ()
    if tile.is_pe:
        mix = _FLOAT_MIX if "fadd32" in tile.ops and tile.row % 2 else _INTEGER_MIX
        word |= {"op": OPS[mix[tile.index // 2 % len(mix)]].code, "imm": tile.index + 1}
        word |= {"a": context.OPERAND_LINKS, "b": layout.operand_ports, "c": context.IMMEDIATE}
        word |= {"out0": context.RESULT, "out1": context.SWITCH_LINKS + 1}
        word |= {"write0": context.RESULT, "to0": 1} if saturated else {}
    else:
        streams = (Stream(8, offset=8 * tile.index),)
        word |= {"a": context.ONE, "b": context.OPERAND_LINKS}
        loads = {"op": OPS["load"].code, "out0": context.RESULT}
        word |= loads if tile.column < 0 else {"op": OPS["store"].code}
    rotating = 2 if saturated and tile.is_pe else 0
    return TileConfig(tile.index, (tuple(word.values()),), rotating, (0,) * tile.registers, streams)


def _seconds(chip: Chip) -> float:
    """The Verilog is timed alone, without the simulator that checks it."""
    if isinstance(chip.engine, Cosimulation):
        return chip.engine.verilog_seconds
    return time.process_time()


def cycles_per_second(engine: str, cycles: int, saturated: bool = False) -> float:
    """Simulated cycles for each second of CPU time, once the engine is loaded."""
    machine = load_machine("1024pe")
    fabric = build_fabric(machine)
    tiles = fabric.tiles if saturated else fabric.pes
    config = Configuration(1, 1, tuple(_busy_tile(tile, fabric, saturated) for tile in tiles))
    bits = encode_configuration(config, fabric)
    config_address = abi.IMAGE_START + 4096
    program = [
        Instruction(OPS["add"].code, d=3, imm=config_address),
        Instruction(OPS["add"].code, d=4, imm=len(bits)),
        Instruction(Control.CONFIGURE_ALL, a=3, b=4, imm=configure_immediate(0, 0, 1)),
        Instruction(Control.USE),
        Instruction(Control.PARAMETER, imm=0x3FC0_0000),
        Instruction(Control.SET, d=COUNT, a=2),
        Instruction(Control.RUN),
        Instruction(Control.HALT),
    ]
    memory = np.zeros(abi.MEMORY_END, np.uint8)
    for address, image in (abi.IMAGE_START, encode_program(program)), (config_address, bits):
        memory[address : address + len(image)] = np.frombuffer(image, np.uint8)
    count = memory[abi.WORKSPACE_START :][:8].view(np.int64)
    launch = abi.Launch(abi.IMAGE_START, len(program), abi.WORKSPACE_START, 1, machine.clusters)
    chip = Chip(machine, memory, engine)
    count[0] = 1
    chip.launch(launch)
    count[0] = cycles
    start = _seconds(chip)
    result = chip.launch(launch)
    return result.breakdown["compute"] / (_seconds(chip) - start)


def measure_engines(
    engines: Sequence[str] = _SIMULATORS, saturated: bool = False
) -> dict[str, float]:
    return {engine: cycles_per_second(engine, _CYCLES[engine], saturated) for engine in engines}


def tables(runs: Runs) -> Iterator[Table]:
    """Cycles a second with 1024 PEs busy, and with their registers and all memory units too"""
    busy, saturated = measure_engines(), measure_engines(saturated=True)
    rows = [[f"`{name}`", f"{busy[name]:,.0f}", f"{saturated[name]:,.0f}"] for name in busy]
    yield Table("engines", ("engine", "busy", "saturated"), rows)


if __name__ == "__main__":
    for load in ("busy", "saturated"):
        for name, speed in measure_engines(
            sys.argv[1:] or _SIMULATORS, load == "saturated"
        ).items():
            print(f"{name:10} {speed:10,.0f} cycles/s with 1024 PEs {load}")
