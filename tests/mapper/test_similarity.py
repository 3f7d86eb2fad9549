import random
import signal
from dataclasses import replace

import pytest

from cgra.arch.context import Stream
from cgra.arch.encoding import decode_configuration, encode_configuration
from cgra.arch.liveness import without_filling
from cgra.arch.storage import storage
from cgra.mapper.check import check_configuration
from cgra.mapper.configure import configure
from cgra.mapper.graph import Constant, Graph, Node, Parameter
from cgra.mapper.kernels import resemble
from cgra.mapper.mapping import with_helpers
from cgra.mapper.rearrange import read_out, wired
from cgra.mapper.search import map_graph
from cgra.mapper.similarity import anneal
from cgra.mapper.tables import build_problem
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


def test_the_bits_counted_move_by_move_are_those_of_the_result():
    graph, fabric = chacha(2), fabric_of("16pe")
    mapping = map_graph(graph, fabric)
    problem = build_problem(with_helpers(graph, mapping.helpers), fabric)
    s, w = wired(problem, mapping, 3, seed=1)
    s.knobs["temperature"] = 8
    start = resemble.want_all(s, w)
    change = resemble.resemble(s, w, 5000)
    recounted = resemble.want_all(*wired(problem, read_out(problem, mapping, s, w), 3, seed=1))
    assert change < 0
    assert start + change == pytest.approx(recounted)


@pytest.mark.parametrize("machine", MACHINES)
def test_annealing_on_unusual_machines(machine):
    graph, fabric = tangle(5, 16), fabric_of(machine)
    routed = map_graph(graph, fabric, effort=0.3)
    annealed = anneal(graph, routed, fabric)
    before, after = (storage(configure(graph, m, fabric), fabric) for m in (routed, annealed))
    assert after.stored_bits < before.stored_bits


def test_annealing_a_graph_without_edges():
    fabric = fabric_of("16pe")
    streams = (Stream(size=4, offset=4 * n) for n in range(16))
    graph = Graph("", [Node("store", (Constant(1), Parameter(0)), stream=each) for each in streams])
    routed = map_graph(graph, fabric)
    assert routed.ii == 2
    assert anneal(graph, routed, fabric, effort=9).times == routed.times


def test_annealing_repeats_and_leaves_the_process_as_it_was():
    graph, fabric = tangle(1), fabric_of("16pe")
    routed = map_graph(graph, fabric)
    state, handler = random.getstate(), signal.getsignal(signal.SIGINT)
    first = anneal(graph, routed, fabric, seed=3)
    assert (random.getstate(), signal.getsignal(signal.SIGINT)) == (state, handler)
    random.random()
    assert anneal(graph, routed, fabric, seed=3) == first
