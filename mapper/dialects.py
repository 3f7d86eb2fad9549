"""DOT files as graphs: our own, and those of the ExPRESS suite, CGRA-ME and CGRA-Mapper.

Other tools' graphs say what depends on what, but not all that a program needs. Each of their
operations becomes one of ours of the same class, and operands that they leave out are constants.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

import networkx as nx

from cgra.arch.context import PARAMETERS, Stream
from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric
from cgra.arch.files import read_text
from cgra.arch.ops import OPS
from cgra.arch.rules import likely_fix
from cgra.mapper.accesses import access_problem
from cgra.mapper.dot_syntax import MAX_VERTICES, Drawing, Edge, Vertex, parse_dot
from cgra.mapper.graph import BankUse, Constant, Graph, Init, Node, Operand, Order, Parameter, Use
from cgra.mapper.helpers import MAX_DISTANCE

MAX_FILE_BYTES = 16 << 20

_SPELLINGS = {
    "mov": "imp exp output phi bitcast trunc ret",
    "select": "br sel mux",
    "add": "getelementptr gep",
    "sub": "neg",
    "xor": "not",
    "shl": "lsl",
    "lshr": "lsr shrl",
    "ashr": "asr shr shra",
    "slt": "cmp icmp les blt bgt",
    "sle": "bge ble",
    "eq": "beq",
    "ne": "bne",
    "sdiv": "div",
    "srem": "rem mod",
    "sext32": "sext",
    "zext32": "zext",
    "gather": "load lod memr",
    "scatter": "store str memw",
    "f32_to_s32": "fptosi fptoui",
    "s64_to_f32": "sitofp uitofp",
    "f32_to_f64": "fpext",
    "f64_to_f32": "fptrunc",
    "flt32": "fcmp",
    **{f"{name}32": name for name in ("fadd", "fsub", "fmul", "fdiv", "fneg", "fabs", "fsqrt")},
}
FOREIGN_OPS = {word: op for op, words in _SPELLINGS.items() for word in words.split()}
# These take no PE.
_VALUES = ("const", "input")
_STREAM_FORMS = {"gather": "load", "scatter": "store"}
# CGRA-ME's names for the operand that an edge feeds, in their order.
_OPERAND_NAMES = ("branch_cond", "addr", "lhs", "any2input", "rhs", "data")


def read_dot(
    path: str | Path, fabric: Fabric, declared: Mapping[str, str] | None = None
) -> list[Graph]:
    """The file's graphs. `declared` says which known operation each unknown one is like."""
    graphs = []
    for drawing in parse_dot(read_text(path, MAX_FILE_BYTES), str(path)):
        if not drawing.vertices:
            raise InputError(f"{path}: a graph needs from 1 to {MAX_VERTICES:,} nodes")
        reader = _Reader(str(path), drawing, fabric)
        if any("inputs" in vertex.attributes for vertex in drawing.vertices.values()):
            graphs.append(reader.own(drawing.name or Path(path).stem))
        else:
            graphs.append(reader.foreign(Path(path).stem, declared or {}))
    return graphs


