"""A graph as DOT. Graphviz draws it, and `cgra.mapper.dialects` reads it back without loss."""

from dataclasses import asdict, astuple

from cgra.arch.context import Stream
from cgra.arch.ops import OPS
from cgra.mapper.graph import Constant, Graph, Node, Operand, Parameter, Use

_FILL = {"control": "#e8e8e8", "integer": "#ffffff", "multiply": "#fff2cc", "divide": "#f8cecc"}
_FLOAT_FILL, _MEMORY_FILL = "#d5e8d4", "#dae8fc"


def to_dot(graph: Graph) -> str:
    lines = [
        f"digraph {_quote(graph.name)} {{",
        '  node [shape=box, style="rounded,filled", fontname=Helvetica];',
        "  edge [fontname=Helvetica];",
    ]
    for number, node in enumerate(graph.nodes):
        lines.append(f"  n{number} {_attributes(_node_attributes(node))};")
    for number, node in enumerate(graph.nodes):
        for position, use in enumerate(node.inputs):
            if isinstance(use, Use):
                edge: dict[str, object] = {"operand": position, **_carried(use.distance)}
                lines.append(f"  n{use.node} -> n{number} {_attributes(edge)};")
    for order in graph.orders:
        edge = {"order": order.latency, "style": "dashed", **_carried(order.distance)}
        lines.append(f"  n{order.before} -> n{order.after} {_attributes(edge)};")
    return "\n".join([*lines, "}\n"])


def _node_attributes(node: Node) -> dict[str, object]:
    op = OPS[node.op]
    inputs = [_input(value) for value in node.inputs]
    shown = ", ".join(inputs) if set(inputs) - {"_"} else ""
    label = [f"{node.op} {shown}".strip(), node.name, node.location]
    stream = node.stream and " ".join(
        f"{key}={','.join(map(str, value)) if isinstance(value, tuple) else int(value)}"
        for key, value in asdict(node.stream).items()
        if value != getattr(Stream(0), key)
    )
    attributes = {
        "op": node.op,
        "inputs": " ".join(inputs),
        "init": node.init and f"{node.init.operand} {node.init.depth}",
        "immediate": node.immediate,
        "stream": stream,
        "bank": node.bank and " ".join(map(str, astuple(node.bank))).lower(),
        "name": node.name,
        "location": node.location,
        "label": "\n".join(line for line in label if line),
        "fillcolor": _MEMORY_FILL if op.is_memory else _FILL.get(op.op_class, _FLOAT_FILL),
    }
    return {key: value for key, value in attributes.items() if value or key == "inputs"}


def _input(value: Operand) -> str:
    if isinstance(value, Constant):
        return str(value.value)
    return f"p{value.index}" if isinstance(value, Parameter) else "_"


def _carried(distance: int) -> dict[str, object]:
    if not distance:
        return {}
    return {"distance": distance, "label": f"+{distance}", "color": "red", "constraint": "false"}


def _attributes(attributes: dict[str, object]) -> str:
    return "[" + ", ".join(f"{key}={_quote(value)}" for key, value in attributes.items()) + "]"


def _quote(value: object) -> str:
    if isinstance(value, int):
        return str(value)
    escaped = str(value).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'
