"""The "rtl" engine: the Verilog runs each launch, and the simulator checks it after every cycle.

The Verilog reads and writes the program's memory, so the results are its own. The simulator adds
what hardware lacks: faults, poison and the breakdown.
"""

import ctypes
import os
import time
import weakref
from dataclasses import astuple
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from cgra.arch.abi import Launch
from cgra.arch.errors import RunError
from cgra.arch.fabric import Fabric
from cgra.arch.files import check_writable
from cgra.arch.ops import OP_BY_CODE
from cgra.sim.chip.clock import WHOLE, advance
from cgra.sim.chip.engine import Engine
from cgra.sim.chip.state import Array, State, Tables
from cgra.sim.host_memory import reserve_memory
from cgra.sim.rtl.build import build_bench

# What cluster_model.sv probes, before the result of each tile.
_STATUS = ("halted", "pc", "running", "tick", "transfers issued", "transfers done")
_TICKS = 1 << 11
_GOES_ON, _DONE, _COMBINATIONAL = range(3)


def _load(library: Path) -> ctypes.CDLL:
    bench, pointer = ctypes.CDLL(str(library)), ctypes.c_void_p
    signatures: list[tuple[Any, Any, list[Any]]] = [
        (bench.bench_open, pointer, [pointer, pointer, pointer, ctypes.c_char_p]),
        (bench.bench_close, None, [pointer]),
        (bench.bench_reset, None, [pointer]),
        (bench.bench_launch, None, [pointer, *[ctypes.c_uint64] * 5]),
        (bench.bench_step, ctypes.c_int, [pointer]),
        (bench.bench_difference, ctypes.c_uint64, [pointer]),
    ]
    for function, result, arguments in signatures:
        function.restype, function.argtypes = result, arguments
    return bench


def _delivering(tables: Tables, tiles: int) -> Array:
    """By slot and tile: does a result arrive? Otherwise the simulator leaves the old one there."""
    has_result = np.array([op.has_result for op in OP_BY_CODE])
    delivering = np.zeros((len(tables.slots) + 1, tiles), bool)
    for row, slot in zip(delivering, tables.slots, strict=False):
        row[tables.indices[slice(*slot["deliveries"])]] = True
        for kind in ("arithmetic", "loop_ops"):
            ops = tables.operations[slice(*slot[kind])]
            row[ops["tile"][(ops["delay"] == 0) & has_result[ops["code"]]]] = True
    return delivering


class Cosimulation(Engine):
    def __init__(self, fabric: Fabric, memory: Array, vcd: str | Path | None = None) -> None:
        if vcd is not None:
            check_writable(vcd)
        self.fabric, self.memory = fabric, memory
        self.verilog_seconds = 0.0  # of CPU time, spent in Verilator's models
        self._library = _load(build_bench(fabric, trace=vcd is not None))
        self._shadow = reserve_memory()
        self._probes = np.zeros(
            (fabric.machine.clusters, len(_STATUS) + len(fabric.tiles)), np.int64
        )
        buffers = (array.ctypes.data for array in (memory, self._shadow, self._probes))
        self._bench = self._library.bench_open(*buffers, os.fsencode(vcd or ""))
        self._close = weakref.finalize(self, self._library.bench_close, self._bench)
        self._delivering = np.zeros((1, len(fabric.tiles)), bool)
        self._launches = 0
        self._is_idle = False

    def close(self) -> None:
        self._close()

    def begin(self, state: State, launch: Launch) -> None:
        if not self._close.alive:
            raise RunError("the chip has been closed")
        if not self._is_idle:
            self._library.bench_reset(self._bench)
        self._is_idle = False
        self._launches += 1
        self._library.bench_launch(self._bench, *astuple(launch))
        for cycle in range(state.chip[0]["cycle"]):
            self._step(cycle)

    def advance(self, state: State, stop: int) -> None:
        state = state._replace(memories=state.memories._replace(main=self._shadow))
        chip, tiles = state.chip[0], len(self.fabric.tiles)
        if len(self._delivering) <= len(state.tables.slots):
            self._delivering = _delivering(state.tables, tiles)
        used = slice(chip["clusters"])
        runs, dmas, controllers = (
            state.arrays.runs[used],
            state.movers.dmas[used],
            state.controllers[used],
        )
        simulated = np.zeros_like(self._probes[used])
        known = np.ones(simulated.shape, bool)
        status = [controllers["halted"], controllers["pc"], runs["running"], runs["tick"]]
        status += [dmas["left"], dmas["done"]]
        results = state.arrays.cells[used, chip["result_cells"] :][:, :tiles]
        for cycle in range(chip["cycle"], stop):
            slots = runs["first_slot"] + runs["slot"]
            self._step(cycle)
            needs_python = advance(state, WHOLE, cycle + 1)
            if chip["fault"]:
                return
            for column, values in enumerate(status):
                simulated[:, column] = values
            simulated[:, _STATUS.index("tick")] %= _TICKS
            simulated[:, len(_STATUS) :] = results * self._delivering[slots]
            known[:, _STATUS.index("pc")] = controllers["halted"] == 0
            known[:, _STATUS.index("tick")] = runs["running"]
            known[:, len(_STATUS) :] = runs["completes"][:, None]
            self._compare(cycle, simulated, known)
            if needs_python:
                return

    def end(self, state: State) -> None:
        cycles = int(state.chip[0]["cycle"])
        for cycle in range(cycles - self.fabric.machine.host.barrier_cycles, cycles):
            self._step(cycle, _DONE if cycle == cycles - 1 else _GOES_ON)
        self._is_idle = True

    def _step(self, cycle: int, expected: int = _GOES_ON) -> None:
        start = time.thread_time()
        outcome = self._library.bench_step(self._bench)
        self.verilog_seconds += time.thread_time() - start
        if outcome == _COMBINATIONAL:
            raise RunError("a cluster's outputs depend on its inputs, which the bench cannot model")
        if outcome != expected:
            self._differ(cycle, "the end of the launch", outcome == _DONE, expected == _DONE)

    def _compare(self, cycle: int, simulated: Array, known: Array) -> None:
        different = known & (self._probes[: len(known)] != simulated)
        if different.any():
            cluster, column = np.argwhere(different)[0]
            values = int(self._probes[cluster, column]), int(simulated[cluster, column])
            if column < len(_STATUS):
                self._differ(cycle, f"cluster {cluster}, {_STATUS[column]}", *values)
            place = (
                f"cluster {cluster}, the result of {self.fabric.tiles[column - len(_STATUS)].name}"
            )
            self._differ(cycle, place, *(hex(value % (1 << 64)) for value in values))
        if address := self._library.bench_difference(self._bench):
            values = self.memory[address], self._shadow[address]
            self._differ(cycle, f"the byte at {address:#x}", *map(hex, values))

    def _differ(self, cycle: int, place: str, verilog: object, simulator: object) -> NoReturn:
        raise RunError(
            f"the Verilog and the simulator first differ in cycle {cycle} of launch "
            f"{self._launches}, at {place}: {verilog} in the Verilog, {simulator} in the simulator"
        )
