"""How much work a loop is, as an expression that the program can evaluate before it runs it.

The unit is one instruction of a CPU core. No result depends on these figures.
"""

from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import NestAnalyses
from cgra.nest.build import Substitution, op, word
from cgra.nest.tree import Loop, Nest, children, loops, varying
from cgra.nest.value import FALSE, Value
from cgra.plan.host_cost import iteration_instructions

# Less work than this does not repay waking other threads.
LEAST_SHARED = 30_000


def is_fixed(loop: Loop) -> bool:
    """Whether every run of it is the same work."""
    return all(x.count and x.count.is_const and x.exit is FALSE for x in loops([loop]))


class Work:
    """In terms of what is known before the loop at `depth` of each path."""

    def __init__(self, facts: NestAnalyses, depth: int = 0) -> None:
        self.facts, self.depth = facts, depth

    def trips(self, path: LoopStack) -> Value:
        """Of its last loop, in the middle iteration of the loops around that."""
        loop, middle = path[-1], Substitution()
        if loop.count and loop.exit is FALSE:
            for level in range(self.depth, len(path) - 1):
                if path[level].counter in loop.count.symbols:
                    middle[path[level].counter] = op("ashr", self.trips(path[: level + 1]), 1)
            if (count := middle(loop.count)).symbols.isdisjoint(varying(path[self.depth])):
                return count
        return word(max(round(self.facts.estimates.mean_trips(loop, path[:-1])), 1))

    def total(self, path: LoopStack) -> Value:
        """Of one run of its last loop."""
        inner = (self.total((*path, child)) for child in children(path[-1]))
        return self.repeated(path, round(iteration_instructions(path[-1])), *inner)

    def repeated(self, path: LoopStack, own: int, *inner: Value) -> Value:
        once = word(own)
        for part in inner:
            once = op("add", part, once)
        return op("mul", self.trips(path), once)


def is_short(nest: Nest) -> bool:
    """Whether it is always too little work to share."""
    root = nest.loop
    return is_fixed(root) and Work(NestAnalyses(nest)).total((root,)).signed < LEAST_SHARED
