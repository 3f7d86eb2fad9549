import json
import random

import pytest

from cgra.arch.errors import InputError
from cgra.commands import compile as compile_command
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
    def read(text, fabric=MESH, declared=None, **options):
        path = tmp_path / "my graph.dot"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dot(path, fabric, declared, **options)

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
    (graph,) = read("digraph { 1 -> mac7 -> sub }", declared={"unknown": "add", "mac": "mul"})
    assert [node.op for node in graph.nodes] == ["add", "mul", "sub"]


def test_comments_may_be_in_any_encoding(read):
    remarks = '{ // Jos\xe9\n /* \x93\xb5s\x94 */ label="\xe9t\xe9" # gr\xf6\xdfer\xc3\n'
    assert read(LABELLED.replace("{", remarks).encode("latin-1")) == read(
        LABELLED.replace("{", "{\n\n")
    )


@pytest.mark.parametrize(
    ("node", "op"),
    [
        ('a [label="+"]', "add"),
        ('a [label="×"]', "mul"),
        ('a [label="<<"]', "shl"),
        ('a [label="|"]', "or"),
        ('a [label="%"]', "srem"),
        ('a [label=">="]', "sle"),
        ('a [label="(3) Φ"]', "mov"),
        ('a [label="&Phi;"]', "mov"),
        ("a [label=<<b>&amp;</b><br/>3>]", "and"),
        (r'a [shape=record, label="{<f0> \>\> | 4}"]', "ashr"),
        (r'a [label="MUL\nstep 2"]', "mul"),
        ('a [label="  %5 = fmul float %3, %4"]', "fmul32"),
        ('a [label="store i32 %1, ptr %2"]', "scatter"),
        ('Node4mul [label="x"]', "mul"),
        (r'SUB_12 [label="\N"]', "sub"),
        ("xor7", "xor"),
        ("mul32", "mul32"),
        ("a [type=op, opcode=MULT]", "mul"),
        ("a [type=load, label=samples]", "gather"),
        ("a [type=float, label=sub]", "sub"),
        ("a [type=Output, label=add]", "mov"),
    ],
)
def test_operations_as_people_write_them(read, node, op):
    assert [node.op for node in read(f"digraph {{ {node} }}")[0].nodes] == [op]


def test_ports_marked_by_type_and_operands_by_number(read):
    text = """digraph { x [type=input]; k [type=const, value=5]; y [type=output];
        less [type=op, opcode=SUB]; keep [opcode=store];
        k -> less [operand=1]; x -> less [operand=0]; less -> y;
        y -> keep [operand=0]; less -> keep [operand=1] }"""
    out, less, keep = read(text)[0].nodes
    assert (out.operands, less.operands) == ((Use(1),), (Parameter(0), Constant(5)))
    assert keep.operands == (Constant(1), Use(1), Use(0))


@pytest.mark.parametrize(
    ("edges", "carried", "noted"),
    [
        ("a -> b -> c", [], None),
        ("a -> b -> b", ["bb1"], "b -> b closes a cycle"),
        ("a; b; c; c -> a; b -> c; a -> b; a -> c", ["ca1"], "c -> a closes a cycle"),
        ("a -> c; b -> a; c -> b", ["ba1"], "b -> a closes a cycle"),
        ("a -> b -> a; b -> c -> b", ["ba1", "cb1"], "b -> a, c -> b close cycles"),
        ("a -> b [distance=2]; b -> a", ["ab2"], None),
        ("a -> a [distance=0]", [], None),
        ("a -> b -> a; b [op=phi]", ["ab1"], None),
        ("a [op=phi]; a -> b -> a; b -> b", ["ba1", "bb1"], "b -> b closes a cycle"),
    ],
)
def test_a_cycle_without_a_phi_is_carried_by_one_iteration(read, edges, carried, noted):
    notes = []
    nodes = read(f"digraph {{ node [op=add]\n{edges} }}", note=notes.append)[0].nodes
    uses = [(use, node) for node in nodes for use in node.inputs if isinstance(use, Use)]
    found = [f"{nodes[u.node].name}{user.name}{u.distance}" for u, user in uses if u.distance]
    assert found == carried
    assert [f"graph.dot:2: note: {noted} without a phi" in note for note in notes] == (
        [True] if noted else []
    )


@pytest.mark.parametrize(
    ("text", "ops", "ii", "has_note"),
    [
        ("digraph {\n  # a remark\n  a [opcode=load]; b [opcode=add]; a -> b }", 2, 1, False),
        ("digraph { a [op=load]; b [op=load]; c [op=add]; a, b -> c; }", 3, 1, False),
        ("strict digraph { a [op=load]; b [op=add]; a->b; a->b; a->b; a->b; }", 2, 1, False),
        (
            "digraph { x [opcode=load]; sum [opcode=add]; y [opcode=output];"
            "x -> sum [operand=0]; sum -> sum [operand=1]; sum -> y [operand=0] }",
            3,
            1,
            True,
        ),
        (
            'digraph { i [label="Φ"]; n [label="+"]; x [label="ld"]; i -> n -> i -> x }',
            3,
            2,
            False,
        ),
    ],
    ids=["indented hash", "node list", "strict", "self edge", "symbol labels"],
)
def test_graphs_that_graphviz_reads_are_mapped(tmp_path, capsys, text, ops, ii, has_note):
    graph, report = tmp_path / "graph.dot", tmp_path / "report.json"
    graph.write_text(text, "utf-8")
    assert compile_command.main([str(graph), "--arch", "mesh4", "--report", str(report)]) == 0
    (loop,) = json.loads(report.read_text())["loops"]
    assert (loop["ops"], loop["ii"]) == (ops, ii)
    assert ("carried by one iteration" in capsys.readouterr().err) == has_note


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: expected 'digraph', found the end of the file"),
        ("digraph {}", "needs from 1 to"),
        ("digraph { a -- b }", "write ->"),
        ('digraph {\na [label="add }', ":2: a string or comment never ends"),
        ("graph { a -- b }", "write digraph and ->"),
        ("digraph { 1 -> 2 }", "1: unknown operation '1'; give the node one.*--declare unknown="),
        ('digraph { a [label="<>"] }', "--declare '<>=add'"),
        ("digraph { a [type=input] }", "only constants and inputs"),
        ("digraph { b [type=input]; add -> b }", "add -> b: a constant or input takes no operand"),
        ("digraph " + "{" * 99, "deeper than the limit"),
        ("digraph { node [op=add]; {a b c d} -> e }", "4 operands"),
        ("digraph { node [op=add]; a -> a [distance=x] }", "a -> a: distance must be"),
        ('digraph { a [op=add inputs="_ 1"] }', "an edge for each"),
        ('digraph { a [op=mov inputs="q"] }', "not in the documented form"),
        (b"digraph {\ncaf\xe9 [op=add] }", ":2: not UTF-8"),
        (b'digraph { a [label="\xd7"] }', ":1: a: not UTF-8"),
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
