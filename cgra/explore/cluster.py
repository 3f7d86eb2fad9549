"""Dask, as a study uses it: hand points out, and take measurements back as they finish."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from cgra import progress
from cgra.arch.errors import InputError, RunError
from cgra.explore.point import Measurement, Point
from cgra.explore.worker import end_processes, measure_point

_CONNECT_SECONDS = 10
_LOOPBACK = "127.0.0.1"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Cluster:
    """It starts with the first point, so that a finished study needs no scheduler."""

    def __init__(self, scheduler: str | None, jobs: int, timeout_seconds: float) -> None:
        self._scheduler, self._jobs, self._timeout_seconds = scheduler, jobs, timeout_seconds
        self._resources = ExitStack()
        self._client: Any = None
        self._finished: Any = None
        self._keys: dict[Any, str] = {}  # by future

    def submit(self, point: Point) -> None:
        if self._client is None:
            self._start()
        # One opaque callable: Dask would otherwise walk and rebuild the dataclasses in the point.
        task = partial(measure_point, point, self._timeout_seconds)
        future = self._client.submit(task, key=f"point-{point.key}-{self._client.id}")
        self._keys[future] = point.key
        self._finished.add(future)

    def collect(self) -> tuple[str, Measurement]:
        """Wait for any point. Only what is the point's own fault comes back as a measurement."""
        from distributed import KilledWorker

        future = next(self._finished)
        key = self._keys.pop(future)
        try:
            return key, future.result()
        except KilledWorker:
            return key, Measurement(status="failed", reason="each worker that took it died")
        except CancelledError:
            raise RunError("the scheduler is gone; run the study again to resume") from None
        except OSError as error:
            raise RunError(f"a worker failed: {error}; run the study again to resume") from None
        except ImportError as error:
            raise RunError(f"the scheduler and every worker need cgra installed: {error}") from None
        finally:
            future.release()

    def close(self) -> None:
        self._resources.close()

    def _start(self) -> None:
        from distributed import Client, as_completed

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
        self._finished = as_completed(loop=client.loop)
        if not client.nthreads():
            progress.note(f"waiting for workers to join {address}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs each connection and each cancelled task; we say what went wrong ourselves."""
    before = logging.root.manager.disable
    logging.disable()
    try:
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
