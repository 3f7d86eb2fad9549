"""The host processor: one run of one executable in unicorn, counted instruction by instruction."""

import os
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import unicorn
from numpy.typing import NDArray
from unicorn import riscv_const as riscv

from cgra.arch import abi
from cgra.arch.errors import RunError
from cgra.arch.host_timing import HostTiming
from cgra.arch.symbols import is_copy_of
from cgra.sim import host_hooks as hooks
from cgra.sim.followers import stop_if_abandoned
from cgra.sim.host_files import Files
from cgra.sim.host_hooks import Stop
from cgra.sim.host_memory import GUARD_BYTES, STACK_END, STACK_START, AddressSpace
from cgra.sim.host_minimum import correct_minima
from cgra.sim.host_program import PAGE_BYTES, HostProgram
from cgra.sim.host_world import Clock, World
from cgra.sim.profile import Counters
from cgra.sim.syscalls import Kernel, Killed

if TYPE_CHECKING:
    from cgra.sim.host_pipeline import Pipeline

_WORD = (1 << 64) - 1
_FLOATING_POINT_ON = 0x6000  # in mstatus
_ENVIRONMENT_CALLS = (8, 9, 11)  # from each privilege level
_MISALIGNED = (0, 4, 6)
_ARGUMENT_REGISTERS = 8
# Python gets control this often, to show progress and notice a Ctrl-C.
_SLICE_CYCLES = 5_000_000
_TRANSLATION_BYTES = 64 << 20
_LITTERED_BYTES = 8 << 20
_JUMPERS = ("__cgra_longjmp", "_ZN9libunwind15Registers_riscv6jumptoEv")
_READS = (unicorn.UC_MEM_READ_UNMAPPED, unicorn.UC_MEM_READ_PROT)
_WRITES = (unicorn.UC_MEM_WRITE_UNMAPPED, unicorn.UC_MEM_WRITE_PROT)


class CycleLimitError(RunError):
    pass


@dataclass(frozen=True)
class Settings:
    argv: Sequence[str]
    function: str | None  # the symbol whose cycles count, or None for the whole program
    cycles_per_instruction: int
    cycle_limit: int
    advance: Callable[[int], object]  # told of cycles as they pass
    timing: HostTiming | None = None  # in place of `cycles_per_instruction`


def _new_pipeline(timing: HostTiming, program: HostProgram) -> "Pipeline":
    from cgra.sim.host_pipeline import Pipeline  # an ideal host is spared the loading of its code

    return Pipeline(timing, program.code)


