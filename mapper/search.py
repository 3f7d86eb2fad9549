"""The search for the lowest II that maps."""

from dataclasses import replace

import numpy as np

from cgra.arch.fabric import Fabric
from cgra.mapper.bounds import Bounds, bounds
from cgra.mapper.check import check
from cgra.mapper.errors import MappingError
from cgra.mapper.graph import Graph
from cgra.mapper.helpers import needed_moves, validate
from cgra.mapper.mapping import Mapping, with_helpers
from cgra.mapper.placement import place, scatter, schedule
from cgra.mapper.routing import Router
from cgra.mapper.tables import Problem, build_problem, build_state


def map_graph(
    graph: Graph,
    fabric: Fabric,
    seed: int = 0,
    ii: int | None = None,
    max_ii: int | None = None,
    effort: float = 1.0,
) -> Mapping:
    """A checked mapping at the lowest II found, or at exactly `ii`."""
    validate(graph, fabric)
    helpers = needed_moves(graph, fabric)
    lower = bounds(graph, fabric)
    contexts = fabric.machine.pe.contexts
    last = min(ii or max_ii or contexts, contexts)
    first = max(ii or 1, lower.mii)
    if first > last:
        raise MappingError(f"{graph.name} does not fit II {last}; {lower.explain()}")
    if not graph.nodes:
        return Mapping(first, (), (), (), (), {}, {}, lower, first == 1)
    problem = build_problem(with_helpers(graph, helpers), fabric)
    for trial in range(first, last + 1):
        outcome = _attempt(problem, lower, trial, seed, effort)
        if isinstance(outcome, Mapping):
            mapping = replace(outcome, helpers=helpers, optimal=trial == lower.mii)
            check(graph, mapping, fabric)
            return mapping
    raise MappingError(f"{graph.name} does not map at II {last}: {outcome}")


def _attempt(problem: Problem, lower: Bounds, ii: int, seed: int, effort: float) -> Mapping | str:
    s = build_state(problem, ii, seed)
    if not scatter(problem, s, np.random.default_rng(seed)):
        return "too few issue slots"
    place(s, effort)
    reason = "its recurrences or results do not fit"
    for slack in (0.5, 1.0):
        if not schedule(problem, s, slack, effort):
            continue
        router = Router(problem, s, lower)
        mapping = router.run(effort)
        if mapping and mapping.stages < problem.fabric.machine.pe.stages:
            return mapping
        reason = f"too few {'stages' if mapping else router.scarcest()}"
    return reason
