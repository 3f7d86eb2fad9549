"""Leaves SSA form: a phi shares a variable with each operand whose life does not overlap its own.

Lives are those of the C text, in which a folded value reads its operands where it is used.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cgra.csource.body import Body
from cgra.llvm.module import Instruction, Operand


def shared_variables(body: Body, folded: set[str]) -> dict[str, list[str]]:
    """For each value that a phi joins, all the values of its variable."""
    phis = [instruction for instruction in body.instructions if instruction.op == "phi"]
    assert body.symbol.prototype is not None
    parameters = [x.name for x in body.symbol.prototype.parameters if x.copied is None]
    variables = {x.name for x in body.definitions.values() if x.op != "alloca"} | set(parameters)
    pairs = [
        (phi, source, operand.name)
        for phi in phis
        for source, operand in zip(phi.labels, phi.operands, strict=True)
        if operand.name in variables
        and operand.name not in folded
        and not _is_found(body, phi, operand)
    ]
    webs = {name: [name] for phi, _, other in pairs for name in (phi.name, other)}
    conflicts = _conflicts(body, folded, set(webs), parameters)
    # A copy on a loop's back edge would hide the loop's shape, so those go first.
    rank = body.flow.rank
    for phi, _, other in sorted(pairs, key=lambda pair: rank[pair[1]] < rank[pair[0].block]):
        small, large = sorted((webs[phi.name], webs[other]), key=len)
        if small is not large and all(webs[x] is not large for y in small for x in conflicts[y]):
            large += small
            webs.update(dict.fromkeys(small, large))
    return webs


def _is_found(body: Body, phi: Instruction, operand: Operand) -> bool:
    """Whether a search ends here with its position or a constant. That reads best in a variable of
    its own, which gets the constant before the loop."""
    position = body.definition(operand, "phi")
    loop = body.innermost.get(position.block) if position else None
    if not (position and loop and loop.header == position.block):
        return False
    return phi.block not in loop.blocks and any(x.bits is not None for x in phi.operands)


def _conflicts(
    body: Body, folded: set[str], names: set[str], parameters: list[str]
) -> dict[str, set[str]]:
    def reads(operands: Iterable[Operand]) -> Iterator[str]:
        for operand in operands:
            if operand.name in folded:
                yield from reads(body.definitions[operand.name].operands)
            elif operand.name in names:
                yield operand.name

    live_in: dict[str, set[str]] = defaultdict(set)
    live_out: dict[str, set[str]] = defaultdict(set)

    def reach(name: str, label: str) -> None:
        home = body.definitions[name].block if name in body.definitions else None
        pending = [label]
        while pending:
            label = pending.pop()
            if label != home and name not in live_in[label]:
                live_in[label].add(name)
                for source in body.flow.predecessors[label]:
                    live_out[source].add(name)
                    pending.append(source)

    roots = [x for x in body.instructions if x.name not in folded]
    for root in roots:
        if root.op != "phi":
            for name in reads(root.operands):
                reach(name, root.block)
            continue
        for source, operand in zip(root.labels, root.operands, strict=True):
            for name in reads([operand]):
                live_out[source].add(name)
                reach(name, source)
    conflicts: dict[str, set[str]] = defaultdict(set)

    def define(name: str, live: set[str]) -> None:
        if name in names:
            for other in live - {name}:
                conflicts[name].add(other)
                conflicts[other].add(name)

    for label, block in body.blocks.items():
        live = live_out[label]
        for root in reversed(block):
            if root.op != "phi" and root.name not in folded:
                define(root.name, live)
                live.discard(root.name)
                live.update(reads(root.operands))
        together = {phi.name for phi in body.phis(label)}
        if label == body.flow.order[0]:
            together = set(parameters)
        for name in together:
            define(name, live | (together & names))
    return conflicts