class Host:
    def __init__(
        self, program: HostProgram, settings: Settings, world: World, files: Files, clock: Clock
    ) -> None:
        self.program = program
        self.files = files
        # Takes a launch and the cycles that it may use, and returns those that it did.
        self.on_launch: Callable[[abi.Launch, int], int] | None = None
        self._settings = settings
        self._emulator = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV64)
        self._emulator.ctl_set_tcg_buffer_size(_TRANSLATION_BYTES)
        self.memory = AddressSpace(self._emulator, program)
        self._kernel = Kernel(self.memory, world, files, clock)
        self._pc = program.entry
        self._reported_cycles = 0
        self.pipeline = _new_pipeline(settings.timing, program) if settings.timing else None
        self._set_up_counting()
        self._minima = correct_minima(self._emulator, program)  # kept alive for its hooks
        self._emulator.reg_write(riscv.UC_RISCV_REG_MSTATUS, _FLOATING_POINT_ON)
        self._emulator.reg_write(riscv.UC_RISCV_REG_SP, self._build_stack())

    @property
    def exit_status(self) -> int | None:
        return self._kernel.exit_status

    @property
    def is_measuring(self) -> bool:
        return bool(self._state["measuring"])

    @property
    def calls(self) -> int:
        """Outermost calls of the measured function."""
        return int(self._state["calls"])

    @property
    def measured_cycles(self) -> int:
        state = self._state
        return int(state["measured"] + state["measuring"] * (state["cycles"] - state["entered_at"]))

    def start_profile(self) -> Counters:
        """Call it before the run, which then keeps the counters up to date."""
        program, code = self.program, self.program.code
        passes, links = np.zeros((2, len(code.content) // 2 + 1), np.int64)
        starts = (at for at in program.functions if at >= self._state["library_start"])
        links[[(at - code.address) // 2 for at in starts]] = hooks.FUNCTION_START
        calls = np.zeros(hooks.MOST_LIBRARY_CALLS, hooks.LIBRARY_CALL)
        self._share({"passes": passes, "links": links, "library_calls": calls})
        self._state["last_end"] = code.address + 2
        return Counters(passes, calls, self.nests)

    def _share(self, tables: dict[str, NDArray[Any]]) -> None:
        self._kept_alive += tables.values()
        for name, table in tables.items():
            self._state[name] = table.ctypes.data

    def _events(self) -> list[tuple[int, int, int, int]]:
        program = self.program
        events = [(at, int(kind), nest, 0) for at, kind, nest in program.marks]
        for number, ((nest, _), addresses) in enumerate(program.checks.items()):
            events += [(at, hooks.CHECKS, nest, number) for at in addresses]
        if function := self._settings.function:
            named = (
                symbol.address for symbol in program.symbols if is_copy_of(symbol.name, function)
            )
            copies = list(filter(program.code.holds, named)) or [program.code_address_of(function)]
            events += [(at, hooks.CALLED, 0, 0) for at in copies]
        jumpers = filter(program.find, _JUMPERS)
        events += [(program.return_of(name), hooks.JUMPS, 0, 0) for name in jumpers]
        # A function can begin with a mark, which then lies inside the call. A label takes no room,
        # so it comes before the mark at its address.
        first = {hooks.CALLED: -2, hooks.CHECKS: -1}
        return sorted(events, key=lambda event: (event[0], first.get(event[1], 0)))

    def _set_up_counting(self) -> None:
        code = self.program.code
        events = np.array(self._events(), hooks.EVENT)
        weights = self.program.instruction_starts().astype(np.int64)
        np.add.at(weights, (events["address"] - code.address) // 2, 1 << 32)
        counts = np.concatenate(([0], np.cumsum(weights)))
        self.nests = np.zeros(1 + events["nest"].max(initial=0), hooks.NEST)
        self.checks = np.zeros(len(self.program.checks), hooks.CHECK)  # as the program lists them
        shared = np.zeros(1, hooks.STATE)
        self._kept_alive: list[NDArray[Any]] = [shared]
        self._state: Any = shared[0]
        self._share({"counts": counts, "events": events, "register_at": np.zeros(1, np.int64)})
        self._share({"nests": self.nests, "checks": self.checks})
        self._state["cycles_per_instruction"] = self._settings.cycles_per_instruction
        self._state["code_start"] = code.address
        self._state["code_end"] = code.address + 2 * len(weights)
        self._state["library_start"] = self.program.address_of("__cgra_library")
        self._state["measuring"] = self._settings.function is None
        if self.pipeline:
            self._state["pipeline"], self._state["step"] = self.pipeline.address, self.pipeline.step
        hooks.install_hooks(self._emulator, shared)

    def _build_stack(self) -> int:
        """Arguments, an empty environment and the auxiliary vector, as Linux leaves them."""
        top = entropy = STACK_END - 16
        pointers = []
        for argument in self._settings.argv:
            text = os.fsencode(argument) + b"\0"
            top -= len(text)
            self.memory.put(top, text)
            pointers.append(top)
        headers, header_count = self.program.headers
        # AT_PHDR, AT_PHENT, AT_PHNUM, AT_PAGESZ, AT_RANDOM, AT_NULL
        auxiliary = (3, headers, 4, 56, 5, header_count, 6, PAGE_BYTES, 25, entropy, 0, 0)
        words = (len(pointers), *pointers, 0, 0, *auxiliary)
        top = (top - 8 * len(words)) // PAGE_BYTES * PAGE_BYTES
        self.memory.put(top, struct.pack(f"<{len(words)}Q", *words))
        return top

    def litter_stack(self, byte: int) -> None:
        """From now on, uninitialised local variables hold this byte. It slows the run."""
        stack = self._emulator.reg_read(riscv.UC_RISCV_REG_SP)
        self.memory.view(stack - _LITTERED_BYTES, _LITTERED_BYTES)[:] = byte
        self._state["memory"] = self.memory.bytes.ctypes.data
        self._state["litter"] = byte

    def run(self, until: int = 0) -> None:
        """Run to the program's exit, or until it reaches an address."""
        state, limit = self._state, self._settings.cycle_limit
        state["breakpoint"] = until
        while self.exit_status is None:
            stop_if_abandoned()
            cycles = int(state["cycles"])
            if cycles >= limit:
                raise CycleLimitError(
                    f"still running {self._where(self._pc)} after {limit:,} cycles; "
                    "if that is no endless loop, raise --cycle-limit"
                )
            if cycles - self._reported_cycles >= _SLICE_CYCLES:
                self._settings.advance(cycles - self._reported_cycles)
                self._reported_cycles = cycles
            state["pause_at"] = min(limit, cycles + _SLICE_CYCLES)
            state["reason"] = Stop.NONE
            try:
                self._emulator.emu_start(self._pc, 0)
            except unicorn.UcError:
                raise self._fault() from None
            self._pc = self._emulator.reg_read(riscv.UC_RISCV_REG_PC)
            reason = state["reason"]
            if reason == Stop.BREAKPOINT:
                return
            if reason == Stop.EXCEPTION and state["detail"] in _ENVIRONMENT_CALLS:
                self._environment_call()
            elif reason != Stop.PAUSE:
                raise self._fault()

    def call(
        self, symbol: str, integers: Sequence[int], floats: Sequence[int] = ()
    ) -> tuple[int, int]:
        """Call a function with these bits as arguments, and return those of a0 and fa0."""
        emulator = self._emulator
        stack = emulator.reg_read(riscv.UC_RISCV_REG_SP)
        spilled = [word & _WORD for word in integers[_ARGUMENT_REGISTERS:]]
        below = (stack - 8 * len(spilled)) // 16 * 16
        self.memory.put(below, struct.pack(f"<{len(spilled)}Q", *spilled))
        for number, word in enumerate(integers[:_ARGUMENT_REGISTERS]):
            emulator.reg_write(riscv.UC_RISCV_REG_A0 + number, word & _WORD)
        for number, word in enumerate(floats):
            emulator.reg_write(riscv.UC_RISCV_REG_FA0 + number, word)
        # The entry point never runs again, so it serves as the place to return to.
        emulator.reg_write(riscv.UC_RISCV_REG_RA, self.program.entry)
        emulator.reg_write(riscv.UC_RISCV_REG_SP, below)
        self._pc = self.program.address_of(symbol)
        self.run(until=self.program.entry)
        emulator.reg_write(riscv.UC_RISCV_REG_SP, stack)
        return self._argument(0), emulator.reg_read(riscv.UC_RISCV_REG_FA0)

    def _argument(self, number: int) -> int:
        word: int = self._emulator.reg_read(riscv.UC_RISCV_REG_A0 + number)
        return word

    def _environment_call(self) -> None:
        number, cycles = self._argument(7), int(self._state["cycles"])
        if number == abi.LAUNCH_CALL and self.on_launch:
            launch = abi.Launch(*map(self._argument, range(5)))
            spent = self.on_launch(launch, self._settings.cycle_limit - cycles)
            self._state["cycles"] += spent
            self._reported_cycles += spent  # the chip shows its own progress
            return
        if number == abi.LAUNCH_CALL:
            raise RunError(f"a launch {self._where(self._pc - 4)} although offloading is off")
        try:
            result = self._kernel.serve(number, self._argument, cycles)
        except Killed as signal:
            raise RunError(f"the program {signal} in {self._last_program_place()}") from None
        self._emulator.reg_write(riscv.UC_RISCV_REG_A0, result & _WORD)

    def _where(self, pc: int) -> str:
        if self._state["code_start"] <= pc < self._state["library_start"]:
            return f"in {self.program.place(pc)}"
        return f"in {self.program.place(pc)}, called from {self._last_program_place()}"

    def _last_program_place(self) -> str:
        return self.program.place(int(self._state["program_place"]) - 1)

    def _fault(self) -> RunError:
        state = self._state
        pc = self._emulator.reg_read(riscv.UC_RISCV_REG_PC)
        address, detail = int(state["address"]) & _WORD, state["detail"]
        if state["reason"] == Stop.EXCEPTION:
            cause = "a misaligned atomic access" if detail in _MISALIGNED else "a trap"
            return RunError(f"{cause} {self._where(pc - 4)}")
        if state["reason"] != Stop.BAD_ACCESS and state["code_start"] <= pc < state["code_end"]:
            return RunError(f"a trap {self._where(pc)}")
        if state["reason"] != Stop.BAD_ACCESS or detail not in _READS + _WRITES:
            source = self._last_program_place()
            return RunError(f"a jump to {pc:#x}, which is not code, from {source}")
        stack = self._emulator.reg_read(riscv.UC_RISCV_REG_SP)
        if stack < STACK_START or STACK_START - GUARD_BYTES <= address < STACK_START:
            size = (STACK_END - STACK_START) >> 20
            return RunError(f"the stack of {size} MiB overflowed {self._where(pc)}")
        access = "read from" if detail in _READS else "write to"
        kind = self.memory.describe(address)
        return RunError(f"a {access} {address:#x}, {kind}, {self._where(pc)}")
