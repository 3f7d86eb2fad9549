"""Try many random programs; keep, and shrink, those that fail."""

import argparse
import shutil
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from pathlib import Path
from queue import SimpleQueue

from apps.fuzz.check import IN_SOURCE_ORDER, INVALID, WRONG_ANSWERS, Setup, Verdict
from apps.fuzz.generate import generate
from apps.fuzz.inventions import invented
from apps.fuzz.irregular import generate_irregular
from apps.fuzz.journal import Journal
from apps.fuzz.nests.grammar import generate_nests
from apps.fuzz.operations import generate_for_operations
from apps.fuzz.program import Program, render
from apps.fuzz.setups import (
    MACHINES,
    RANDOM,
    VARIED_MACHINES,
    choose_setup,
    in_both_orders,
    installed_forms,
    often_reordered,
    on_verilog,
)
from apps.fuzz.shrink import shrink, shrink_setup
from apps.fuzz.summary import faults, summary
from apps.fuzz.worker import TIMEOUT, Worker
from cgra import progress
from cgra.arch.errors import InputError
from cgra.arch.files import write_file
from cgra.arch.loader import load_machine
from cgra.commands.common import argument_parser, command


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argument_parser("python -m apps.fuzz", __doc__)
    add = parser.add_argument
    add("--seed", type=int, default=0, help="the first program's seed (default 0)")
    add("--count", type=int, default=500, help="how many programs (default 500)")
    add("--nests", action="store_true", help="affine nests, compiled with and without reordering")
    add("--irregular", action="store_true", help="sparse rows, walks, scans and placements")
    add("--invent", action="store_true", help="machines with their own operations and wiring")
    add("--back-ends", action="store_true", help="as C, on threads and on a mock GPU")
    add("--large", action="store_true", help="sizes that need tiling and fill every cluster")
    add("--vary", action="store_true", help="random machines, options and engines")
    add("--effort", type=float, help="the mapper's, for every program")
    add("--rtl", type=int, default=0, metavar="N", help="on the Verilog of N small machines")
    add("--arch", action="append", help="a machine to choose from, or 'random'; may be repeated")
    add("--form", action="append", help="'c', or a command such as 'clang-19 -O2'; may be repeated")
    add("--jobs", type=int, default=1, help="trials at a time (default 1)")
    add("--timeout", type=float, default=300, help="CPU seconds a trial (default 300)")
    add("--shrink", type=int, default=300, metavar="TRIES", help="for each fault (default 300)")
    add("--keep", type=Path, default=Path("build/fuzz"), help="where failing programs go")
    add("--journal", type=Path, help="a file for the verdicts; seeds in it are not tried again")
    add("--verbose", action="store_true", help="a line for every program")
    add("--print", action="store_true", help="only print the first program")
    options = parser.parse_args(arguments)
    if min(options.count, options.jobs) < 1:
        parser.error("--count and --jobs must be at least 1")
    if options.nests and options.irregular:
        parser.error("give --nests or --irregular, not both")
    if options.rtl < 0:
        parser.error("--rtl must not be negative")
    if not options.back_ends and any(form.startswith("gcc") for form in options.form or ()):
        parser.error("a --form of gcc's is for --back-ends")
    options.arch = options.arch or (VARIED_MACHINES if options.vary else MACHINES)
    options.form = options.form or installed_forms()
    return options


def _program(seed: int, options: argparse.Namespace) -> Program:
    if options.invent and not (options.nests or options.irregular) and seed % 2:
        return generate_for_operations(seed, seed % options.rtl if options.rtl else seed)
    others = generate_irregular if options.irregular else generate
    return (generate_nests if options.nests else others)(seed, options.large)


