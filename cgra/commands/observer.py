"""The flags that explain a result, for cgra-compile and cgra-sim: pictures, trace and estimates."""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cgra import progress
from cgra.arch.errors import InputError, RunError, blaming
from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.files import check_writable, make_folder, write_file
from cgra.arch.loops import loop_entries
from cgra.arch.machine import Machine
from cgra.arch.package import Package
from cgra.reports.costs import Cost, run_costs

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

    from cgra.mapper.graph import Graph
    from cgra.mapper.mapping import Mapping
    from cgra.reports.kernels import Kernel
    from cgra.reports.trace import Trace
    from cgra.sim.chip import Chip
    from cgra.sim.run import RunResult

_RUN_PICTURES = "costs|timeline|longest-launch|pe-use|link-load|bank-traffic"
_OUR_FILES = re.compile(rf"({_RUN_PICTURES}|config\d+-(routes|pe-use|link-load|storage))\.svg")


def add_observer_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("pictures, traces and estimates").add_argument
    add("--html", metavar="OUT.html", type=Path, help="write all pictures as one page")
    add("--pictures", metavar="DIR", type=Path, help="write each as an SVG file")
    add("--trace", metavar="ROW,COLUMN", action="append", help="list what these PEs issue")
    add("--trace-cycles", metavar="FIRST..LAST", help="default: 100 from their first operation")
    add("--trace-output", metavar="OUT.txt", type=Path, help="default: standard error")
    add("--estimate", action="store_true", help="estimate the area, and the energy of a run")
    add("--coefficients", metavar="FILE", type=Path, help="with these changes; implies --estimate")


