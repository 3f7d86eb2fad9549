"""The DOT grammar. Each expected value is what Graphviz 2.43 reads."""

import pytest

from cgra.mapper.dot_syntax import parse_dot


def outline(text):
    """The vertices, then the edges, each with the value of its attribute `k`."""
    (drawing,) = parse_dot(text, "graph.dot")
    vertices = [name + v.attributes.get("k", "") for name, v in drawing.vertices.items()]
    edges = [f"{e.source}>{e.target}{e.attributes.get('k', '')}" for e in drawing.edges]
    return " ".join(vertices + edges)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("a # b\n  # c\n d", "a d"),
        ('a [k="#"]', "a#"),
        ("a [k=1, k=2] b [k=3; k=4] [k=5]", "a2 b5"),
        ("a, b [k=1]; a, b:p:n -> c, d", "a1 b1 c d a>c a>d b>c b>d"),
        ("a, a -> b", "a b a>b a>b"),
        ("{a b} [k=1]", "a b"),
        ("a; b; {b a b} -> c", "a b c a>c b>c"),
        ("a -> {b -> c}", "a b c b>c a>b a>c"),
        ("a; node [k=1]; a; b", "a b1"),
        ("subgraph s {node [k=1] a} subgraph s {b} c; subgraph s {} -> d", "a1 b1 c d a>d b>d"),
        ("subgraph s {a} node [k=1] subgraph s {b}", "a b1"),
        ("subgraph s {a} subgraph t {subgraph s {b} -> c}", "a b c b>c"),
        ("subgraph s {a} -> subgraph s {b}", "a b a>a a>b b>a b>b"),
        ("a -> b; a -> b", "a b a>b a>b"),
        ("a -> b [key=x, k=1]; a -> b [key=x, k=2]; a -> b [key=y]", "a b a>b2 a>b"),
        ("edge [key=x] a -> b; a -> b", "a b a>b a>b"),
    ],
)
def test_statements(statements, expected):
    assert outline(f"digraph {{ {statements} }}") == expected


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("a -> b [k=1]; a -> b [k=2]; a -> a -> a; b -> a", "a b a>b2 a>a b>a"),
        ("edge [k=1] a -> b; edge [k=2] a -> b", "a b a>b1"),
        ("a -> b, c [k=1]; a -> b [k=2]", "a b c a>b2 a>c1"),
        ("a -> b [key=x, k=1]; a -> b [key=y, k=2]", "a b a>b1"),
        ("a -> b [key=x, k=1]; a -> b [k=2]", "a b a>b2"),
    ],
)
def test_a_strict_graph_has_one_edge_between_two_vertices(statements, expected):
    assert outline(f"strict digraph {{ {statements} }}") == expected
