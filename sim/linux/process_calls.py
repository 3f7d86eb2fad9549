"""The system calls by which a program asks about itself, signals itself, and ends."""

import errno
import os

from cgra.arch import abi
from cgra.sim.linux.errors import Killed, cannot, failure
from cgra.sim.linux.process import PROCESS_ID, CallTable, Int, Process

CALLS = CallTable()

_SIGABRT, _SIGKILL, _SIGSTOP, _LAST_SIGNAL = 6, 9, 19, 64
_UNBLOCKABLE = 1 << _SIGKILL - 1 | 1 << _SIGSTOP - 1
_IGNORED_BY_DEFAULT = (17, 18, 23, 28)  # SIGCHLD, SIGCONT, SIGURG and SIGWINCH
_DEFAULT, _IGNORE = 0, 1
_ACTION_BYTES = 24
_SET_BYTES = 8
_SS_DISABLE, _LEAST_STACK_BYTES = 2, 2048


@CALLS.serves(93, 94)
def _exit(process: Process, status: Int) -> None:
    process.exit_status = status & 255


@CALLS.serves(abi.ABSENT_CALL)
def _absent(process: Process, name: int) -> None:
    raise Killed(f"called {process.name(name)}, which no input defines,")


CALLS.serves(96, 172, 178)(lambda process: PROCESS_ID)  # set_tid_address, getpid and gettid
CALLS.serves(173)(lambda process: PROCESS_ID - 1)  # getppid
CALLS.serves(124)(lambda process: 0)  # sched_yield
CALLS.serves(174)(lambda process: os.getuid())
CALLS.serves(175)(lambda process: os.geteuid())
CALLS.serves(176)(lambda process: os.getgid())
CALLS.serves(177)(lambda process: os.getegid())


def _check_own(*numbers: int) -> None:
    if any(number not in (0, PROCESS_ID) for number in numbers):
        raise cannot(errno.ESRCH, "reach another process")


@CALLS.serves(123)
def _sched_getaffinity(process: Process, target: Int, size: Int, mask: int) -> int:
    _check_own(target)
    if not size or size % 8:
        raise failure(errno.EINVAL)
    process.pack(mask, "Q", 1)
    return 8


@CALLS.serves(160)
def _uname(process: Process, address: int) -> None:
    fields = (b"Linux", b"cgra", b"6.1.0", b"1", b"riscv64", b"(none)")
    process.put(address, b"".join(field.ljust(65, b"\0") for field in fields))


def _handler(process: Process, signal: int) -> int:
    handler = int.from_bytes(process.signals.actions.get(signal, b"")[:8], "little")
    return _IGNORE if handler == _DEFAULT and signal in _IGNORED_BY_DEFAULT else handler


def _deliver(process: Process) -> None:
    signals = process.signals
    for signal in sorted(signals.pending):
        if signals.blocked >> signal - 1 & 1:
            continue
        signals.pending.remove(signal)
        handler = _handler(process, signal)
        what = "aborted" if signal == _SIGABRT else f"raised signal {signal}"
        if handler != _IGNORE:
            raise Killed(f"{what}, and the host runs no handlers," if handler else what)


@CALLS.serves(129, 130)
def _kill(process: Process, target: Int, signal: Int) -> None:
    _check_own(target)
    if not 0 <= signal <= _LAST_SIGNAL:
        raise failure(errno.EINVAL)
    if signal:
        process.signals.pending.add(signal)
        _deliver(process)


@CALLS.serves(134)
def _sigaction(process: Process, signal: Int, new: int, old: int, size: int) -> None:
    is_fixed = new and signal in (_SIGKILL, _SIGSTOP)
    if size != _SET_BYTES or not 1 <= signal <= _LAST_SIGNAL or is_fixed:
        raise failure(errno.EINVAL)
    before = process.signals.actions.get(signal, bytes(_ACTION_BYTES))
    if new:
        process.signals.actions[signal] = process.get(new, _ACTION_BYTES)
        if _handler(process, signal) == _IGNORE:
            process.signals.pending.discard(signal)
    if old:
        process.put(old, before)


@CALLS.serves(135)
def _sigprocmask(process: Process, how: Int, new: int, old: int, size: int) -> None:
    if size != _SET_BYTES or (new and not 0 <= how <= 2):
        raise failure(errno.EINVAL)
    before = process.signals.blocked
    if new:
        (given,) = process.unpack(new, "Q")
        process.signals.blocked = (before | given, before & ~given, given)[how] & ~_UNBLOCKABLE
    if old:
        process.pack(old, "Q", before)
    _deliver(process)


@CALLS.serves(132)
def _sigaltstack(process: Process, new: int, old: int) -> None:
    before = process.signals.stack
    if new:
        _, flags, size = stack = process.unpack(new, "Qi4xQ")
        if flags != _SS_DISABLE and size < _LEAST_STACK_BYTES:
            raise failure(errno.ENOMEM)
        process.signals.stack = (0, flags, 0) if flags == _SS_DISABLE else stack
    if old:
        process.pack(old, "Qi4xQ", *before)