class Observer:
    """Made before the work, so that a bad flag costs none; told of the run; then asked to write."""

    def __init__(self, flags: argparse.Namespace, machine: Machine, runs: bool) -> None:
        self._flags, self._machine, self._fabric = flags, machine, build_fabric(machine)
        self.draws = bool(flags.html or flags.pictures)
        self._starts: dict[int, int] = {}  # by launch, in measured cycles
        self._chip: Chip | None = None
        self._run: RunResult | None = None
        self._summaries: list[str] = []
        self._compilation = ""
        self._costs: list[Cost] = []
        self._trace = _trace_of(flags, self._fabric, runs)
        self._coefficients = None
        if flags.estimate or flags.coefficients:
            from cgra.explore.coefficients import load_coefficients

            self._coefficients = load_coefficients(flags.coefficients)
        if flags.pictures:
            make_folder(flags.pictures)
            check_writable(flags.pictures / "timeline.svg")

    def watch(self, chip: "Chip", start: int) -> None:
        if self.draws:
            self._chip, self._starts[chip.launches] = chip, start
        if self._trace:
            self._trace.watch(chip, start)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        """Write the trace of the run inside, also after a fault, when it is needed most."""
        try:
            yield
        except RunError:
            self._write_trace()
            raise
        self._write_trace()

    def _write_trace(self) -> None:
        if self._trace and self._flags.trace_output:
            write_file(self._flags.trace_output, self._trace.text())
        elif self._trace:
            print(self._trace.text(), end="", file=sys.stderr)

    def say(self, summary: str, run: "RunResult | None" = None) -> None:
        """Print a summary, and keep it and the run that it is of for the page."""
        print(summary, file=sys.stderr)
        self._summaries.append(summary.strip("\n"))
        self._run = run or self._run

    def keep_for_the_end(self, compilation: str) -> None:
        """A compilation's summary, for a page that leads with the run."""
        self._compilation = compilation

    def estimates(self) -> dict[str, Any]:
        """Print them if they were asked for, and return what the JSON report gains."""
        if not self._coefficients:
            return {}
        from cgra.explore.estimates import estimates_report, summarise_estimates

        estimates = estimates_report(self._fabric, self._coefficients, self._run)
        self.say(summarise_estimates(estimates))
        return {"estimates": estimates}

    def draw_package(
        self, package: Package, inputs: Sequence[Path], includes: Sequence[str] = ()
    ) -> None:
        if self.draws:
            from cgra.reports.kernels import package_kernels

            with blaming(self._flags.package):
                kernels = package_kernels(package)
            if self._run:
                self._costs = run_costs(self._run.report, loop_entries(package.report))
            self._draw(kernels, inputs, includes, package.source_lines)

    def draw_graphs(
        self, mapped: Sequence[tuple["Graph", "Mapping"]], inputs: Sequence[Path]
    ) -> None:
        if self.draws:
            from cgra.reports.kernels import graph_kernels

            self._draw(graph_kernels(mapped, self._fabric), inputs, (), {})

    def _draw(
        self,
        kernels: Sequence["Kernel"],
        inputs: Sequence[Path],
        includes: Sequence[str],
        quoted: dict[str, str],
    ) -> None:
        """A line that is `quoted` is as it was compiled; its file may have changed since."""
        from cgra.reports.cost_bars import cost_bars
        from cgra.reports.kernels import kernels_that_ran
        from cgra.reports.page import Page, page_text
        from cgra.reports.source_lines import read_source_lines

        with progress.stage("drawing"):
            run = self._run_pictures()
            bars = cost_bars(self._costs) if self._costs else None
            if self._flags.pictures:
                pictures = run if bars is None else run | {"costs": bars}
                _write_pictures(self._flags.pictures, pictures, kernels, self._fabric)
            if self._flags.html:
                title = f"{', '.join(path.name for path in inputs)} on {self._machine.name}"
                shown = kernels_that_ran(kernels, self._costs) if self._run else kernels
                origins = (origin for kernel in shown for origin in kernel.origins)
                source = read_source_lines(origins, inputs, includes) | quoted
                page = Page(
                    title,
                    self._fabric,
                    self._summaries,
                    run,
                    shown,
                    source,
                    bars,
                    self._compilation,
                    len(kernels) - len(shown),
                )
                write_file(self._flags.html, page_text(page))

    def _run_pictures(self) -> dict[str, "Element"]:
        from cgra.arch.liveness import without_filling
        from cgra.reports.heatmaps import run_heatmaps
        from cgra.reports.timeline import lay_out_timeline, timelines
        from cgra.sim.chip.activity import count_activity

        if self._run is None:
            return {}
        activity, cycles = self._run.activity, self._run.report["cycles"]
        spans = activity.timeline if activity else ()
        clusters, nests = self._machine.clusters, self._run.launched
        timeline = lay_out_timeline(spans, self._starts, cycles, clusters, nests)
        pictures = timelines(timeline, self._costs)
        if chip := self._chip:
            # Cluster 0 is in every launch, from its first cycle to its last.
            launched = sum(span.stop - span.start for span in spans if span.cluster == 0)
            # Filler moves words that nothing reads. It costs energy, but it is no load.
            live = [
                without_filling(configuration, chip.fabric) for configuration in chip.configurations
            ]
            useful = count_activity(chip.state, chip.fabric, live, None)
            pictures |= run_heatmaps(useful, launched, self._fabric)
        return pictures


def _trace_of(flags: argparse.Namespace, fabric: Fabric, runs: bool) -> "Trace | None":
    if not flags.trace:
        if flags.trace_cycles or flags.trace_output:
            raise InputError("say which PEs to follow, with --trace ROW,COLUMN")
        return None
    if not runs:
        raise InputError("--trace: there is nothing to follow without --run")
    from cgra.reports.trace import Trace, parse_cycles, parse_tiles

    tiles = defaultdict(set)
    for cluster, tile in sorted(pair for text in flags.trace for pair in parse_tiles(text, fabric)):
        tiles[cluster].add(tile)
    return Trace(fabric, tiles, parse_cycles(flags.trace_cycles) if flags.trace_cycles else None)


def _write_pictures(
    folder: Path, run: dict[str, "Element"], kernels: Sequence["Kernel"], fabric: Fabric
) -> None:
    from cgra.reports.heatmaps import kernel_heatmaps
    from cgra.reports.routes import routes_side_by_side
    from cgra.reports.svg import svg_text

    pictures = dict(run)
    for number, kernel in enumerate(kernels):
        own = kernel_heatmaps(kernel, fabric) | {"routes": routes_side_by_side(kernel, fabric)}
        pictures |= {f"config{number}-{name}": picture for name, picture in own.items()}
    for name, picture in pictures.items():
        write_file(folder / f"{name}.svg", svg_text(picture))
    # A picture of an earlier program would pass for one of this.
    for path in folder.iterdir():
        if _OUR_FILES.fullmatch(path.name) and path.stem not in pictures:
            path.unlink()
