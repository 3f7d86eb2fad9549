"""Running a study: ask the strategy for designs, and measure the points that the journal lacks."""

import contextlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from cgra import progress
from cgra.arch.errors import InputError, blaming
from cgra.arch.files import read_file
from cgra.arch.loader import ImpossibleMachine
from cgra.arch.machine import Machine
from cgra.driver.compile import are_kernels
from cgra.driver.inference import is_model
from cgra.driver.kernels import Kernels
from cgra.driver.models import Model
from cgra.driver.options import Options
from cgra.explore.cluster import Cluster
from cgra.explore.designs import Design, appraise, impossible
from cgra.explore.journal import Journal
from cgra.explore.point import Measurement, Point, Workload, code_digest
from cgra.explore.strategies import strategy_for
from cgra.explore.study import Choice, Program, Study
from cgra.frontend.read import Source, read_program

_MAX_DATA_BYTES = 1 << 30


@dataclass(frozen=True)
class _Started:
    name: str
    choice: Choice
    machine: Machine
    keys: list[str]  # by program


@dataclass
class Exploration:
    study: Study
    journal: Journal
    cluster: Cluster
    redo: str | None = None  # "failed" or "all"
    measured: int = 0
    reused: int = 0
    foreign: int = 0  # points that other code than this installation's measured
    baselines: int = 0  # that points ran for themselves
    _data: dict[Path, bytes] = field(default_factory=dict)
    _workloads: dict[object, Workload] = field(default_factory=dict)
    _known: dict[str, Measurement] = field(default_factory=dict)
    _waiting: dict[str, list[str]] = field(default_factory=dict)  # by key: its titles
    _advance: Callable[[int], object] = lambda points: None

    def run(self) -> list[Design]:
        strategy, designs = strategy_for(self.study), list[Design]()
        for text in strategy.notes:
            progress.note(f"note: {text}")
        started: deque[_Started | Design] = deque()
        points, digits = strategy.total * len(self.study.programs), len(str(strategy.total))
        with progress.stage("exploring", points, "points") as self._advance:
            while True:
                if len(started) < strategy.window and (choice := strategy.ask()) is not None:
                    number = len(designs) + len(started) + 1
                    started.append(self._start(f"d{number:0{digits}}", choice))
                elif started:
                    designs.append(self._finish(started.popleft()))
                    strategy.tell(designs[-1])
                else:
                    return designs

    def _start(self, name: str, choice: Choice) -> _Started | Design:
        study = self.study
        try:
            machine = study.machine(choice)
        except ImpossibleMachine as error:
            self._advance(0 if study.search else len(study.programs))
            return impossible(name, choice, str(error), study)
        # Every program is read before any is measured, so that a bad one stops the study at once.
        points = []
        for program in study.programs:
            options = study.options(choice, program)
            points.append(Point(self._workload(program, options), machine, options))
        for program, point in zip(study.programs, points, strict=True):
            self._request(point, f"{name} {program.name}")
        return _Started(name, choice, machine, [point.key for point in points])

    def _request(self, point: Point, title: str) -> None:
        key = point.key
        if key not in self._known and key not in self._waiting:
            kept = None if self.redo == "all" else self.journal.find(key)
            if kept and (kept.status == "ok" or self.redo is None):
                self.reused += 1
                self._learn(key, kept)
            else:
                self.cluster.submit(point)
        if key in self._known:
            self._advance(1)
        else:
            self._waiting.setdefault(key, []).append(title)

    def _finish(self, design: _Started | Design) -> Design:
        if isinstance(design, Design):
            return design
        while any(key in self._waiting for key in design.keys):
            key, measurement = self.cluster.collect()
            self.journal.record(key, measurement)
            self.measured += measurement.status != "lost"
            self.baselines += measurement.ran_baseline
            self._learn(key, measurement)
            for title in self._waiting.pop(key):
                progress.note(f"{title}: {_outcome(measurement)}")
                self._advance(1)
        measurements = [self._known[key] for key in design.keys]
        return appraise(design.name, design.choice, design.machine, measurements, self.study)

    def _learn(self, key: str, measurement: Measurement) -> None:
        self._known[key] = measurement
        self.foreign += measurement.code not in ("", code_digest())

    def _workload(self, program: Program, options: Options) -> Workload:
        """The front end runs here, and once, as it needs the user's files but not the machine."""
        key = program.name, options.includes, options.defines, options.function, options.sizes
        if key not in self._workloads:
            # Paths end up in the IR, and a point must stay the same wherever the study starts.
            with blaming(program.place), contextlib.chdir(self.study.folder):
                self._workloads[key] = _read(program, options, self._content)
        return self._workloads[key]

    def _content(self, path: Path) -> bytes:
        if path not in self._data:
            self._data[path] = read_file(path, _MAX_DATA_BYTES)
        return self._data[path]


def _read(program: Program, options: Options, content: Callable[[Path], bytes]) -> Workload:
    if is_model(program.inputs):
        if program.call or program.arguments or program.stdin or program.files:
            raise InputError("a model takes only input and options")
        model = Model(program.inputs, options)
        source: Source = model.source(model.shapes_in(program.input))
    elif are_kernels(program.inputs):
        source = Kernels(program.inputs, options).source(program.call, program.input, {})
    else:
        source = read_program(program.inputs, options.includes, options.defines, options.function)
    return Workload(
        source,
        program.arguments,
        {path.name: content(path) for path in program.files},
        content(program.stdin) if program.stdin else b"",
        program.call,
        content(program.input) if program.input else None,
    )


def _outcome(measurement: Measurement) -> str:
    if measurement.figures:
        return f"speedup {measurement.figures.speedup:,.2f}, verified"
    return f"{measurement.status}: {measurement.reason}"
