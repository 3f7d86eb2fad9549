"""Finds the loops that a band could have: affine functions along which no dependence goes back.

The integer program is that of Bondhugula et al., "A Practical Automatic Polyhedral Parallelizer
and Locality Optimizer" (PLDI 2008). Its constraints come from sample pairs of dependent instances,
not from Farkas's lemma: isl checks each solution, and a pair that refutes one joins the samples.
Every step is bounded that way, whereas isl's own scheduler can run for hours.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import islpy as isl

from cgra.analysis.affine import PARAMETER, VARIABLE
from cgra.nest.poly import Poly
from cgra.schedule.parts import DependenceGraph, Member, Part

_LARGEST_FACTOR, _LARGEST_SHIFT = 16, 32
_MOST_ROUNDS = 12
_LARGEST_STRIDE = 64
_SOLVER = "num_workers:1 max_deterministic_time:0.2 cp_model_probing_level:0 symmetry_level:0"
# What parameters are set to for the first samples: the first of these that is possible.
_SIZES = (211, 97, 41, 17, 5, 2, 1)
# A pair that goes back this far refutes every shift at once.
_FAR = 4 * _LARGEST_SHIFT

# Two instances, and the parameters by name.
_Sample = tuple[Part, Sequence[int], Part, Sequence[int], dict[str, int]]


def hyperplanes(graph: DependenceGraph, parts: Sequence[Part], parallel: bool) -> list[Member]:
    """Independent members, simplest first. With `parallel`, only those that carry nothing."""
    search = _HyperplaneFinder(graph, parts)
    members: list[Member] = []
    for is_level in (True,) if parallel else (True, False):
        while member := search.next_member(members, is_level):
            members.append(member)
    return members


class _HyperplaneFinder:
    def __init__(self, graph: DependenceGraph, parts: Sequence[Part]) -> None:
        self.graph, self.parts, self.edges = graph, parts, graph.edges(parts)
        sizes = _typical(parts)
        self.samples: list[_Sample] = []
        for (source, sink), edge in self.edges.items():
            for piece in edge.intersect_params(sizes).wrap().get_basic_sets():
                for corner in _corners(piece):
                    self.samples += _sampled(corner, source, sink)

    def next_member(self, earlier: list[Member], is_level: bool) -> Member | None:
        directions = {part: _directions(part, earlier) for part in self.parts}
        most = max(map(len, directions.values()))
        moving = {part: found for part, found in directions.items() if len(found) == most}
        for _ in range(_MOST_ROUNDS if most else 0):
            member = self._solved(moving, is_level)
            if member is None:
                break
            refuting = list(self._refuting(member, is_level))
            if not refuting:
                return member
            self.samples += refuting
        return None

    def _solved(self, moving: dict[Part, list[list[int]]], is_level: bool) -> Member | None:
        from ortools.linear_solver import pywraplp

        solver = pywraplp.Solver.CreateSolver("SAT")
        solver.SetSolverSpecificParametersAsString(_SOLVER)
        costs = []

        def unknown(limit: int, weight: int) -> Any:
            up, down = solver.IntVar(0, limit, ""), solver.IntVar(0, limit, "")
            costs.append(weight * up + (weight + 1) * down)
            return up - down

        # Outer indices are cheaper, so that loops keep their order where they can.
        factors = {
            part: [unknown(_LARGEST_FACTOR, 100 + 2 * n) for n in range(len(part.names))]
            for part in self.parts
        }
        shifts = {part: unknown(_LARGEST_SHIFT, 1) for part in self.parts}
        # A statement on a border lies at a size.
        affine = self.graph.affine
        names = dict.fromkeys(name for *_, sizes in self.samples for name in sizes)
        borders = {
            part: {name: unknown(1, 150) for name in names if part not in moving}
            for part in self.parts
        }

        def place(part: Part, point: Sequence[int], sizes: dict[str, int]) -> Any:
            terms = [factor * x for factor, x in zip(factors[part], point, strict=True)]
            terms += [factor * sizes.get(name, 0) for name, factor in borders[part].items()]
            return solver.Sum([shifts[part], *terms])

        for source, start, sink, end, sizes in self.samples:
            distance = place(sink, end, sizes) - place(source, start, sizes)
            solver.Add(distance == 0 if is_level else distance >= 0)
        for part, directions in moving.items():
            options = []
            for direction in directions:
                step = solver.Sum(f * x for f, x in zip(factors[part], direction, strict=True))
                reach = _LARGEST_FACTOR * sum(map(abs, direction)) + 1
                for sign in (1, -1):
                    options.append(solver.BoolVar(""))
                    solver.Add(sign * step >= 1 - reach * (1 - options[-1]))
            solver.Add(solver.Sum(options) >= 1)
        solver.Minimize(solver.Sum(costs))
        if solver.Solve() not in (solver.OPTIMAL, solver.FEASIBLE):
            return None
        member = {}
        for part in self.parts:
            terms = [(Poly.of(1), shifts[part])]
            terms += zip(map(Poly.of, part.statement.indices), factors[part], strict=True)
            terms += [(affine.term(name), factor) for name, factor in borders[part].items()]
            member[part] = sum((x * round(f.solution_value()) for x, f in terms), Poly())
        return member

    def _refuting(self, member: Member, is_level: bool) -> Iterator[_Sample]:
        places = {part: self.graph.placement(part, poly) for part, poly in member.items()}

        def going(edge: isl.Map, source: Part, sink: Part, least: int) -> isl.Set:
            wrong = f"b <= a - {least}" + f" or b >= a + {least}" * is_level
            steps = places[source].apply_range(isl.Map(f"{{ [a] -> [b] : {wrong} }}"))
            return (edge & steps.apply_range(places[sink].reverse())).wrap()

        for (source, sink), edge in self.edges.items():
            if near := _sampled(going(edge, source, sink, 1), source, sink):
                yield from near + _sampled(going(edge, source, sink, _FAR), source, sink)


def _typical(parts: Sequence[Part]) -> isl.Set:
    """One value for every parameter, at which as many parts as possible have instances."""
    sizes = parts[0].instances.params()
    for part in parts[1:]:
        both = sizes & part.instances.params()
        sizes = sizes if both.is_empty() else both
    for position in range(sizes.dim(PARAMETER)):
        options = (
            sizes.fix_val(PARAMETER, position, size + position * (size > 5)) for size in _SIZES
        )
        sizes = next((option for option in options if not option.is_empty()), sizes)
    return isl.Set.from_point(sizes.sample_point())


def _corners(piece: isl.BasicSet) -> tuple[isl.Set, ...]:
    """On a lattice with large strides, finding them takes minutes, whatever isl's limit."""
    columns = isl.dim_type.cst, PARAMETER, VARIABLE, isl.dim_type.div
    for matrix in (piece.equalities_matrix(*columns), piece.inequalities_matrix(*columns)):
        places = product(range(matrix.rows()), range(1, matrix.cols()))
        if any(abs(matrix.get_element_val(*x).to_python()) > _LARGEST_STRIDE for x in places):
            return (piece.to_set(),)
    return piece.lexmin(), piece.lexmax()


def _sampled(pairs: isl.Set, source: Part, sink: Part) -> list[_Sample]:
    point = pairs.sample_point()
    if point.is_void():
        return []
    places, sizes = (
        [point.get_coordinate_val(kind, n).to_python() for n in range(pairs.dim(kind))]
        for kind in (VARIABLE, PARAMETER)
    )
    named = dict(zip(map(str, pairs.get_var_names(PARAMETER)), sizes, strict=True))
    return [(source, places[: len(source.names)], sink, places[len(source.names) :], named)]


def _directions(part: Part, members: list[Member]) -> list[list[int]]:
    """A basis of the directions in which the part extends while the members stand still."""
    indices = part.statement.indices
    rows = [[member[part].coefficient(index).offset for index in indices] for member in members]
    rows += part.equalities
    matrix = isl.Mat.alloc(isl.DEFAULT_CONTEXT, len(rows), len(indices))
    for y, row in enumerate(rows):
        for x, factor in enumerate(row):
            matrix = matrix.set_element_val(y, x, isl.Val(str(factor)))
    basis = matrix.right_kernel()
    return [
        [basis.get_element_val(y, x).to_python() for y in range(basis.rows())]
        for x in range(basis.cols())
    ]