class _Reader:
    def __init__(self, path: str, drawing: Drawing, fabric: Fabric) -> None:
        self.path, self.drawing, self.fabric = path, drawing, fabric
        self.parameters: dict[str, Parameter] = {}
        self.entering: dict[str, list[Edge]] = {name: [] for name in drawing.vertices}
        for edge in drawing.edges:
            self.entering[edge.target].append(edge)

    def fail(self, item: Vertex | Edge, cause: str) -> NoReturn:
        what = item.name if isinstance(item, Vertex) else f"{item.source} -> {item.target}"
        raise InputError(f"{self.path}:{item.line}: {what}: {cause}")

    def number(self, item: Vertex | Edge, key: str, default: int, low: int, high: int) -> int:
        text = item.attributes.get(key, str(default))
        if not re.fullmatch(r"-?[0-9]{1,9}", text) or not low <= int(text) <= high:
            self.fail(item, f"{key} must be a whole number from {low} to {high}, not {text[:40]!r}")
        return int(text)

    def own(self, name: str) -> Graph:
        numbers = {vertex: number for number, vertex in enumerate(self.drawing.vertices)}
        graph = Graph(name)
        uses: dict[str, dict[int, Use]] = {vertex: {} for vertex in numbers}
        for edge in self.drawing.edges:
            source = numbers[edge.source]
            distance = self.number(edge, "distance", 0, 0, MAX_DISTANCE)
            if "order" in edge.attributes:
                latency = self.number(edge, "order", 1, -MAX_DISTANCE, MAX_DISTANCE)
                graph.orders.append(Order(source, numbers[edge.target], distance, latency))
                continue
            position = self.number(edge, "operand", len(uses[edge.target]), 0, 2)
            if position in uses[edge.target]:
                self.fail(edge, f"another edge feeds operand {position} too")
            uses[edge.target][position] = Use(source, distance)
        for vertex in self.drawing.vertices.values():
            try:
                graph.nodes.append(self.own_node(vertex, uses[vertex.name]))
            except (ValueError, TypeError, KeyError):
                self.fail(vertex, "its inputs, init, stream or bank is not in the documented form")
            if problem := access_problem(graph.nodes[-1]):
                self.fail(vertex, problem)
        return graph

    def own_node(self, vertex: Vertex, uses: dict[int, Use]) -> Node:
        given = vertex.attributes
        op = given.get("op", "").lower()
        if op not in OPS:
            self.fail(vertex, f"unknown operation {op!r}; {likely_fix(op, OPS)}")
        count = OPS[op].arity + ("init" in given)
        words = given.get("inputs", "_ " * count).lower().split()
        if len(words) != count or set(uses) != {n for n, word in enumerate(words) if word == "_"}:
            self.fail(vertex, f"{op} takes {count} inputs, and an edge for each that is written _")
        inputs = [uses.get(position) or _fixed_input(word) for position, word in enumerate(words)]
        init = None
        if "init" in given:
            operand, depth = map(int, given["init"].split())
            init = Init(operand, depth, inputs.pop())
        return Node(
            op,
            tuple(inputs),
            init,
            int(given.get("immediate", 0)),
            _stream(given["stream"]) if "stream" in given else None,
            _bank(given["bank"]) if "bank" in given else None,
            given.get("name", "" if re.fullmatch(r"n\d+", vertex.name) else vertex.name),
            given.get("location", ""),
        )

    def foreign(self, name: str, declared: Mapping[str, str]) -> Graph:
        known = {op: op for op in OPS} | FOREIGN_OPS | dict(zip(_VALUES, _VALUES, strict=True))
        for word, op in declared.items():
            if op.lower() not in known:
                raise InputError(
                    f"--declare {word}={op}: unknown operation; {likely_fix(op, known)}"
                )
            known[word.lower()] = known[op.lower()]
        words, ops = {}, {}
        for vertex in self.drawing.vertices.values():
            word = words[vertex.name] = _operation_word(vertex)
            if word not in known:
                self.fail(
                    vertex,
                    f"unknown operation {word[:40]!r}; say which it is like, "
                    f"as in --declare {word[:40]}=add",
                )
            ops[vertex.name] = known[word]
        placed = [
            vertex for vertex in self.drawing.vertices.values() if ops[vertex.name] not in _VALUES
        ]
        numbers = {vertex.name: number for number, vertex in enumerate(placed)}
        cycles: nx.DiGraph[str] = nx.DiGraph((e.source, e.target) for e in self.drawing.edges)
        home = {
            v: n for n, part in enumerate(nx.strongly_connected_components(cycles)) for v in part
        }
        # CGRA-Mapper colours every edge, and its carried ones are known by that.
        coloured = any(edge.attributes.get("color") == "green" for edge in self.drawing.edges)

        graph = Graph(name)
        for vertex in self.drawing.vertices.values():
            if ops[vertex.name] in _VALUES and self.entering[vertex.name]:
                self.fail(self.entering[vertex.name][0], "a constant or input takes no operand")
        for vertex in placed:
            inputs: list[Operand] = []
            for edge in sorted(self.entering[vertex.name], key=_operand_rank):
                if ops[edge.source] in _VALUES:
                    inputs.append(self.value(edge.source, ops[vertex.name], inputs))
                    continue
                colour, into_phi = edge.attributes.get("color"), words[vertex.name] == "phi"
                if coloured:
                    carried = colour == "green" or (colour == "blue" and into_phi)
                else:
                    carried = into_phi and home[edge.source] == home[edge.target]
                distance = self.number(edge, "distance", int(carried), 0, MAX_DISTANCE)
                if OPS[ops[edge.source]].has_result:
                    inputs.append(Use(numbers[edge.source], distance))
                else:
                    graph.orders.append(Order(numbers[edge.source], len(graph.nodes), distance))
            graph.nodes.append(self.foreign_node(vertex, ops[vertex.name], inputs))
        return graph

    def value(self, name: str, user: str, earlier: list[Operand]) -> Operand:
        """An immediate where its user has room for one, and otherwise a parameter."""
        text = self.drawing.vertices[name].attributes.get("constval", "")
        limit = 1 << self.fabric.machine.pe.immediate_bits - 1
        taken = any(isinstance(value, Constant) and value.value not in (0, 1) for value in earlier)
        if re.fullmatch(r"-?[0-9]{1,9}", text):
            room = not taken and not OPS[user].reads_loop_state
            if int(text) in (0, 1) or (room and -limit <= int(text) < limit):
                return Constant(int(text))
        if len(self.parameters) == PARAMETERS and name not in self.parameters:
            self.fail(
                self.drawing.vertices[name], f"more than {PARAMETERS} inputs and wide constants"
            )
        return self.parameters.setdefault(name, Parameter(len(self.parameters)))

    def foreign_node(self, vertex: Vertex, op: str, inputs: list[Operand]) -> Node:
        if len(inputs) > 3:
            self.fail(vertex, f"it has {len(inputs)} operands and a PE takes 3; split it")
        if op in _STREAM_FORMS and len(inputs) <= OPS[op].arity - 2:
            # With no address among its operands, a stream can make one.
            op = _STREAM_FORMS[op] if self.fabric.offering(_STREAM_FORMS[op]) else op
        if len(inputs) > OPS[op].arity + 1 or (inputs and not OPS[op].arity):
            if OPS[op].op_class not in ("control", "integer"):
                self.fail(vertex, f"{op} cannot take {len(inputs)} operands")
            op = "select"
        # One operand too many, such as a phi's second, travels as an initial value does.
        init = Init(0, 1, inputs.pop()) if len(inputs) > OPS[op].arity else None
        padding = [Constant(1)] * (OPS[op].arity - len(inputs))
        operands = (*padding, *inputs) if OPS[op].is_memory else (*inputs, *padding)
        location = f"{Path(self.path).name}:{vertex.line}"
        return Node(op, operands, init, name=vertex.name, location=location)


