from dataclasses import replace
from functools import cache

import pytest

from cgra.arch.context import word_layout
from cgra.arch.liveness import without_filling
from cgra.mapper.check import check, check_configuration
from cgra.mapper.configure import configure
from cgra.mapper.errors import IllegalMapping
from cgra.mapper.graph import Constant, Order, Use
from cgra.mapper.mapping import Helper
from cgra.mapper.search import map_graph
from tests.mapper.sample_graphs import blur, fabric_of, histogram

FABRIC = fabric_of("16pe")
GRAPH = blur(1)


@cache
def mapped():
    return map_graph(GRAPH, FABRIC)


def changed(items, index, value):
    return (*items[:index], value, *items[index + 1 :])


def with_step(kind, change):
    """The mapping with its first step of a kind changed."""
    routes = mapped().routes
    net, at = next(
        (net, at)
        for net, route in enumerate(routes)
        for at, s in enumerate(route)
        if s.kind == kind
    )
    route = changed(routes[net], at, change(routes[net][at]))
    return replace(mapped(), routes=changed(routes, net, route))


def rejects(mapping, message, graph=GRAPH, fabric=FABRIC):
    with pytest.raises(IllegalMapping, match=message):
        check(graph, mapping, fabric)


def test_a_corrupted_route_is_rejected():
    rejects(with_step("link", lambda step: step._replace(cycle=step.cycle + 1)), "cannot follow")
    rejects(with_step("link", lambda step: step._replace(port=9)), "port that does not exist")
    rejects(with_step("read", lambda step: step._replace(register=step.register ^ 1)), "but gets")


def test_a_corrupted_slot_is_rejected():
    mapping = mapped()
    for late in (1, mapping.ii):
        times = changed(mapping.times, 9, mapping.times[9] + late)
        rejects(replace(mapping, times=times), "both issue|both deliver|cannot follow|but gets")
    twin = replace(
        mapping,
        times=changed(mapping.times, 5, mapping.times[6]),
        tiles=changed(mapping.tiles, 5, mapping.tiles[6]),
    )
    rejects(twin, r"fmul32 #5 and fmul32 #6 both issue on PE\(\d,\d\) in slot")
    rejects(replace(mapping, tiles=changed(mapping.tiles, 5, 1)), "does not offer fmul32")


def test_an_operand_of_the_wrong_iteration_is_rejected():
    node = GRAPH.nodes[5]
    nodes = changed(GRAPH.nodes, 5, replace(node, operands=(Use(0, 3), node.operands[1])))
    message = "operand a needs load #0 of iteration -3 but gets load #0 of iteration -4"
    rejects(mapped(), message, replace(GRAPH, nodes=list(nodes)))


def test_every_needed_field_of_the_words_is_checked():
    graph = histogram(1)
    mapping = map_graph(graph, FABRIC)
    configuration = configure(graph, mapping, FABRIC)
    assert without_filling(configuration, FABRIC) == configuration
    tried = 0
    for number, tile in enumerate(configuration.tiles):
        fields = word_layout(FABRIC, FABRIC.tiles[tile.tile].is_pe).fields
        for slot, word in enumerate(tile.words):
            for column in (column for column in range(len(fields)) if word[column]):
                words = changed(tile.words, slot, changed(word, column, word[column] ^ 1))
                tiles = changed(configuration.tiles, number, replace(tile, words=words))
                with pytest.raises(IllegalMapping):
                    check_configuration(graph, mapping, replace(configuration, tiles=tiles), FABRIC)
                tried += 1
    assert tried > 20


def test_orders_helpers_and_machine_limits_are_checked():
    last = len(GRAPH.nodes) - 1
    rejects(mapped(), "issues too soon after store", replace(GRAPH, orders=[Order(last, 0)]))
    rejects(replace(mapped(), helpers=(Helper(Constant(3), ((5, 0),)),)), "does not give what")
    rejects(replace(mapped(), helpers=(Helper(Use(0), ()),)), "cannot be recomputed")
    rejects(replace(mapped(), commuted=(0,)), "does not commute")
    for override, message in (
        ("pe.contexts=2", "does not fit the 2 contexts"),
        ("pe.stages=2", "outside the 2 stages"),
        ("pe.rotating_registers=false", "rotates registers"),
        ("pe.forwards_while_computing=false", "forwards while it computes"),
    ):
        rejects(mapped(), message, fabric=fabric_of(f"16pe {override}"))
