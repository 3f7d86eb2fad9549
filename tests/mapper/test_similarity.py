import random
import signal
from dataclasses import replace

import pytest

from cgra.arch.encoding import decode_configuration, encode_configuration, storage
from cgra.arch.liveness import without_filling
from cgra.mapper.check import check_configuration
from cgra.mapper.configure import configure
from cgra.mapper.search import map_graph
from cgra.mapper.similarity import anneal
from tests.mapper.sample_graphs import chacha, fabric_of, tangle
from tests.mapper.test_search import MACHINES


def test_annealing_shrinks_the_contexts_and_keeps_the_timing():
    graph, fabric = chacha(2), fabric_of("16pe")
    routed = map_graph(graph, fabric)
    annealed = anneal(graph, routed, fabric, effort=0.5)
    before, after = (storage(configure(graph, m, fabric), fabric) for m in (routed, annealed))
    assert after.stored_bits < 0.75 * before.stored_bits
    assert 1 - after.similarity < 0.6 * (1 - before.similarity)
    assert (annealed.ii, annealed.optimal) == (routed.ii, routed.optimal)
    assert annealed.stages <= routed.stages
    stores = (number for number, node in enumerate(graph.nodes) if node.op == "store")
    assert len({annealed.times[number] - routed.times[number] for number in stores}) == 1

    configuration = configure(graph, annealed, fabric)
    decoded = decode_configuration(encode_configuration(configuration, fabric), fabric)
    check_configuration(graph, annealed, decoded, fabric)
    bare = configure(graph, replace(annealed, filled=False), fabric)
    assert without_filling(configuration, fabric) == bare != configuration


@pytest.mark.parametrize("machine", MACHINES)
def test_annealing_on_unusual_machines(machine):
    graph, fabric = tangle(5, 16), fabric_of(machine)
    routed = map_graph(graph, fabric, effort=0.3)
    annealed = anneal(graph, routed, fabric)
    before, after = (storage(configure(graph, m, fabric), fabric) for m in (routed, annealed))
    assert after.stored_bits < before.stored_bits


def test_annealing_repeats_and_leaves_the_process_as_it_was():
    graph, fabric = tangle(1), fabric_of("16pe")
    routed = map_graph(graph, fabric)
    state, handler = random.getstate(), signal.getsignal(signal.SIGINT)
    first = anneal(graph, routed, fabric, seed=3)
    assert (random.getstate(), signal.getsignal(signal.SIGINT)) == (state, handler)
    random.random()
    assert anneal(graph, routed, fabric, seed=3) == first
