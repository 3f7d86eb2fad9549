"""The part of Linux that a single-threaded program needs from its C library.

Each call does what Linux does, or fails with a note to the user.
"""

import errno
from collections.abc import Callable

from cgra.sim.host_files import Files
from cgra.sim.host_memory import AddressSpace
from cgra.sim.host_world import Clock, World
from cgra.sim.linux import descriptor_calls, memory_calls, name_calls, process_calls, time_calls
from cgra.sim.linux.errors import Killed, Refusal, cannot, linux_number
from cgra.sim.linux.mappings import Mappings
from cgra.sim.linux.process import Process, SystemCall

__all__ = ["Kernel", "Killed"]

_CALLS: dict[int, SystemCall] = {
    number: call
    for group in (descriptor_calls, memory_calls, name_calls, process_calls, time_calls)
    for number, call in group.CALLS.items()
}
_UNSUPPORTED = {
    number: action
    for action, numbers in {
        "lock a file": (32,),
        "make a folder": (34,),
        "make a link": (36, 37),
        "reserve room in a file": (47,),
        "change its folder": (49, 50),
        "change a file's permissions, owner or times": (52, 53, 54, 55, 88),
        "make a pipe": (59,),
        "list a folder": (61,),
        "wait for a descriptor": (72, 73),
        "read a symbolic link": (78,),
        "set a timer": (103, 107),
        "read or set its resource limits": (163, 164, 261),
        "open a socket": (198, 199),
        "start a thread or process": (220, 435),
        "run another program": (221,),
    }.items()
    for number in numbers
}


class Kernel:
    def __init__(self, memory: AddressSpace, world: World, files: Files, clock: Clock) -> None:
        self._process = Process(memory, Mappings(memory), world, files, clock)

    @property
    def exit_status(self) -> int | None:
        return self._process.exit_status

    def serve(self, number: int, argument: Callable[[int], int], cycles: int) -> int:
        """The result of a system call, or minus its error number."""
        self._process.cycles = cycles
        try:
            if number not in _CALLS:
                raise cannot(errno.ENOSYS, _UNSUPPORTED.get(number, f"make system call {number}"))
            return _CALLS[number](self._process, argument)
        except BrokenPipeError:
            raise
        except OSError as error:
            if isinstance(error, Refusal):
                self._process.world.notice(str(error.strerror))
            return -linux_number(error)
