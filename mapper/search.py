"""The search for the lowest II that maps.

Most graphs map after a brief annealing, so each II gets that first, and longer ones only while
they come close. Every budget counts moves, labels or CP-SAT's deterministic time, never seconds.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from cgra.arch.fabric import Fabric, build_fabric
from cgra.arch.loader import load_machine
from cgra.mapper import placement
from cgra.mapper.bounds import Bounds, bounds
from cgra.mapper.check import check
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Graph, Node, Use
from cgra.mapper.helpers import needed_moves, recomputations, relieving_moves, validate
from cgra.mapper.kernels.state import NONE, State
from cgra.mapper.mapping import Helper, Mapping, with_helpers
from cgra.mapper.routing import Router
from cgra.mapper.start import is_large, is_varied, scatter
from cgra.mapper.tables import Problem, build_problem, build_state, spare_times

# The tries at one II: how long each anneals, and the shortfall below which the next is worth it.
TRIES = ((0.25, 0.15), (1.0, 0.03), (2.0, 0.0))
HOPELESS_SHORTFALL = 0.3  # no other schedule of the same placement will route
RECOMPUTED_FANOUT = 4
SMALL_GRAPH = 24  # nodes that CP-SAT can usually settle whole
MENDED_NODES = 100  # of one recurrence
RESCHEDULED_NODES = 300
RETRIED_NODES = 1500
MAX_ROUTE_STATES = 1 << 23  # cycles times tiles, which bounds the router's memory
FEW_BREACHES = 4  # that scheduling may yet mend
TIGHTENED_NODES, TIGHTENED_II = 100, 3  # below these, a second placement gains little
TIGHTENING_BUDGET = 1200  # nodes placed, over all tries


@dataclass(frozen=True)
class Failure:
    reason: str
    shortfall: float  # overused resources for each arc; infinite if another try is pointless
    proved: bool = False


_CROWDED_PARAMETERS = Failure(
    "its parameters need more registers than there are; raise pe.registers", 0.1
)


def map_graph(
    graph: Graph,
    fabric: Fabric,
    seed: int = 0,
    ii: int | None = None,
    max_ii: int | None = None,
    effort: float = 1.0,
    earlier: Mapping | None = None,
) -> Mapping:
    """A checked mapping at the lowest II found, or at exactly `ii`. Raises MappingError.

    The IIs below that of an `earlier` mapping of the same operations are not tried again.
    """
    validate(graph, fabric)
    lower = bounds(graph, fabric)
    trials = ii_range(graph, fabric, lower, ii, max_ii, earlier)
    first, last = trials[0], trials[-1]
    if not graph.nodes:
        return empty_mapping(first, lower)

    search = _Search(graph, fabric, lower, seed, effort)
    if earlier and earlier.optimal:
        search.impossible.update(range(earlier.ii))
    failed, trial = first - 1, first
    # Steps grow while IIs fail, and the last gap is then halved.
    while isinstance(best := search.at(trial, persist=trial == ii), Failure):
        if trial == last:
            tried = f"II {last}" if first == last else f"any II from {first} to {last}"
            raise MappingError(f"{graph.name} does not map at {tried}: {best.reason}")
        failed, trial = trial, min(trial + 1 + (trial - first) // 2, last)
    while best.ii > failed + 1:
        trial = (failed + best.ii) // 2
        outcome = search.at(trial)
        failed, best = (trial, best) if isinstance(outcome, Failure) else (failed, outcome)
    mapping = replace(best, optimal=search.impossible.issuperset(range(lower.mii, best.ii)))
    return within_stores(graph, mapping, fabric, seed, effort)


def ii_range(
    graph: Graph,
    fabric: Fabric,
    lower: Bounds,
    ii: int | None,
    max_ii: int | None,
    earlier: Mapping | None,
) -> range:
    """The IIs to try. Raises MappingError if there are none."""
    contexts = fabric.machine.pe.contexts
    wanted = ii or max_ii or contexts
    last = min(wanted, contexts)
    first = max(ii or (earlier.ii if earlier else min(graph.least_ii, last)), lower.mii, 1)
    if first > last:
        limit = f"II {wanted}" if first <= contexts else f"{contexts} contexts (pe.contexts)"
        cause = lower.explain() if first == lower.mii else f"II {ii} was asked for"
        raise MappingError(f"{graph.name} does not fit in {limit}: {cause}")
    return range(first, last + 1)


def empty_mapping(ii: int, lower: Bounds) -> Mapping:
    return Mapping(ii, (), (), (), (), {}, {}, lower, optimal=ii == 1)


def within_stores(
    graph: Graph, mapping: Mapping, fabric: Fabric, seed: int, effort: float
) -> Mapping:
    """A checked mapping that fits the context stores. No higher II would take less of them."""
    if fabric.machine.pe.store_bits:
        from cgra.mapper.capacity import fitted

        mapping = fitted(graph, mapping, fabric, abs(seed), effort)
    check(graph, mapping, fabric)
    return mapping


def is_worth_tightening(graph: Graph, mapping: Mapping) -> bool:
    is_small = len(mapping.tiles) < TIGHTENED_NODES or mapping.ii < TIGHTENED_II
    return not (is_small or is_varied(graph))


def tightened(
    graph: Graph, mapping: Mapping, fabric: Fabric, seed: int = 0, effort: float = 1.0
) -> Mapping:
    """A checked mapping at the same II with shorter routes, or else `mapping` itself.

    Its pipeline is shorter and its contexts store better, but its accesses have other times.
    """
    if not is_worth_tightening(graph, mapping):
        return mapping
    search = _Search(graph, fabric, mapping.bounds, seed, effort)
    problem = search.problem(mapping.helpers)
    if is_large(problem) or not _is_acyclic(problem):
        return mapping
    # Placements differ by more than annealing can make up, and more contexts have more to gain.
    tries = max(min(mapping.ii // TIGHTENED_II + 1, TIGHTENING_BUDGET // len(problem.nodes)), 1)
    # No rearranging will build on it, or half the slots are idle and store as nothing anyway.
    if not fabric.has_even_links or mapping.ii >= 2 * mapping.bounds.mii:
        tries = 1
    length = TRIES[0][0] * effort
    outcomes = [search.attempt(problem, mapping.ii, length, 0, tight=True) for _ in range(tries)]
    outcome = min(
        (mapping, *(outcome for outcome in outcomes if isinstance(outcome, Mapping))), key=_steps
    )
    if outcome is mapping:
        return mapping
    outcome = replace(outcome, helpers=mapping.helpers, optimal=mapping.optimal)
    try:
        return within_stores(graph, outcome, fabric, seed, effort)
    except MappingError:
        return mapping


@cache
def load_kernels() -> None:
    """Compile the kernels or read them from the cache, so that a mapping can be timed alone."""
    pair = Graph("", [Node("counter"), Node("mov", (Use(0),))])
    map_graph(pair, build_fabric(load_machine("16pe")))


class _Search:
    def __init__(self, graph: Graph, fabric: Fabric, lower: Bounds, seed: int, effort: float):
        self.graph, self.fabric, self.lower, self.effort = graph, fabric, lower, effort
        self.rng = np.random.default_rng(abs(seed))
        self.moves = needed_moves(graph, fabric)
        self.problems: dict[tuple[Helper, ...], Problem] = {}
        self.impossible: set[int] = set()
        # Another try at a very large graph costs more than a lower II is worth.
        self.patience = 1.5 * (1 - len(graph.nodes) / (RETRIED_NODES * max(effort, 1)))

    def at(self, ii: int, persist: bool = False) -> Mapping | Failure:
        """With `persist`, there is no other II to go on to."""
        for number, (length, close) in enumerate(TRIES):
            fanout = RECOMPUTED_FANOUT if number % 2 else len(self.graph.nodes)
            helpers = self.moves + recomputations(self.graph, self.fabric, ii, fanout)
            outcome = self.attempt(self.problem(helpers), ii, length * self.effort, number)
            if isinstance(outcome, Mapping):
                return replace(outcome, helpers=helpers)
            if outcome is _CROWDED_PARAMETERS:
                self.moves += relieving_moves(self.graph, self.fabric, self.moves)
            if outcome.proved and not helpers:
                self.impossible.add(ii)
            close *= self.effort**0.5 * min(self.patience, 1)
            if outcome.proved or (outcome.shortfall > close and not persist):
                break
        return outcome

    def problem(self, helpers: tuple[Helper, ...]) -> Problem:
        if helpers not in self.problems:
            self.problems[helpers] = build_problem(with_helpers(self.graph, helpers), self.fabric)
        return self.problems[helpers]

    def attempt(
        self, problem: Problem, ii: int, length: float, number: int, tight: bool = False
    ) -> Mapping | Failure:
        s = build_state(problem, ii, int(self.rng.integers(1 << 62)))
        if not scatter(problem, s, self.rng):
            return Failure("there are too few issue slots; use more PEs or contexts", np.inf, True)
        (placement.place_tightly if tight else placement.place)(problem, s, length)
        breaches = placement.repair(s, length)
        if breaches and (failure := self._mend(problem, s, number, breaches)):
            return failure
        outcome = self._schedule_and_route(problem, s, length, number, tight)
        if isinstance(outcome, Failure) and number == 1 and len(s.nodes) <= SMALL_GRAPH:
            from cgra.mapper import exact

            verdict = exact.place_anywhere(problem, s, range(len(s.nodes)), self.effort)
            if verdict is exact.Verdict.IMPOSSIBLE:
                return replace(outcome, proved=True)
            if verdict is exact.Verdict.SOLVED:
                return self._schedule_and_route(problem, s, length, number, tight)
        return outcome

    def _mend(self, problem: Problem, s: State, number: int, breaches: int) -> Failure | None:
        """Hand the recurrences that annealing has left broken to CP-SAT, from the second try on."""
        for nodes in placement.broken_recurrences(problem, s):
            name = problem.graph.describe(nodes[0])
            reason = f"the recurrence through {name} has no time to travel between its tiles"
            if not number:
                return Failure(reason, min(_shortfall(s, 4 * breaches), 0.1))
            if len(nodes) > MENDED_NODES:
                return Failure(reason, np.inf)
            from cgra.mapper import exact

            if not exact.repair_recurrence(problem, s, nodes, self.effort):
                verdict = exact.place_anywhere(problem, s, nodes, self.effort)
                return Failure(reason, np.inf, verdict is exact.Verdict.IMPOSSIBLE)
        breaches = placement.repair(s, 0.0)
        return _schedule_failure(problem, s, breaches) if breaches > FEW_BREACHES else None

    def _schedule_and_route(
        self, problem: Problem, s: State, length: float, number: int, tight: bool
    ) -> Mapping | Failure:
        """Each failure says what the next schedule should spare: links, or time and registers."""
        stages = self.fabric.machine.pe.stages - 1
        slack = placement.first_slack(s)
        failures: list[Failure] = []
        for turn in range(2 + number):
            breaches = placement.schedule(problem, s, slack, length, tight)
            too_long = np.ptp(s.nodes["time"]) >= stages * s.knobs["ii"]
            if turn and (too_long or (breaches and number)) and len(s.nodes) <= RESCHEDULED_NODES:
                from cgra.mapper import exact

                if placement.parameters_fit(s) and exact.reschedule(problem, s, self.effort):
                    breaches, too_long = 0, False
            if too_long or breaches:
                failures.append(_schedule_failure(problem, s, breaches))
                slack = 0
                continue
            longest_wait = int(spare_times(s)[s.arcs["routed"] != 0].max(initial=0))
            if longest_wait * len(s.tiles) > MAX_ROUTE_STATES:
                return Failure("a word waits too long to be routed; shorten its distance", np.inf)
            router = Router(problem, s, self.lower)
            mapping = router.run(length)
            if mapping:
                return mapping
            scarce = router.scarcest()
            failures.append(Failure(_SHORTAGES[scarce], _shortfall(s, router.overuse)))
            if failures[-1].shortfall > HOPELESS_SHORTFALL * min(self.patience, 1):
                break
            if scarce in ("links", "switches"):
                slack += 0.5
                placement.avoid(s, router.link_history(), length)
            else:
                slack = 0
                s.knobs["wait_price"] *= 3
        return min(failures, key=lambda failure: failure.shortfall)


_SHORTAGES = {
    "links": "its words need more links than there are; raise links.tracks",
    "switches": "PEs that compute cannot forward its words; set pe.forwards_while_computing",
    "registers": "its waiting words need more registers than there are; raise pe.registers",
    "read ports": "its words need more read ports than there are; raise pe.read_ports",
    "write ports": "its words need more write ports than there are; raise pe.write_ports",
}


def _is_acyclic(problem: Problem) -> bool:
    """An operation that feeds only itself does not count."""
    return bool((problem.nodes["recurrence"] == NONE).all())


def _steps(mapping: Mapping) -> int:
    return sum(map(len, mapping.routes))


def _shortfall(s: State, count: int) -> float:
    return count / (len(s.arcs) + 50)


def _schedule_failure(problem: Problem, s: State, breaches: int) -> Failure:
    if not breaches:
        stages = problem.fabric.machine.pe.stages
        excess = np.ptp(s.nodes["time"]) / ((stages - 1) * s.knobs["ii"]) - 1
        return Failure(f"its schedule does not fit {stages} stages; raise pe.stages", excess / 2)
    if not placement.parameters_fit(s):
        return _CROWDED_PARAMETERS
    return Failure("its results find no free slots; allow a higher II", 0.02 * breaches)