def _operation_word(vertex: Vertex) -> str:
    given = vertex.attributes
    text = given.get("op") or given.get("opcode") or given.get("label") or vertex.name
    # CGRA-Mapper writes "(6) mul_0".
    return re.sub(r"^\(\d+\)\s*|_\d+$", "", text.strip()).lower()


def _operand_rank(edge: Edge) -> int:
    name = edge.attributes.get("operand", "").lower()
    return _OPERAND_NAMES.index(name) if name in _OPERAND_NAMES else len(_OPERAND_NAMES)


def _fixed_input(word: str) -> Operand:
    return Parameter(int(word[1:])) if word.startswith("p") else Constant(int(word))


def _stream(text: str) -> Stream:
    fields = dict(item.split("=") for item in text.split())
    lanes = tuple(map(int, fields.pop("lanes", "0,0,0,0").split(",")))
    signed, early = (bool(int(fields.pop(key, 0))) for key in ("signed", "early"))
    numbers = {key: int(value) for key, value in fields.items()}
    return Stream(signed=signed, early=early, lanes=lanes, **numbers)


def _bank(text: str) -> BankUse:
    group, offset, stride, granule, activity = text.split()
    numbers = int(offset), int(stride), int(granule)
    return BankUse(None if group == "none" else int(group), *numbers, float(activity))
