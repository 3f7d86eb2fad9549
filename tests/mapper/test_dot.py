import random

import pytest

from cgra.arch.errors import InputError
from cgra.mapper.dialects import read_dot
from cgra.mapper.dot import to_dot
from cgra.mapper.graph import Constant, Graph, Init, Node, Parameter, Use
from tests.mapper.sample_graphs import crc, fabric_of, histogram, tangle

MESH = fabric_of("mesh4")

LABELLED = """digraph filter {
    node [style=filled, color="1,2,3"];
    1 [label = MemR]; 2 [label = LOD]; 3 [label = MUL]; 4 [label = exp];
    1 -> 2 -> 3 [name=7];
    1 -> 3; 3 -> 4
}"""
OPCODES = """digraph G {
    zero [opcode=const, constVal="0"]; wide [opcode=const, constVal="70000"]; n [opcode=input];
    i [opcode=phi]; next [opcode=add]; less [opcode=sub];
    next -> i [operand=RHS]; zero -> i [operand=LHS];
    i -> next [operand=any2input]; wide -> next [operand=any2input];
    next -> less [operand=RHS]; n -> less [operand=LHS];
}"""
COLOURED = """digraph "DFG for'kernel' function" {
    a[shape=record, label="(0) phi_0"]; b[shape=record, label="(1) add_0"];
    c[shape=record, label="(2) br_0"];
edge [color=blue]
    c -> a
edge [color=red]
    a -> b
    b -> c
edge [color=green]
    b -> a
}"""


@pytest.fixture
def read(tmp_path):
    def read(text, fabric=MESH, declared=None):
        path = tmp_path / "my graph.dot"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dot(path, fabric, declared)

    return read


def test_our_own_graphs_read_back_equal(read):
    odd = Graph('a "b" \\n é', [Node("counter", name="i\\", location='x"y.c:3', immediate=2)])
    graphs = [crc(2), histogram(2), tangle(0), tangle(7), odd]
    assert read("".join(map(to_dot, graphs))) == graphs


def test_labelled_dialect(read):
    (graph,) = read(LABELLED)
    assert [node.op for node in graph.nodes] == ["gather", "gather", "mul", "mov"]
    assert graph.nodes[2].operands == (Use(1), Use(0))
    assert read(LABELLED, fabric_of("64pe"))[0].nodes[0].op == "load"


def test_constants_and_inputs_take_no_pe(read):
    phi, add, sub = read(OPCODES)[0].nodes
    assert phi.inputs == (Constant(0), Use(1, 1))
    assert (add.operands, sub.operands) == ((Use(0), Parameter(0)), (Parameter(1), Use(1)))


def test_colours_give_distances(read):
    phi, add, _ = read(COLOURED)[0].nodes
    assert (phi.operands, phi.init) == ((Use(2, 1),), Init(0, 1, Use(1, 1)))
    assert add.operands == (Use(0), Constant(1))


def test_files_as_people_save_them(read):
    saved = "\ufeff/* saved */\n" + LABELLED.replace("digraph", "strict DiGraph")
    assert read(saved.replace("/* saved */\n", "/* saved */").replace("\n", "\r\n")) == read(
        LABELLED
    )
    (graph,) = read('digraph { rankdir=LR; node [op=add]; subgraph s {a b} -> "c" + "d":n // x\n}')
    assert (graph.nodes[2].name, graph.nodes[2].operands) == ("cd", (Use(0), Use(1)))
    (graph,) = read("digraph { cafe\u0301 [op=add] }")  # an accent as macOS stores it
    assert graph.nodes[0].name == "cafe\u0301"


def test_an_unknown_operation_can_be_declared(read):
    text = "digraph {\n\n a [label=MAC] }"
    with pytest.raises(
        InputError, match=r"graph.dot:3: a: unknown operation 'mac'.*--declare mac="
    ):
        read(text)
    assert read(text, declared={"Mac": "MUL"})[0].nodes[0].op == "mul"
    with pytest.raises(InputError, match="did you mean 'mul'"):
        read(text, declared={"mac": "mull"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: expected 'digraph', found the end of the file"),
        ("digraph {}", "needs from 1 to"),
        ("digraph { a -- b }", "write ->"),
        ('digraph {\na [label="add }', ":2: a string or comment never ends"),
        ("digraph { a [op=add op=sub] }", "'op' is given twice"),
        ("digraph " + "{" * 99, "deeper than the limit"),
        ("digraph { node [op=add]; {a b c d} -> e }", "4 operands"),
        ("digraph { node [op=add]; a -> a [distance=x] }", "a -> a: distance must be"),
        ('digraph { a [op=add inputs="_ 1"] }', "an edge for each"),
        ('digraph { a [op=mov inputs="q"] }', "not in the documented form"),
        (b"digraph caf\xe9 {}", "not UTF-8"),
    ],
)
def test_bad_files_get_a_place_and_a_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_damaged_files_are_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for text in [LABELLED, OPCODES, COLOURED, to_dot(crc(1))] * 100:
        at = rng.randrange(len(text))
        try:
            read(text[:at] + rng.choice('{}[]"<>-=;_ 9p\0') + text[at + rng.randrange(3) :])
        except InputError:
            refused += 1
    assert 100 < refused < 400