class _Campaign:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.seeds = range(options.seed, options.seed + options.count)
        choices = {name: getattr(options, name) for name in ("large", "vary", "rtl")}
        choices |= {name: Counter(getattr(options, name)) for name in ("arch", "form")}
        choices |= {
            name: True
            for name in ("nests", "irregular", "invent", "back_ends")
            if getattr(options, name)
        }
        choices |= {"effort": options.effort} if options.effort else {}
        self.journal = Journal(options.journal, choices) if options.journal else None
        earlier = self.journal.read() if self.journal else {}
        self.verdicts = {seed: earlier[seed] for seed in self.seeds if seed in earlier}

    def case(self, seed: int) -> tuple[Program, Setup]:
        options = self.options
        setup = choose_setup(seed, options.arch, options.form, options.vary)
        setup = replace(setup, effort=options.effort or setup.effort, back_ends=options.back_ends)
        if options.rtl:
            setup = on_verilog(setup, seed % options.rtl)
        if options.invent:
            number = seed % options.rtl if options.rtl else seed
            setup = replace(setup, overrides=invented(setup, number))
        setup = often_reordered(setup, seed) if options.irregular else setup
        return _program(seed, options), in_both_orders(setup, seed) if options.nests else setup

    def try_all(self, workers: Sequence[Worker]) -> None:
        idle: SimpleQueue[Worker] = SimpleQueue()
        for worker in workers:
            idle.put(worker)

        def trial(seed: int) -> tuple[int, Verdict]:
            (program, setup), worker = self.case(seed), idle.get()
            try:
                return seed, worker.check(render(program), setup)
            finally:
                idle.put(worker)

        seeds = [seed for seed in self.seeds if seed not in self.verdicts]
        with (
            ThreadPool(len(workers)) as pool,
            progress.stage("fuzzing", len(seeds), "programs") as advance,
        ):
            for seed, verdict in pool.imap_unordered(trial, seeds):
                self._record(seed, verdict)
                advance(1)

    def _record(self, seed: int, verdict: Verdict) -> None:
        program, setup = self.case(seed)
        self.verdicts[seed] = verdict
        if self.journal:
            self.journal.add(seed, verdict)
        if verdict.fault:
            progress.note(
                f"seed {seed}: {verdict.fault}: {self._keep(seed, program, setup, verdict)}"
            )
        elif self.options.verbose:
            place = "array" if verdict.main_work_on_array else "host"
            place += ", reordered" * verdict.reordered
            notes = "; ".join([verdict.detail, *verdict.reasons])
            progress.note(f"seed {seed}: {setup.machine}, {setup.form}: {place}: {notes}")

    def _keep(
        self, seed: int, program: Program, setup: Setup, verdict: Verdict, tag: str = ""
    ) -> Path:
        family = "".join(
            f"-{x}" for x in ("nests", "irregular", "large") if getattr(self.options, x)
        )
        path: Path = self.options.keep / f"seed{seed}{family}{tag}.c"
        lines = [*setup.commands(path.name), "", verdict.fault, *verdict.detail.splitlines()]
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file(
            path, "".join(f"// {line}".rstrip(" \\") + "\n" for line in lines) + render(program)
        )
        return path

    def worth_shrinking(self) -> Iterator[int]:
        """The shortest program with each fault. Wrong answers all look alike, so each of those."""
        for fault, seeds in faults(self.verdicts).items():
            if fault.startswith(WRONG_ANSWERS):
                yield from seeds
            elif fault not in (INVALID, TIMEOUT):
                yield min(seeds, key=lambda seed: len(format(self.case(seed)[0].body)))

    def shrink_case(self, seed: int, worker: Worker) -> Path:
        (program, setup), verdict = self.case(seed), self.verdicts[seed]
        if not (verdict.fault or "").endswith(IN_SOURCE_ORDER):
            setup = replace(setup, both_orders=False)  # which halves the time

        def still_fails(program: Program, setup: Setup) -> bool:
            nonlocal verdict
            again = worker.check(render(program), setup)
            verdict = again if again.fault == verdict.fault else verdict
            return verdict is again

        program = shrink(program, lambda smaller: still_fails(smaller, setup), self.options.shrink)
        setup = shrink_setup(setup, lambda plainer: still_fails(program, plainer))
        return self._keep(seed, program, setup, verdict, "-small")


@command("fuzz")
def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    if options.print:
        print(render(_program(options.seed, options)), end="")
        return 0
    for machine in sorted({*options.arch} - {RANDOM}):
        load_machine(machine)
    for tool in ["gcc", *(form.partition(" ")[0] for form in options.form if form != "c")]:
        if not shutil.which(tool):
            raise InputError(f"{tool} is needed, and is not on the PATH")

    campaign = _Campaign(options)
    workers = [Worker(options.timeout) for _ in range(options.jobs)]
    try:
        campaign.try_all(workers)
        print("\n".join(summary(campaign.verdicts, options.back_ends)), flush=True)
        for seed in campaign.worth_shrinking() if options.shrink else ():
            with progress.stage(f"shrinking seed {seed}"):
                print(f"shrunk: {campaign.shrink_case(seed, workers[0])}", flush=True)
    finally:
        for worker in workers:
            worker.stop()
    return 1 if faults(campaign.verdicts) else 0


if __name__ == "__main__":
    sys.exit(main())
