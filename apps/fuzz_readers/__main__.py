"""python -m apps.fuzz_readers: feed damaged files to the readers, and list what goes wrong."""

import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from apps.fuzz_readers.readers import READERS, Verdict, Workshop
from cgra.commands.common import FAILED, argument_parser, command
from cgra.progress import note, track


class _Hang(BaseException):
    """Not an Exception, which the commands would report as their own."""


def _give_up(*_: object) -> NoReturn:
    raise _Hang


def _attempt(workshop: Workshop, name: str, data: bytes, timeout_seconds: int) -> Verdict:
    signal.alarm(timeout_seconds)
    try:
        return workshop.attempt(name, data)
    except _Hang:
        return Verdict(fault="a hang")
    finally:
        signal.alarm(0)


def _fuzz(workshop: Workshop, name: str, seeds: range, timeout_seconds: int, keep: Path) -> int:
    """Print the first case of each kind of fault and a total, and return the number of faults."""
    for sample in workshop.samples(name):
        verdict = workshop.attempt(name, sample)
        assert verdict == Verdict(), f"{name}: a sound sample gives {verdict}"
    faults, refused, started = Counter[str](), 0, time.perf_counter()
    for seed in track(seeds, name, "files"):
        data = workshop.damaged(name, seed)
        verdict = _attempt(workshop, name, data, timeout_seconds)
        refused += verdict.refusal is not None
        if verdict.fault:
            path = keep / f"{name}{seed}{READERS[name].suffix}"
            keep.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            faults[verdict.fault] += 1
            if faults[verdict.fault] == 1:
                note(f"{path}: {verdict.fault}: {verdict.detail!r}")
    seconds = time.perf_counter() - started
    counts = f"{len(seeds):,} files, {refused:,} refused, {faults.total():,} faults"
    print(f"{name}: {counts}, {seconds:.0f} s")
    return faults.total()


@command("fuzz_readers")
def main(arguments: Sequence[str]) -> int:
    parser = argument_parser("python -m apps.fuzz_readers", "Feed damaged files to the readers.")
    add = parser.add_argument
    add("--reader", choices=READERS, action="append", help="only this one; may be repeated")
    add("--seed", metavar="N", type=int, default=0, help="the first seed")
    add("--count", metavar="N", type=int, default=500, help="files for each reader (default: 500)")
    add("--timeout", metavar="S", type=int, default=20, help="seconds that count as a hang")
    add("--keep", metavar="DIR", type=Path, default="build/fuzz", help="for the failing files")
    flags = parser.parse_args(arguments)
    signal.signal(signal.SIGALRM, _give_up)
    seeds = range(flags.seed, flags.seed + flags.count)
    # If native code takes the process down, the folder stays, and `case.*` in it is the cause.
    with tempfile.TemporaryDirectory(prefix="cgra-readers-") as folder:
        workshop = Workshop(Path(folder))
        names = flags.reader or READERS
        faults = sum(_fuzz(workshop, name, seeds, flags.timeout, flags.keep) for name in names)
    return FAILED if faults else 0


if __name__ == "__main__":
    sys.exit(main())
