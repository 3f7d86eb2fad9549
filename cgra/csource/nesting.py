"""Nests a control-flow graph along its dominator tree, with a `goto` for each edge that is left.

This follows Ramsey, "Beyond Relooper" (2022): a node with one way in goes inside that branch, and
one with several goes after its dominator's statement. Here what a loop exits to goes after the
loop, and an edge into the middle of a cycle is a `goto` like any other.
"""

from collections import Counter, defaultdict
from math import inf

from cgra.csource.graph import Graph, Node
from cgra.csource.statements import Arm, Goto, If, Label, Loop, Statement, Switch
from cgra.llvm.flow import Flow, NaturalLoop

_MAX_EXIT_NODES = 3  # that are written inside the loop that they leave


def nested(graph: Graph) -> list[Statement]:
    nester = _Nester(graph)
    return nester.sequence([nester.flow.order[0]])


class _Nester:
    def __init__(self, graph: Graph) -> None:
        self.nodes = graph.nodes
        self.flow = flow = Flow(graph)
        self.loops = {loop.header: loop for loop in flow.all_loops()}
        self.around: dict[str, list[NaturalLoop]] = defaultdict(list)  # the outermost first
        for loop in self.loops.values():
            for label in loop.blocks:
                self.around[label].append(loop)
        self.weight = Counter(flow.order)
        for label in reversed(flow.order[1:]):
            self.weight[flow.dominator[label]] += self.weight[label]
        self.follow = {header: self._follow(loop) for header, loop in self.loops.items()}
        self.inside: set[str] = set()
        self.after_node: dict[str, list[str]] = defaultdict(list)
        self.after_loop: dict[str, list[str]] = defaultdict(list)
        for label in flow.order[1:]:
            self._place(label)

    def _follow(self, loop: NaturalLoop) -> str | None:
        """Where `break` goes."""
        outer = self.around[loop.header][-2:-1]
        last = {x for latch in self.flow.latches(loop) for x in self.nodes[latch].targets}

        def merit(label: str) -> tuple[bool, ...]:
            stays = all(label in parent.blocks for parent in outer)
            is_shared = len(self.flow.predecessors[label]) > 1
            is_large = self.weight[label] > _MAX_EXIT_NODES
            is_first = label in self.nodes[loop.header].targets
            return stays, label in last, is_shared, is_large, is_first

        return max(self.flow.exits(loop), key=merit, default=None)

    def _place(self, label: str) -> None:
        flow, above = self.flow, self.flow.dominator[label]
        is_merge = any(
            flow.rank[above] < flow.rank[x] < flow.rank[label] for x in flow.predecessors[label]
        )
        left = [loop for loop in self.around[above] if label not in loop.blocks]
        is_follow = any(self.follow[loop.header] == label for loop in left)
        if left and (is_merge or is_follow or self.weight[label] > _MAX_EXIT_NODES):
            placed = self.after_loop[left[0].header]
            is_next = is_follow and all(x in left[0].blocks for x in flow.predecessors[label])
            placed.insert(0 if is_next else len(placed), label)
        elif is_merge:
            self.after_node[above].append(label)
        else:
            self.inside.add(label)

    def sequence(self, labels: list[str]) -> list[Statement]:
        statements: list[Statement] = []
        pending = labels[::-1]
        while pending:
            statements.append(Label(label := pending.pop()))
            if label in self.loops:
                body, later = self._node(label)
                statements.append(Loop(label, body + self.sequence(later)))
                statements += [Goto(follow)] if (follow := self.follow[label]) else []
                later = self.after_loop[label]
            else:
                own, later = self._node(label)
                statements += own
            pending += reversed(later)
        return statements

    def _branch(self, source: str, target: str) -> list[Statement]:
        is_inside = target in self.inside and self.flow.dominator[target] == source
        return self.sequence([target]) if is_inside else [Goto(target)]

    def _node(self, label: str) -> tuple[list[Statement], list[str]]:
        """Its statements, and the nodes that come after them."""
        node, later = self.nodes[label], self.after_node[label]
        statements: list[Statement] = [*node.lines]
        if node.test is None:
            statements += (x for target in node.targets for x in self._branch(label, target))
        elif not node.cases:
            statements.append(If(node.test, *(self._branch(label, x) for x in node.targets)))
        else:
            # A case that another falls into belongs to the switch; the last merge ends it.
            count = next((at for at, x in enumerate(later[:-1]) if x not in node.targets), -1)
            statements.append(Switch(node.test, self._arms(label, node, later[:count])))
            later = later[count:]
        return statements, later

    def _arms(self, label: str, node: Node, shared: list[str]) -> list[Arm]:
        runs: list[list[Arm]] = []  # of arms that may fall into each other
        for target in sorted(set(node.targets), key=self.flow.rank.__getitem__):
            pairs = zip(node.cases, node.targets[1:], strict=True)
            cases = [] if target == node.targets[0] else [x for x, to in pairs if to == target]
            body = self.sequence([target]) if target in shared else self._branch(label, target)
            if not runs or target not in shared:
                runs.append([])
            runs[-1].append(Arm(sorted(cases, key=lambda case: case.low), body))
        runs.sort(key=lambda run: run[0].cases[0].low if run[0].cases else inf)
        return [arm for run in runs for arm in run]
