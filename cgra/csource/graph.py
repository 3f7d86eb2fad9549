"""Simplifies a control-flow graph of C statements, so that more of it nests."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from cgra.csource.expressions import Expr, binary, negation
from cgra.csource.statements import MARKER, Assign, Line, Simple, own_text, read_text
from cgra.csource.types import BOOL
from cgra.llvm.flow import Flow

_MAX_VISITS = 500  # in a search for what reads or writes a variable
_MAX_TEST_LENGTH = 200
_MAX_LEVELS = 5


@dataclass(eq=False)
class Node:
    lines: list[Simple]
    targets: list[str] = field(default_factory=list)  # the first is for true, or the default
    test: Expr | None = None
    cases: list[Expr] = field(default_factory=list)  # of a switch, for its other targets

    @property
    def only_copies(self) -> bool:
        copies = (isinstance(line, Assign) and line.is_copy for line in self.lines)
        return len(self.targets) == 1 and all(copies)


class Graph:
    def __init__(self, nodes: dict[str, Node]) -> None:
        self.nodes = nodes  # the entry's first

    def successors(self) -> dict[str, list[str]]:
        return {label: node.targets for label, node in self.nodes.items()}

    def shared_variables(self) -> set[str]:
        """Those that more than one node mentions."""
        counts: Counter[str] = Counter()
        for node in self.nodes.values():
            texts = [*map(own_text, node.lines), node.test.text if node.test else ""]
            counts.update(set(MARKER.findall(" ".join(texts))))
        return {variable for variable, count in counts.items() if count > 1}

    def simplify(self) -> None:
        self._reduce()
        _Hoister(self).run()
        self._reduce()

    def _reduce(self) -> None:
        while True:
            for node in self.nodes.values():
                node.targets = [self._past_empty(target) for target in node.targets]
                if node.cases:
                    arms: dict[object, str] = {}
                    node.targets = [arms.setdefault(self._work(x), x) for x in node.targets]
                if node.test and len(set(node.targets)) == 1:
                    node.lines.append(Line(f"(void)({node.test.text})"))
                    node.targets, node.test, node.cases = node.targets[:1], None, []
            self.nodes = {label: self.nodes[label] for label in Flow(self).order}
            entries = Counter(target for node in self.nodes.values() for target in node.targets)
            merged = [self._merge(label, entries) for label in reversed(list(self.nodes))]
            if not any(merged):
                return

    def _past_empty(self, label: str) -> str:
        seen = {label}
        while not (node := self.nodes[label]).lines and len(node.targets) == 1:
            if node.targets[0] in seen:
                break
            seen.add(label := node.targets[0])
        return label

    def _work(self, label: str) -> object:
        """Equal for nodes that do the same."""
        node = self.nodes[label]
        return (*(line.text for line in node.lines), *node.targets) if node.only_copies else label

    def _merge(self, label: str, entries: Counter[str]) -> bool:
        """Takes in a successor that nothing else leads to: its lines, or its test with && or ||."""
        node = self.nodes[label]
        for side, target in enumerate(node.targets):
            if entries[target] != 1 or target == label or node.cases:
                continue
            inner = self.nodes[target]
            if node.test is None:
                node.lines += inner.lines
                node.targets, node.test, node.cases = inner.targets, inner.test, inner.cases
            elif inner.lines or inner.cases or not self._join_tests(node, side, inner):
                continue
            self.nodes[target] = Node([])
            return True
        return False

    def _join_tests(self, node: Node, side: int, inner: Node) -> bool:
        if node.test is None or inner.test is None:
            return False
        shared, works = node.targets[1 - side], [self._work(target) for target in inner.targets]
        is_short = len(node.test.text) + len(inner.test.text) <= _MAX_TEST_LENGTH
        if self._work(shared) not in works or not is_short:
            return False
        onward = 1 - works.index(self._work(shared))
        second = inner.test if onward == side else negation(inner.test)
        node.test = binary("||" if side else "&&", node.test, second, BOOL)
        node.targets = [shared, shared]
        node.targets[side] = inner.targets[onward]
        return True


class _Hoister:
    """Moves the copies that phis leave on an edge to before the branch, where that is harmless."""

    def __init__(self, graph: Graph) -> None:
        self.nodes, self.flow = graph.nodes, Flow(graph)
        self.loops = {loop.header: loop for loop in self.flow.all_loops()}
        self.readers: dict[str, set[str]] = defaultdict(set)  # or that once were
        for label, node in self.nodes.items():
            self._note_reads(
                label, [*map(read_text, node.lines), node.test.text if node.test else ""]
            )
        self.entries_below: dict[str, list[str]] = defaultdict(list)
        for entry in (x for loop in self.loops.values() for x in self.flow.entries(loop)):
            for above in islice(self.flow.dominators(entry), _MAX_LEVELS):
                self.entries_below[above].append(entry)

    def run(self) -> None:
        flow = self.flow
        for label in flow.order[1:]:
            node, (source, *others) = self.nodes[label], flow.predecessors[label]
            if others or not node.only_copies or self.nodes[source].cases:
                continue
            target = node.targets[0]
            if flow.rank[target] <= flow.rank[label]:
                self._hoist(label, source)
            elif target not in self.loops:
                top = flow.dominator[target]
                left = (
                    x for x in self.loops.values() if top in x.blocks and target not in x.blocks
                )
                outermost = next(left, None)
                self._hoist(label, flow.dominator[outermost.header] if outermost else top)

    def _hoist(self, label: str, top: str) -> None:
        node, above = self.nodes[label], self.nodes[top]
        copies = [line for line in node.lines if isinstance(line, Assign)]
        if top == label or any(self._is_live(copy.target.text, top) for copy in copies):
            return
        if not all(self._is_kept(copy, label, top) for copy in copies):
            return
        above.lines += copies
        self._note_reads(top, map(read_text, copies))
        node.lines = []
        nearby = self.entries_below[top]
        for other in (*above.targets, *self.flow.predecessors[node.targets[0]], *nearby):
            for copy in copies:
                lines = self.nodes[other].lines
                same = next((at for at, x in enumerate(lines) if x.text == copy.text), None)
                is_single = len(copies) == 1 or not MARKER.search(copy.value.text)
                if same is None or not is_single or other == top:
                    continue
                if not _writes(lines[:same], copy) and self._is_kept(copy, other, top):
                    del lines[same]

    def _note_reads(self, label: str, texts: Iterable[str]) -> None:
        for variable in MARKER.findall(" ".join(texts)):
            self.readers[variable].add(label)

    def _is_live(self, variable: str, top: str) -> bool:
        """After the lines of a node."""
        if (test := self.nodes[top].test) and variable in test.text:
            return True
        pending = [
            x for x in self.readers[variable] if _first_use(self.nodes[x], variable) == "read"
        ]
        seen = set(pending)
        while pending:
            for source in self.flow.predecessors[pending.pop()]:
                if source == top or len(seen) > _MAX_VISITS:
                    return True
                if source not in seen and _first_use(self.nodes[source], variable) != "write":
                    seen.add(source)
                    pending.append(source)
        return False

    def _is_kept(self, copy: Assign, label: str, top: str) -> bool:
        """Whether every way to a node comes from `top` and changes neither side of a copy."""
        pending, seen = [label], {top}
        while pending:
            sources = self.flow.predecessors[pending.pop()]
            if not sources or len(seen) > _MAX_VISITS:
                return False
            for source in set(sources) - seen:
                if _writes(self.nodes[source].lines, copy):
                    return False
                seen.add(source)
                pending.append(source)
        return True


def _first_use(node: Node, variable: str) -> str | None:
    for line in node.lines:
        if variable in read_text(line):
            return "read"
        if isinstance(line, Assign) and line.target.text == variable:
            return "write"
    return "read" if node.test and variable in node.test.text else None


def _writes(lines: Iterable[Simple], copy: Assign) -> bool:
    sides = (copy.target.text, copy.value.text)
    return any(isinstance(line, Assign) and line.target.text in sides for line in lines)
