"""The system calls that read the clock or wait."""

import errno

from cgra.sim.host_world import EPOCH_NS, NANOSECONDS
from cgra.sim.linux.errors import Killed, cannot, failure
from cgra.sim.linux.process import CallTable, Int, Process

CALLS = CallTable()

_CALENDARS = (0, 5, 8, 11)
_STOPWATCHES = (1, 4, 6, 7, 9)
_PROCESSOR_CLOCKS = (2, 3)  # which stand still in a sleep
_SLEEPING_CLOCKS = (0, 1, 7, 11)
_TICK_NS = 10**7
_LONGEST_SLEEP_NS = 1 << 62
_CHILDREN, _THREAD = -1, 1
_FUTEX_WAIT, _FUTEX_WAKE, _FUTEX_OPTIONS = 0, 1, 0x180


def _check_clock(clock: int) -> None:
    if clock < 0:
        raise cannot(errno.EINVAL, "read the clock of a given process or device")
    if clock not in _CALENDARS + _STOPWATCHES + _PROCESSOR_CLOCKS:
        raise failure(errno.EINVAL)


def _now_ns(process: Process, clock: int) -> int:
    now = process.clock.read(process.cycles) + EPOCH_NS * (clock in _CALENDARS)
    return now - process.clock.slept * (clock in _PROCESSOR_CLOCKS)


def _duration_ns(process: Process, address: int) -> int:
    seconds, nanoseconds = process.unpack(address, "qq")
    if seconds < 0 or not 0 <= nanoseconds < NANOSECONDS:
        raise failure(errno.EINVAL)
    return int(seconds * NANOSECONDS + nanoseconds)


def _sleep(process: Process, nanoseconds: int) -> None:
    if process.clock.slept + nanoseconds > _LONGEST_SLEEP_NS:
        raise Killed("went to sleep for ever")
    process.clock.sleep(max(0, nanoseconds))


@CALLS.serves(113)
def _clock_gettime(process: Process, clock: Int, address: int) -> None:
    _check_clock(clock)
    process.pack(address, "qq", *divmod(_now_ns(process, clock), NANOSECONDS))


@CALLS.serves(114)
def _clock_getres(process: Process, clock: Int, address: int) -> None:
    _check_clock(clock)
    if address:
        process.pack(address, "qq", 0, 1)


@CALLS.serves(153)
def _times(process: Process, address: int) -> int:
    now = process.clock.read(process.cycles)
    if address:
        process.pack(address, "q24x", (now - process.clock.slept) // _TICK_NS)
    return now // _TICK_NS


@CALLS.serves(165)
def _getrusage(process: Process, who: Int, address: int) -> None:
    if not _CHILDREN <= who <= _THREAD:
        raise failure(errno.EINVAL)
    used = 0 if who == _CHILDREN else _now_ns(process, _PROCESSOR_CLOCKS[0])
    memory = process.memory
    resident_kib = 0 if who == _CHILDREN else memory.size_in_use >> 10
    process.pack(address, "qq16xq104x", *divmod(used // 1000, 10**6), resident_kib)


@CALLS.serves(101)
def _nanosleep(process: Process, address: int) -> None:
    _sleep(process, _duration_ns(process, address))


@CALLS.serves(115)
def _clock_nanosleep(process: Process, clock: Int, flags: Int, address: int) -> None:
    _check_clock(clock)
    if clock not in _SLEEPING_CLOCKS:
        raise cannot(errno.EINVAL, f"sleep by clock {clock}")
    duration = _duration_ns(process, address)
    _sleep(process, duration - _now_ns(process, clock) if flags & 1 else duration)


@CALLS.serves(98)
def _futex(process: Process, address: int, operation: Int, expected: Int, timeout: int) -> None:
    operation &= ~_FUTEX_OPTIONS
    if operation not in (_FUTEX_WAIT, _FUTEX_WAKE):
        raise cannot(errno.ENOSYS, f"use futex's operation {operation}")
    if address % 4:
        raise failure(errno.EINVAL)
    if operation == _FUTEX_WAKE:
        return
    if process.unpack(address, "i") != (expected,):
        raise failure(errno.EAGAIN)
    if not timeout:
        raise Killed("deadlocked, waiting for a thread that does not exist,")
    _sleep(process, _duration_ns(process, timeout))
    raise failure(errno.ETIMEDOUT)
