"""The process that measures points: it reads them from one pipe and answers on another.

`cgra.explore.worker` starts it, so that a point that hangs or crashes can be ended by itself.
"""

import contextlib
import errno
import os
import pickle
import queue
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from cgra.arch.errors import InputError, RunError, describe_bug
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.package import Package
from cgra.codegen.host.build import build_baseline
from cgra.driver.compile import compile_source
from cgra.driver.inference import interface_of, outputs_of, read_inference
from cgra.driver.npz import read_call
from cgra.driver.options import Options
from cgra.explore.energy import count_events
from cgra.explore.point import Figures, Job, Measurement, Point, Workload, code_digest
from cgra.frontend.latitude import find_latitude
from cgra.frontend.onnx.source import ModelSource
from cgra.frontend.operations import with_operations
from cgra.frontend.read import read_program
from cgra.sim.run import RunResult, run_baseline, run_package
from cgra.sim.verify_baseline import KnownBaseline

# Its recurrence makes the II more than 1, so that every stage of the mapper runs.
_WARM_UP = """
unsigned words[64];
void kernel(void) { for (int i = 1; i < 64; i++) words[i] = words[i - 1] * 5 + i; }
int main(void) { kernel(); }
"""
_SHORTAGES = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN)


def measure(point: Point, baseline: KnownBaseline | None = None) -> Measurement:
    try:
        package = compile_source(point.workload.source, point.machine, point.options).package
        with _run_of(point.workload) as request:
            run = run_package(package, **request, known=baseline)
        if model := interface_of(package.signatures):
            outputs_of(model, run.outcome)  # it may have refused its inputs
    except (InputError, RunError) as error:
        return Measurement(status="failed", reason=str(error))
    except MemoryError:
        return Measurement(status="lost", reason="its worker is out of memory")
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return Measurement(status="lost", reason=f"on its worker: {error.strerror}")
        return Measurement(status="failed", reason=describe_bug(error))
    if not run.verified:
        return Measurement(status="unverified", reason=str(run.difference))
    if not run.report["calls"]:
        return Measurement(status="failed", reason=f"{run.report['function']} was never called")
    notices, figures = "; ".join(run.notices), _figures(package, run)
    return Measurement(status="ok", reason=notices, figures=figures, ran_baseline=run.ran_baseline)


def measure_baseline(point: Point) -> KnownBaseline | None:
    """None leaves each point to run its own, and to say what goes wrong with it."""
    source = point.workload.source
    with contextlib.suppress(Exception), _run_of(point.workload) as request:
        source = with_operations(source, build_fabric(point.machine))
        executable, latitude = build_baseline(source.baseline), find_latitude(source)
        return run_baseline(executable, point.machine, source.function, latitude, **request)
    return None


@contextlib.contextmanager
def _run_of(workload: Workload) -> Iterator[dict[str, Any]]:
    """The simulator's arguments, inside a new folder that holds the program's files."""
    source = workload.source
    with tempfile.TemporaryDirectory(dir=".") as folder, contextlib.chdir(folder):
        call, npz = None, None if workload.npz is None else Path("input.npz")
        if npz:
            npz.write_bytes(workload.npz or b"")
        if isinstance(source, ModelSource) and (model := interface_of(source.signatures)):
            call = read_inference(model, source.weights, npz)
        elif workload.call or npz:
            call, _ = read_call(source.signatures, workload.call or source.function, npz, {})
        for name, content in workload.files.items():
            Path(name).write_bytes(content)
        argv, stdin = workload.arguments, workload.stdin
        yield {"argv": argv, "call": call, "stdin": stdin, "allow": [Path.cwd()]}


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


def _perform(job: Job) -> Measurement | KnownBaseline | None:
    (machine, options), source, data = map(pickle.loads, (job.design, job.source, job.data))
    point = Point(Workload(source, **data), machine, options)
    if job.baseline is None:
        return measure_baseline(point)
    shared = pickle.loads(job.baseline)
    if isinstance(shared, Measurement) and shared.status == "timeout":
        return shared.model_copy(update={"reason": f"its baseline was {shared.reason}"})
    measurement = measure(point, shared if isinstance(shared, KnownBaseline) else None)
    return measurement.model_copy(update={"code": code_digest()})


def _listen(pipe: Connection, jobs: "queue.SimpleQueue[Job]", home: str) -> None:
    """The pipe closes when the worker dies, however it does, and then nothing must be left."""
    try:
        while True:
            jobs.put(pipe.recv())
    finally:
        shutil.rmtree(home, ignore_errors=True)
        os.killpg(0, signal.SIGKILL)


def _serve(pipe: Connection, home: str) -> None:
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, jobs, home), daemon=True).start()
    code_digest()  # of the files as they were imported
    pipe.send(_warm_up())
    while True:
        pipe.send(_perform(jobs.get()))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])), os.getcwd())
