"""Dask, as a study uses it: hand points out, and take measurements back as they finish.

A task holds only bytes and functions of the standard library. Dask unpickles tasks on the scheduler
and on a worker's connection, where a missing module is no error of the task: it ends the worker.
"""

import hashlib
import itertools
import logging
import operator
import pickle
import queue
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from pkgutil import resolve_name
from typing import Any

from cgra import progress
from cgra.arch.errors import InputError, RunError
from cgra.explore.installation import check_cluster, installation
from cgra.explore.point import Measurement, Point, Workload
from cgra.explore.worker import end_processes, serve

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 2
_LOOPBACK = "127.0.0.1"
_RESUME = "run the study again to resume"


class Cluster:
    """It starts with the first point, so that a finished study needs no scheduler."""

    def __init__(self, scheduler: str | None, jobs: int, timeout_seconds: float) -> None:
        self._scheduler, self._jobs, self._timeout_seconds = scheduler, jobs, timeout_seconds
        self.baselines = 0  # that were sent to be run
        self._resources = ExitStack()
        self._client: Any = None
        self._serials = itertools.count()
        self._finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._points: dict[Any, Point] = {}  # by future
        self._retried: set[str] = set()
        self._has_workers = True
        # The futures that points share: by the digest of their bytes or their workload, or by
        # the key of their baseline.
        self._held: dict[str, Any] = {}
        self._workloads: dict[str, list[Any]] = {}
        self._baselines: dict[str, Any] = {}

    def submit(self, point: Point) -> None:
        with self._connected():
            if self._client is None:
                self._start()
            job = [pickle.dumps((point.machine, point.options)), *self._parts(point.workload)]
            if _is_missing(self._baselines.get(point.baseline_key)):
                self._baselines[point.baseline_key] = self._serve("baseline", *job)
                self.baselines += 1
            future = self._serve("point", *job, self._baselines[point.baseline_key])
        self._points[future] = point
        future.add_done_callback(self._finished.put)

    def collect(self) -> tuple[str, Measurement]:
        """Wait for any point. One that is lost, through no fault of its own, is sent once more."""
        while True:
            with self._connected():
                future = self._next_finished()
                point, measurement = self._points.pop(future), self._result(future)
            if measurement.status != "lost" or point.key in self._retried:
                return point.key, measurement
            self._retried.add(point.key)
            self.submit(point)

    def close(self) -> None:
        self._resources.close()

    def _parts(self, workload: Workload) -> list[Any]:
        """Apart, as a sweep of macros gives one program many sources for the same data."""
        if any(map(_is_missing, self._workloads.get(workload.digest, [None]))):
            parts = workload.source, workload.data
            self._workloads[workload.digest] = [self._hold(pickle.dumps(part)) for part in parts]
        return self._workloads[workload.digest]

    def _hold(self, content: bytes) -> Any:
        """As a task, which the scheduler keeps: scattered data would die with its worker."""
        digest = hashlib.sha256(content).hexdigest()
        if _is_missing(self._held.get(digest)):
            self._held[digest] = self._task("data", bytes, content)
        return self._held[digest]

    def _serve(self, kind: str, *job: Any) -> Any:
        function = resolve_name, f"{serve.__module__}:{serve.__name__}"
        expected = pickle.dumps(installation())
        return self._task(kind, operator.call, function, expected, self._timeout_seconds, *job)

    def _task(self, kind: str, *call: Any) -> Any:
        key = f"{kind}-{next(self._serials)}-{self._client.id}"
        return self._client.get({key: call}, key, sync=False)

    def _next_finished(self) -> Any:
        while True:
            with suppress(queue.Empty):
                return self._finished.get(timeout=_WATCH_SECONDS)
            self._watch_workers()

    def _watch_workers(self) -> None:
        had_workers, self._has_workers = self._has_workers, bool(self._client.nthreads())
        if had_workers and not self._has_workers:
            progress.note(f"waiting for workers to join {self._client.scheduler.address}")

    def _result(self, future: Any) -> Measurement:
        from distributed import KilledWorker

        try:
            measurement: Measurement = pickle.loads(future.result())
            return measurement
        except KilledWorker as error:
            last = error.last_worker.address
            return Measurement(status="lost", reason=f"its workers died, the last at {last}")
        except CancelledError:
            raise
        except Exception as error:
            self._check()  # of a worker that joined late, this says more
            raise RunError(f"a worker failed: {error}; {_RESUME}") from None
        finally:
            future.release()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        """Dask has several errors for a scheduler that has gone, by when it notices."""
        try:
            yield
        except (InputError, RunError):
            raise
        except Exception as error:
            is_gone = self._client and isinstance(error, CancelledError | OSError)
            if is_gone or (self._client and self._client.status != "running"):
                raise RunError(f"the scheduler is gone, or has restarted; {_RESUME}") from None
            raise

    def _check(self) -> None:
        if self._scheduler is not None:
            check_cluster(self._client, self._scheduler)

    def _start(self) -> None:
        from distributed import Client

        self._resources.enter_context(_quiet())
        if self._scheduler is None:
            address = self._resources.enter_context(_local_cluster(self._jobs))
        else:
            address = self._scheduler
        try:
            client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler {address}: cannot connect: {error}") from None
        self._client = self._resources.enter_context(client)
        self._check()
        self._watch_workers()


def _is_missing(future: Any) -> bool:
    """A task fails when the workers that take it keep dying."""
    return future is None or future.status == "error"


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs each connection and each cancelled task; we say what went wrong ourselves."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mismatched versions|Sending large graph")
            yield
    finally:
        logging.disable(before)


@contextmanager
def _local_cluster(jobs: int) -> Iterator[str]:
    """Threads suffice, as each only waits for its measuring process. Nothing listens outward."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=1,
        threads_per_worker=jobs,
        processes=False,
        protocol="tcp://",
        host=_LOOPBACK,
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=False,
    ) as cluster:
        try:
            yield cluster.scheduler_address
        finally:
            end_processes()
