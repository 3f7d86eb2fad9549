"""The process that measures points: it reads them from one pipe and answers on another.

`cgra.explore.worker` starts it, so that a point that hangs or crashes can be ended by itself.
"""

import contextlib
import os
import queue
import shutil
import signal
import sys
import tempfile
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from cgra.arch.errors import InputError, RunError, describe_bug
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.package import Package
from cgra.driver.compile import compile_source
from cgra.driver.npz import read_call
from cgra.driver.options import Options
from cgra.explore.energy import count_events
from cgra.explore.point import Figures, Measurement, Point, Workload, code_digest
from cgra.frontend.read import read_program
from cgra.sim.run import RunResult, run_package

# Its recurrence makes the II more than 1, so that every stage of the mapper runs.
_WARM_UP = """
unsigned words[64];
void kernel(void) { for (int i = 1; i < 64; i++) words[i] = words[i - 1] * 5 + i; }
int main(void) { kernel(); }
"""


def measure(point: Point) -> Measurement:
    try:
        package = compile_source(point.workload.source, point.machine, point.options).package
        run = _run(package, point.workload)
    except (InputError, RunError) as error:
        return Measurement(status="failed", reason=str(error))
    except MemoryError:
        return Measurement(status="failed", reason="out of memory")
    except Exception as error:
        return Measurement(status="failed", reason=describe_bug(error))
    if not run.verified:
        return Measurement(status="unverified", reason=str(run.difference))
    if not run.report["calls"]:
        return Measurement(status="failed", reason=f"{run.report['function']} was never called")
    return Measurement(status="ok", reason="; ".join(run.notices), figures=_figures(package, run))


def _run(package: Package, workload: Workload) -> RunResult:
    """In a folder of its own, which holds the program's files."""
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        call, npz = None, None if workload.npz is None else Path("input.npz")
        if workload.call or npz:
            if npz:
                npz.write_bytes(workload.npz or b"")
            call, _ = read_call(package.signatures, workload.call or package.function, npz, {})
        for name, content in workload.files.items():
            Path(name).write_bytes(content)
        return run_package(
            package, workload.arguments, call=call, stdin=workload.stdin, allow=[Path.cwd()]
        )


def _figures(package: Package, result: RunResult) -> Figures:
    run, loops = result.report, package.report["loops"]
    launched = [nest for nest in run["nests"] if nest["on_array"]]
    longest = max(launched, key=lambda nest: nest["cycles"], default=None)
    configurations = (image for image in package.images if image.kind == "configuration")
    return Figures(
        speedup=run["speedup"],
        cycles=run["cycles"],
        baseline_cycles=run["baseline_cycles"],
        breakdown=run["breakdown"],
        nests_on_array=len(launched),
        nests_on_host=len(loops) - len(launched),
        ii=loops[longest["loop"]]["ii"] if longest else None,
        storage_bits=8 * sum(len(image.bits) for image in configurations),
        exit_status=run["exit_status"],
        events=count_events(run, result.activity, build_fabric(package.machine)),
    )


def _warm_up() -> Measurement:
    """Load, or on first use build, the native code and libraries, outside any point's time."""
    path = Path("warm_up.c")
    path.write_text(_WARM_UP)
    workload = Workload(read_program([path], function="kernel"))
    return measure(Point(workload, load_machine("16pe"), Options(offload="always")))


def _listen(pipe: Connection, points: "queue.SimpleQueue[Point]", home: str) -> None:
    """The pipe closes when the worker dies, however it does, and then nothing must be left."""
    try:
        while True:
            points.put(pipe.recv())
    finally:
        shutil.rmtree(home, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _serve(pipe: Connection, home: str) -> None:
    points: queue.SimpleQueue[Point] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, points, home), daemon=True).start()
    code = code_digest()
    pipe.send(_warm_up())
    while True:
        pipe.send(measure(points.get()).model_copy(update={"code": code}))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), os.getcwd())
