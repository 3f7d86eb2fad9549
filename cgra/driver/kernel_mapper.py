"""Maps kernels: equal ones once, and those that are announced while the planning goes on."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from cgra.arch.fabric import Fabric
from cgra.driver.mappers import mapper_of
from cgra.driver.options import Options
from cgra.mapper.bounds import bounds
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.nest.tree import Unsupported
from cgra.progress import stage

_MANY_ORDERS = 40
_MOST_THREADS = 4
_SPARE_EFFORT = 0.25


def shape_of(graph: Graph) -> tuple[object, ...]:
    """Equal for the graphs of one loop that was inlined in two places, or of two like loops."""
    return tuple(replace(node, name="", location="") for node in graph.nodes), tuple(graph.orders)


class KernelMapper:
    """A search depends only on its arguments, so threads change no result.

    A `spare` kernel runs only when a faster one cannot, and gets a short search.
    """

    def __init__(self, fabric: Fabric, options: Options) -> None:
        self.fabric, self.options = fabric, options
        self._mapper = mapper_of(options)
        self._seconds: list[float] = []
        self._searches: dict[tuple[object, ...], Future[Mapping]] = {}
        self._pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))

    @property
    def seconds(self) -> float:
        """Over all threads."""
        return sum(self._seconds)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def announce(self, graph: Graph, max_ii: int | None, spare: bool) -> None:
        """Starts the first search for a kernel."""
        if (key := self._key(graph, max_ii, 0, spare)) not in self._searches:
            _load()
            self._searches[key] = self._pool.submit(self._search, graph, max_ii, (), key[-1])

    def map(
        self, graph: Graph, max_ii: int | None, earlier: Sequence[Mapping], spare: bool
    ) -> Mapping:
        key = self._key(graph, max_ii, len(earlier), spare)
        return self._result(key, partial(self._search, graph, max_ii, earlier, key[-1]))

    def _key(self, graph: Graph, max_ii: int | None, turn: int, spare: bool) -> tuple[object, bool]:
        """A full search for an equal kernel serves a spare one too."""
        task = shape_of(graph), max_ii, turn
        return task, spare and (task, False) not in self._searches

    def tighten(self, graph: Graph, mapping: Mapping) -> Mapping:
        from cgra.mapper.search import tightened

        if not self.options.places_itself:
            return mapping
        search = partial(
            tightened, graph, mapping, self.fabric, self.options.seed, self.options.effort
        )
        return self._result((shape_of(graph), mapping.tiles), partial(self._timed, search))

    def schedule(self, graph: Graph, mapping: Mapping, rigid: bool, spare: bool) -> Mapping:
        options = self.options
        if not options.reschedules:
            return mapping
        from cgra.mapper.scheduler import scheduled

        effort = min(options.effort, _SPARE_EFFORT) if spare else options.effort
        search = partial(scheduled, graph, mapping, self.fabric, options.seed, effort, rigid)
        key = shape_of(graph), mapping.tiles, mapping.times, effort, rigid
        return self._result(key, partial(self._timed, search))

    def fold(self, graph: Graph, mapping: Mapping) -> Mapping:
        """Like annealing the contexts, this does not count in `seconds`."""
        options = self.options
        if not options.folds:
            return mapping
        from cgra.mapper.folding import folded

        search = partial(folded, graph, mapping, self.fabric, options.seed, options.effort)
        return self._result(("fold", shape_of(graph), mapping.tiles, mapping.times), search)

    def _result(self, key: tuple[object, ...], search: Callable[[], Mapping]) -> Mapping:
        """One that no thread has started runs here."""
        future = self._searches.get(key)
        if future is None or future.cancel():
            _load()
            mapping, future = search(), Future()
            future.set_result(mapping)
            self._searches[key] = future
        return future.result()

    def _timed(self, search: Callable[[], Mapping]) -> Mapping:
        started = time.perf_counter()
        try:
            return search()
        finally:
            self._seconds.append(time.perf_counter() - started)

    def _search(
        self, graph: Graph, max_ii: int | None, earlier: Sequence[Mapping], spare: bool
    ) -> Mapping:
        options, ii = self.options, self.options.ii
        if not ii and len(graph.orders) > _MANY_ORDERS and _stalls_on_main_memory(graph):
            # Its II matters little beside the stalls, and the search for a low one is long.
            limits, contexts = bounds(graph, self.fabric), self.fabric.machine.pe.contexts
            ii = min(limits.mii * 3 // 2 + 2, contexts)
            if 4 * ii < 5 * limits.mii:
                raise Unsupported(f"{limits.explain()}, too near pe.contexts, {contexts}, to route")
        seed, max_ii = options.seed + len(earlier), None if ii else max_ii
        best = min(earlier, key=lambda mapping: mapping.ii, default=None)
        effort = min(options.effort, _SPARE_EFFORT) if spare and not options.ii else options.effort
        search = partial(self._mapper, graph, self.fabric, seed, ii, max_ii, effort, best)
        return self._timed(search)


def _load() -> None:
    from cgra.mapper.search import load_kernels

    with stage("loading the mapper"):
        load_kernels()


def _stalls_on_main_memory(graph: Graph) -> bool:
    return any(node.op == "gather_main_now" for node in graph.nodes)
