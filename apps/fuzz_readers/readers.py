"""Each kind of file: its sound samples, how to damage them, and what a user would run on them."""

import io
import shutil
import warnings
from collections.abc import Callable, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from functools import cached_property
from os import environ
from os.path import isfile
from pathlib import Path
from random import Random
from traceback import extract_tb
from unittest.mock import patch

import numpy as np

from apps.fuzz_readers.formats import mutate_npz, mutate_package
from apps.fuzz_readers.mutate import Mutation, mutate_bytes, mutate_json, mutate_text
from cgra.arch.errors import InputError, blaming
from cgra.arch.loader import ImpossibleMachine, shipped_machines
from cgra.arch.package import read_package
from cgra.codegen.host.build import build_host
from cgra.commands import compile as compile_command
from cgra.commands import objdump, sim
from cgra.commands.common import BAD_INPUT, Main
from cgra.driver.options import Options
from cgra.explore.designs import appraise
from cgra.explore.journal import Journal
from cgra.explore.measure import measure
from cgra.explore.point import Point, Workload
from cgra.explore.results import summarise, write_results
from cgra.explore.study_file import read_study
from cgra.frontend.load import load_input
from cgra.frontend.read import read_program
from cgra.frontend.toolchain import run_clang
from cgra.lift.structure import nest_of
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites
from cgra.nest.tree import Unsupported

_SAMPLES = Path(__file__).with_name("samples")
_QUICK = ("--effort=0.05", "--disable=similarity")
_LONGEST_LINE = 1500


@dataclass(frozen=True)
class Reader:
    suffix: str
    samples: Callable[["Workshop"], Sequence[bytes]]
    mutate: Mutation
    read: Callable[[Path], object]  # raises InputError to refuse


@dataclass(frozen=True)
class Verdict:
    refusal: str | None = None
    fault: str | None = None  # the same text for each case of one kind
    detail: str = ""


class Workshop:
    """A folder with the samples, and with what the compiler makes of them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        shutil.copytree(_SAMPLES, folder, dirs_exist_ok=True)
        self._samples: dict[str, Sequence[bytes]] = {}

    def samples(self, name: str) -> Sequence[bytes]:
        if name not in self._samples:
            with chdir(self.folder):
                self._samples[name] = READERS[name].samples(self)
        return self._samples[name]

    def damaged(self, name: str, seed: int) -> bytes:
        random = Random(f"{name} {seed}")
        return READERS[name].mutate(random.choice(self.samples(name)), random)

    def attempt(self, name: str, data: bytes) -> Verdict:
        self.samples(name)  # some readers need the files that are made with them
        path = Path(f"case{READERS[name].suffix}")
        with chdir(self.folder), warnings.catch_warnings(action="error"):
            path.write_bytes(data)
            try:
                READERS[name].read(path)
            except InputError as error:
                return _judge(str(error), path)
            except Exception as error:
                return _crash(error)
        return Verdict()

    @cached_property
    def package(self) -> bytes:
        flags = ("--arch=16pe", "--function=scale", "--offload=always", *_QUICK)
        _run(compile_command.main, "scale.c", *flags)
        return Path("scale.cgra").read_bytes()


def _judge(message: str, path: Path) -> Verdict:
    if max(map(len, message.split("\n"))) > _LONGEST_LINE:
        return Verdict(message, "a message that fills the screen", message[:200])
    # A sound file can lead to another that is to blame, as when it names the wrong one.
    if path.name not in message and not isfile(message.partition(":")[0]):
        return Verdict(message, "a message without the file's name", message)
    return Verdict(message)


def _crash(error: Exception) -> Verdict:
    frames = extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
    return Verdict(None, f"{type(error).__name__} at {place}", str(error)[:200])


def _run(main: Main, *arguments: str | Path) -> None:
    """A run that faults is no fault of the reader's: the damage made another program."""
    output, messages = io.TextIOWrapper(io.BytesIO()), io.TextIOWrapper(io.BytesIO())
    messages.reconfigure(errors="backslashreplace")
    with (
        redirect_stdout(output),
        redirect_stderr(messages),
        patch.dict(environ, CGRA_TRACEBACK="1"),
    ):
        status = main([str(argument) for argument in arguments])
    messages.seek(0)
    said = messages.read()
    if status == BAD_INPUT:
        raise InputError(said.rpartition(": error: ")[2].strip())
    if "error: out of memory" in said:
        raise MemoryError


def _files(*names: str | Path) -> Callable[[Workshop], list[bytes]]:
    return lambda _: [Path(name).read_bytes() for name in names]


