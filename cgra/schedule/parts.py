"""What the moves work on: parts of statements under some bands, and the dependences among them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import islpy as isl
import networkx as nx

from cgra.analysis.affine import PARAMETER, VARIABLE, Affine, points, relation, variable
from cgra.model.statements import Dependences, Model, ModelStatement
from cgra.nest.poly import Poly
from cgra.nest.value import I64, Value, symbol
from cgra.schedule.tree import Leaf, band_variable

_IN = isl.dim_type.in_


@dataclass(frozen=True, eq=False)
class Part:
    """The instances of a statement that meet conditions on its indices and the bands' variables."""

    statement: ModelStatement
    names: tuple[str, ...]  # of the indices
    conditions: isl.Set

    @cached_property
    def instances(self) -> isl.Set:
        return points(self.conditions, self.names, self.statement.name)

    @cached_property
    def equalities(self) -> list[list[int]]:
        """The factors of each sum of its indices that the bands so far have fixed."""
        rows = (
            [equality.get_coefficient_val(VARIABLE, n).to_python() for n in range(len(self.names))]
            for equality in self.instances.affine_hull().remove_divs().get_constraints()
        )
        return list(filter(any, rows))

    @property
    def rank(self) -> int:
        """How many loops it still needs."""
        return len(self.names) - len(self.equalities)

    def where(self, conditions: isl.Set) -> "Part":
        return Part(self.statement, self.names, (self.conditions & conditions).coalesce())

    @property
    def leaf(self) -> Leaf:
        return Leaf(self.instances)


# A candidate for a band: each statement's place along it, as a function of its indices.
Member = dict[Part, Poly]
Edges = dict[tuple[Part, Part], isl.Map]


def variable_of(affine: Affine, depth: int) -> Value:
    """The symbol that stands for a band's variable in polynomials."""
    name = band_variable(depth)
    if name not in affine.values:
        affine.call(symbol(I64, name), name)
    return affine.values[name]


class DependenceGraph:
    """Answers questions about the dependences that the bands so far have left."""

    def __init__(self, model: Model, dependences: Dependences) -> None:
        self.model, self.affine, self.dependences = model, model.affine, dependences
        self._edges: dict[tuple[Part, Part], isl.Map | None] = {}

    def whole(self) -> list[Part]:
        return [Part(s, tuple(self.model.names(s)), s.domain) for s in self.model.statements]

    def function(self, poly: Poly) -> isl.PwAff:
        function = self.affine.function(poly)
        assert function is not None, poly
        return function

    def edges(self, parts: Sequence[Part]) -> Edges:
        for pair in ((a, b) for a in parts for b in parts if (a, b) not in self._edges):
            found = self.dependences.get((pair[0].statement.name, pair[1].statement.name))
            if found is not None:
                found = found.intersect_domain(pair[0].instances).intersect_range(pair[1].instances)
            self._edges[pair] = None if found is None or found.is_empty() else found.coalesce()
        found_edges = (((a, b), self._edges[a, b]) for a in parts for b in parts)
        return {pair: instances for pair, instances in found_edges if instances is not None}

    def components(
        self, parts: Sequence[Part], ties: Iterable[tuple[Part, Part]] = ()
    ) -> list[list[Part]]:
        """Strongly connected, in an order that respects all edges. `ties` count as cycles."""
        graph: nx.DiGraph[int] = nx.DiGraph()
        graph.add_nodes_from(range(len(parts)))
        pairs = [*self.edges(parts), *(pair for a, b in ties for pair in ((a, b), (b, a)))]
        graph.add_edges_from((parts.index(a), parts.index(b)) for a, b in pairs)
        merged = nx.condensation(graph)
        members = {node: sorted(merged.nodes[node]["members"]) for node in merged}
        order = nx.lexicographical_topological_sort(merged, key=lambda node: members[node][0])
        return [[parts[number] for number in members[node]] for node in order]

    def placement(self, part: Part, poly: Poly) -> isl.Map:
        along = relation(variable("v").eq_set(self.function(poly)), part.names, ["v"])
        return along.set_tuple_name(_IN, part.statement.name)

    def steps(self, member: Member, parts: Sequence[Part]) -> list[isl.Map]:
        """For each edge, the places of its ends along the member."""
        return [
            edge.apply_domain(self.placement(a, member[a])).apply_range(
                self.placement(b, member[b])
            )
            for (a, b), edge in self.edges(parts).items()
        ]

    def is_parallel(self, member: Member, parts: Sequence[Part]) -> bool:
        level = isl.Map("{ [v] -> [v] }")
        return all(step.is_subset(level) for step in self.steps(member, parts))

    def is_forward(self, member: Member, parts: Sequence[Part]) -> bool:
        onwards = isl.Map("{ [a] -> [b] : b >= a }")
        return all(step.is_subset(onwards) for step in self.steps(member, parts))

    def varies(self, part: Part, poly: Poly) -> bool:
        return not part.instances.apply(self.placement(part, poly)).is_singleton()

    def poly(self, function: isl.PwAff, part: Part) -> Poly | None:
        """A function of a part's instances, if it is one sum with whole factors."""
        pieces = function.coalesce().get_pieces()
        if len(pieces) != 1:
            return None
        aff = pieces[0][1]
        if aff.dim(isl.dim_type.div) or not aff.get_denominator_val().is_one():
            return None
        total = Poly.of(aff.get_constant_val().to_python())
        for position, index in enumerate(part.statement.indices):
            total += Poly.of(index) * aff.get_coefficient_val(_IN, position).to_python()
        for position in range(aff.dim(PARAMETER)):
            if factor := aff.get_coefficient_val(PARAMETER, position).to_python():
                total += self.affine.term(aff.get_dim_name(PARAMETER, position) or "") * factor
        return total
