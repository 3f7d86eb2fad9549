"""What a system call works on, and the table in which each is found by its number."""

import errno
import inspect
import os
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from cgra.sim.host_files import Files
from cgra.sim.host_memory import AddressSpace
from cgra.sim.host_world import EPOCH_NS, Clock, World
from cgra.sim.linux.errors import Killed, failure
from cgra.sim.linux.mappings import Mappings
from cgra.sim.linux.pages import READ, WRITE

# A handler's parameter takes a whole register, unsigned, unless it has one of these signed types.
Int = Annotated[int, 32]
Long = Annotated[int, 64]

PROCESS_ID = 100
_PATH_BYTES = 4096


@dataclass
class Signals:
    actions: dict[int, bytes] = field(default_factory=dict)  # as the program gave them
    blocked: int = 0  # a bit for each, from signal 1 up
    pending: set[int] = field(default_factory=set)
    stack: tuple[int, ...] = (0, 2, 0)  # a stack_t that says SS_DISABLE


@dataclass
class Process:
    memory: AddressSpace
    mappings: Mappings
    world: World
    files: Files
    clock: Clock
    signals: Signals = field(default_factory=Signals)
    cycles: int = 0
    exit_status: int | None = None

    @property
    def file_time_ns(self) -> int:
        return EPOCH_NS + self.clock.latest

    def usable(self, address: int, size: int, access: int) -> int:
        """How many bytes from an address on the program may read, or write."""
        if size and (name := self.memory.absent_variable(address)):
            raise Killed(f"gave the system {name}, which no input defines,")
        return self.memory.pages.usable_bytes(address, size, access)

    def get(self, address: int, size: int) -> bytes:
        if self.usable(address, size, READ) < size:
            raise failure(errno.EFAULT)
        return bytes(self.memory.view(address, size))

    def put(self, address: int, content: bytes) -> None:
        if self.usable(address, len(content), WRITE) < len(content):
            raise failure(errno.EFAULT)
        self.memory.put(address, content)

    def unpack(self, address: int, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self.get(address, struct.calcsize(f"<{layout}")))

    def pack(self, address: int, layout: str, *values: int) -> None:
        self.put(address, struct.pack(f"<{layout}", *values))

    def name(self, address: int) -> str:
        room = self.usable(address, _PATH_BYTES, READ)
        text, end, _ = self.get(address, room).partition(b"\0")
        if not end:
            raise failure(errno.ENAMETOOLONG if room == _PATH_BYTES else errno.EFAULT)
        return os.fsdecode(text)


Handler = Callable[..., int | None]


@dataclass(frozen=True)
class SystemCall:
    handler: Handler
    signed_bits: list[int | None]  # of each argument

    def __call__(self, process: Process, register: Callable[[int], int]) -> int:
        arguments = (
            _signed(register(number), bits) if bits else register(number)
            for number, bits in enumerate(self.signed_bits)
        )
        return self.handler(process, *arguments) or 0


def _signed(word: int, bits: int) -> int:
    sign = 1 << bits - 1
    return (word & sign - 1) - (word & sign)


class CallTable(dict[int, SystemCall]):
    def serves(self, *numbers: int) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            _, *parameters = inspect.signature(handler).parameters.values()
            bits = [{Int: 32, Long: 64}.get(parameter.annotation) for parameter in parameters]
            self.update(dict.fromkeys(numbers, SystemCall(handler, bits)))
            return handler

        return register