def _ir_samples(_: Workshop) -> list[bytes]:
    """As the front end prints it, with all its debug information, and optimised with none."""
    printed = load_input(Path("scale.c"), (), ())
    return [printed.encode(), run_clang(["-O2", "-S", "-emit-llvm", "scale.c"])]


def _read_ir(path: Path) -> None:
    """Every stage that reads IR as text. The rest see only nests, which `apps.fuzz` varies."""
    source = read_program([path])
    for site in find_sites(read_module(source.clean), None):
        with suppress(Unsupported):
            assert site.location and nest_of(site)
    with blaming(path):  # the linker names lines of the source instead
        build_host(source.clean)


def _map(*arguments: str | Path) -> None:
    _run(compile_command.main, *arguments, *_QUICK)


def _mapping_samples(_: Workshop) -> list[bytes]:
    _map("own.dot", "--arch=16pe", "--ii=2", "--export-mapping=own.json")
    return [Path("own.json").read_bytes()]


def _read_package(path: Path) -> None:
    refusals = []
    run = (path, "--cycle-limit=20000", "--report=out.json")
    for main, arguments in (
        (objdump.main, (path, "--summary", "--host", "--programs", "--contexts", "--symbols")),
        (sim.main, (*run, "--html=out.html", "--estimate")),
        (sim.main, (*run, "--input=in.npz", "--output=out.npz")),
    ):
        try:
            _run(main, *arguments)
        except InputError as error:
            # A damaged signature can be a sound one that these arguments do not fit.
            refusals.append(f"{path}: {error}" if "--input=in.npz" in arguments else str(error))
    if refusals:
        raise InputError(refusals[0])


def _npz_samples(workshop: Workshop) -> list[bytes]:
    assert workshop.package
    values, within = np.arange(40, dtype=np.int32), np.array([0, 99], np.int16)
    np.savez("in.npz", n=40, factor=3, values=values, within=within)
    np.savez_compressed("packed.npz", 40, 3, values.reshape(5, 8).T, within)
    return _files("in.npz", "packed.npz")(workshop)


def _package_samples(workshop: Workshop) -> list[bytes]:
    workshop.samples("npz")
    return [workshop.package]


def _read_study(path: Path) -> None:
    study = read_study(path)
    last = tuple(len(axis.labels) - 1 for axis in study.axes)
    with suppress(ImpossibleMachine):
        study.machine(last)
    for program in study.programs:
        study.options(last, program)


def _point_samples(workshop: Workshop) -> list[bytes]:
    assert workshop.package
    workload = Workload(read_program([Path("scale.c")], function="scale"))
    options = Options(offload="always", effort=0.05, disable="similarity")
    point = Point(workload, read_package("scale.cgra").machine, options)
    return [measure(point).model_dump_json().encode()]


def _read_point(path: Path) -> None:
    if measurement := Journal(Path()).find(path.stem):
        study = read_study(Path("study.yaml"))
        first, measurements = (0,) * len(study.axes), [measurement] * len(study.programs)
        design = appraise("d1", first, study.machine(first), measurements, study)
        write_results(study, [design], Path())
        summarise(study, [design])
    else:
        raise InputError(f"{path}: it is measured again")


READERS = {
    "ir": Reader(".ll", _ir_samples, mutate_text, _read_ir),
    "bitcode": Reader(
        ".bc",
        lambda _: [run_clang(["-O1", "-g", "-c", "-emit-llvm", "scale.c"])],
        mutate_bytes,
        _read_ir,
    ),
    "machine": Reader(
        ".yaml",
        _files("machine.yaml", shipped_machines()["1024pe"]),
        mutate_text,
        lambda path: _run(compile_command.main, "one.dot", "--arch", path, "--estimate"),
    ),
    "dot": Reader(
        ".dot",
        _files("own.dot", "foreign.dot"),
        mutate_text,
        lambda path: _map(path, "--arch=16pe", "--dot=out.dot", "--export-mapping=out.json"),
    ),
    "mapping": Reader(
        ".json",
        _mapping_samples,
        mutate_json,
        lambda path: _map("own.dot", "--arch=16pe", "--import-mapping", path),
    ),
    "package": Reader(".cgra", _package_samples, mutate_package, _read_package),
    "npz": Reader(
        ".npz",
        _npz_samples,
        mutate_npz,
        lambda path: _run(
            sim.main, "scale.cgra", "--cycle-limit=20000", "--input", path, "--output=out.npz"
        ),
    ),
    "study": Reader(".yaml", _files("study.yaml"), mutate_text, _read_study),
    "coefficients": Reader(
        ".yaml",
        _files("coefficients.yaml"),
        mutate_text,
        lambda path: _map("one.dot", "--arch=16pe", "--coefficients", path),
    ),
    "point": Reader(".json", _point_samples, mutate_json, _read_point),
}
