"""Cutting a loop body that is too large for one configuration into loops that run in turn.

Each piece runs over a whole tile before the next starts, so recurrences and backward dependences
stay inside a piece. Values cross a cut through arrays in the scratchpad.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise

import networkx as nx

from cgra.analysis.dependence import Dependence
from cgra.nest.build import Substitution, op
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Carried, Load, Loop, Store, operands, rewrite, varying
from cgra.nest.value import I64, TRUE, Value, symbol, walk

# A cut may lie this far, as a share of a piece, from where the pieces would be equal.
_LEEWAY = 0.2

Item = Value | Store


@dataclass(frozen=True)
class Piece:
    """Its carried values start from the original's `value` and end as the original's `result`."""

    loop: Loop
    originals: dict[Access, Access]  # of its accesses to the program's memory
    renamed: Substitution
    crossings: dict[Access, int]  # of the others: the number of the array


@dataclass(frozen=True)
class Pieces:
    pieces: list[Piece]
    arrays: list[Value]  # a pointer for each value that crosses a cut
    sizes: list[int]  # of those values, in bytes


def cut_body(loop: Loop, pairs: list[Dependence], count: int) -> Pieces:
    """Into at most `count` pieces. The loop has neither inner loops nor an exit."""
    ordered = {ref.access for pair in pairs for ref in (pair.first, pair.second)}
    graph = _item_graph(loop, pairs, ordered)
    groups = _cheapest_groups(graph, count)
    home = {item: number for number, group in enumerate(groups) for item in group}
    crossing = [
        item
        for item in graph
        if isinstance(item, Value)
        and any(home[user] > home[item] for user in _readers(graph, item))
    ]
    arrays = [symbol(I64, "crossing") for _ in crossing]
    handed = dict(zip(crossing, arrays, strict=True))
    pieces = [_piece(loop, n, home, handed, graph) for n in range(len(groups))]
    return Pieces(pieces, arrays, [value.type.bytes for value in crossing])


def _readers(graph: "nx.DiGraph[Item]", item: Item) -> list[Item]:
    return [user for user, edge in graph[item].items() if "reads" in edge]


def _item_graph(loop: Loop, pairs: list[Dependence], ordered: set[Access]) -> "nx.DiGraph[Item]":
    """Without what any piece has for nothing: affine values, and loads from such addresses."""
    accesses = [statement for statement in loop.body if isinstance(statement, Access)]
    inside = varying(loop)

    @cache
    def is_affine(value: Value) -> bool:
        whole = value.args[0] if value.op == "trunc" else value
        moving = Poly.of(whole).split(inside)[0].atoms if whole.type == I64 else [whole]
        return value.symbols.isdisjoint(inside) or moving == [loop.counter]

    free = {
        other.value
        for other in accesses
        if isinstance(other, Load) and other not in ordered and all(map(is_affine, operands(other)))
    }
    graph: nx.DiGraph[Item] = nx.DiGraph()

    def is_known(value: Value) -> bool:
        return value in free or is_affine(value)

    def add(item: Item, reads: list[Value]) -> None:
        for value in walk(reads, lambda part: is_known(part) or part in graph):
            graph.add_node(value)
            graph.add_edges_from(((a, value) for a in value.args if not is_known(a)), reads=True)
        graph.add_node(item)
        graph.add_edges_from(((a, item) for a in reads if not is_known(a)), reads=True)

    def item_of(access: Access) -> Item:
        return access if isinstance(access, Store) else access.value

    for access in accesses:
        if item_of(access) not in free:
            add(item_of(access), operands(access))
    for carried in loop.carried:
        add(carried.value, [carried.next])
    for pair in pairs:
        first, second = item_of(pair.first.access), item_of(pair.second.access)
        distance = pair.distances[0]
        graph.add_edges_from([(first, second)] * (distance is None or distance >= 0))
        graph.add_edges_from([(second, first)] * (distance is None or distance < 0))
    return graph


def _cheapest_groups(graph: "nx.DiGraph[Item]", count: int) -> list[list[Item]]:
    """Cuts the items in program order, and by depth, and keeps the way that hands over less."""
    position = {item: number for number, item in enumerate(graph)}
    dag = nx.condensation(graph)
    members = {n: sorted(dag.nodes[n]["members"], key=position.__getitem__) for n in dag}

    def age(component: int) -> int:
        return position[members[component][0]]

    orders = [
        list(nx.lexicographical_topological_sort(dag, key=age)),
        [n for layer in nx.topological_generations(dag) for n in sorted(layer, key=age)],
    ]
    options = [_cut([members[n] for n in order], graph, count) for order in orders]
    return min(options, key=lambda option: option[0])[1]


def _cut(
    components: list[list[Item]], graph: "nx.DiGraph[Item]", count: int
) -> tuple[int, list[list[Item]]]:
    index = {item: number for number, items in enumerate(components) for item in items}
    changes = [0] * (len(components) + 1)
    for item, start in index.items():
        changes[start] += 1
        changes[max([start, *(index[user] for user in _readers(graph, item))])] -= 1
    live, sizes = list(accumulate(changes)), list(accumulate(map(len, components)))
    share = len(index) / count

    def best_end(target: float) -> int:
        candidates = range(len(components) - 1)
        return min(
            candidates, key=lambda n: (max(abs(sizes[n] - target), _LEEWAY * share), live[n])
        )

    ends = {best_end(share * n) for n in range(1, count) if len(components) > 1}
    bounds = [0, *sorted(end + 1 for end in ends), len(components)]
    groups = [[i for c in components[a:b] for i in c] for a, b in pairwise(bounds)]
    return sum(live[end] for end in ends), groups


def _piece(
    loop: Loop,
    number: int,
    home: dict[Item, int],
    handed: dict[Value, Value],
    graph: "nx.DiGraph[Item]",
) -> Piece:
    renamed = Substitution()
    body: list[Access] = []
    crossings: dict[Access, int] = {}
    originals: dict[Access, Access] = {}

    def address(value: Value) -> Value:
        return op("add", handed[value], op("mul", loop.counter, value.type.bytes))

    for slot, value in enumerate(handed):
        if home[value] < number and any(home[user] == number for user in _readers(graph, value)):
            renamed[value] = symbol(value.type, value.name or "crossing")
            body.append(Load(renamed(value), address(value), location=loop.location))
            crossings[body[-1]] = slot
    own = [variable for variable in loop.carried if home[variable.value] == number]
    for variable in own:
        renamed[variable.value] = symbol(variable.value.type, variable.value.name)

    for access in (other for other in loop.body if isinstance(other, Access)):
        if home.get(access if isinstance(access, Store) else access.value, number) != number:
            continue
        copy = rewrite(access, renamed)
        assert isinstance(copy, Access)
        body.append(copy)
        originals[copy] = access
    for slot, value in enumerate(handed):
        if home[value] == number:
            body.append(Store(renamed(value), address(value), location=loop.location))
            crossings[body[-1]] = slot
    carried = [
        Carried(renamed(c.value), c.value, renamed(c.next), c.result, c.reassociable) for c in own
    ]
    piece = replace(loop, body=tuple(body), carried=tuple(carried), guard=TRUE)
    return Piece(piece, originals, renamed, crossings)
