"""Drop the P-code that computes flags which nothing reads. It is about half of all."""

from dataclasses import replace
from functools import cache, lru_cache

from cgra.frontend.x86.decode import Op, Varnode, registers
from cgra.frontend.x86.flow import Block, Step

# These set their flags whatever their operands are, and their P-code has no jumps.
_PLAIN = frozenset({"ADD", "SUB", "CMP", "TEST", "AND", "OR", "XOR"})


@cache
def _flags() -> frozenset[Varnode]:
    return frozenset(registers()[name] for name in ("CF", "PF", "AF", "ZF", "SF", "OF"))


def drop_unread_flags(blocks: list[Block]) -> None:
    read = {block: frozenset[Varnode]() for block in blocks}  # on entry, before being set
    steps: dict[Block, list[Step]] = {}
    pending = dict.fromkeys(blocks)
    while pending:
        block = pending.popitem()[0]
        live = frozenset[Varnode]().union(*(read[successor] for successor in block.successors))
        steps[block] = []
        for step in reversed(block.steps):
            ops, live = _needed(step.ops, step.instruction.mnemonic in _PLAIN, live)
            steps[block].append(step if len(ops) == len(step.ops) else replace(step, ops=ops))
        if live != read[block]:
            read[block] = live
            pending.update(dict.fromkeys(block.predecessors))
    for block in blocks:
        block.steps = steps[block][::-1]


@lru_cache(maxsize=1 << 14)
def _needed(
    ops: tuple[Op, ...], is_plain: bool, after: frozenset[Varnode]
) -> tuple[tuple[Op, ...], frozenset[Varnode]]:
    """The ops to keep, and the flags that are live before them."""
    if not is_plain:
        return ops, after | _flags().intersection(x for op in ops for x in op.inputs)
    kept, flags = [], set(after)
    temporaries: list[Varnode] = []
    for op in reversed(ops):
        output = op.output
        if output in _flags():
            if output not in flags:
                continue
            flags.discard(output)
        elif output and output.space == "unique" and op.code != "LOAD":
            end = output.offset + output.size
            if not any(output.offset <= used.offset < end for used in temporaries):
                continue
        kept.append(op)
        flags |= _flags().intersection(op.inputs)
        temporaries += [x for x in op.inputs if x.space == "unique"]
    return tuple(reversed(kept)), frozenset(flags)
