"""Small local arrays as plain values, which need no memory on the array."""

import re

from cgra.frontend.toolchain import SCALAR_FLAGS, optimise
from cgra.llvm.flow import Flow, NaturalLoop
from cgra.llvm.listing import LOCAL, Function, Listing, split_list, split_result

_LARGEST_UNROLLED = 4000  # instructions
_LARGEST_PRIVATE_ARRAY = 64  # elements


def promote_private_arrays(text: str) -> str:
    """Unroll the loops that index small local arrays, where that turns the arrays into values.

    Whether it does is found by trying: a function keeps the result only if it lost an array and
    stayed small.
    """
    spared: set[str] = set()
    while True:
        listing = Listing(text)
        marked = [
            function
            for function in listing.definitions()
            if function.header.callee not in spared and _mark_for_unrolling(listing, function)
        ]
        if not marked:
            return text
        unrolled = optimise(str(listing), SCALAR_FLAGS)
        after = Listing(unrolled).functions
        failed = {
            function.header.callee
            for function in marked
            if not _is_improved(function, after.get(function.header.callee, function))
        }
        spared |= failed
        if not failed:
            text = unrolled


def _is_improved(before: Function, after: Function) -> bool:
    def arrays(function: Function) -> int:
        return sum(" = alloca " in line for line in function.body)

    has_no_copies = len(Flow(after).all_loops()) <= len(Flow(before).all_loops())
    return (
        has_no_copies
        and arrays(after) < arrays(before)
        and len(after.body) < len(before.body) + _LARGEST_UNROLLED
    )


def _mark_for_unrolling(listing: Listing, function: Function) -> bool:
    arrays = [
        name
        for name, rest in map(split_result, function.body)
        if name and rest.startswith("alloca ") and _is_small(listing, rest)
    ]
    if not arrays:
        return False
    flow, blocks = Flow(function), function.blocks()
    loops = flow.all_loops()
    by_array = [_indexing_loops(function, loops, name) for name in arrays]
    indexing = {loop for found in by_array for loop in found}
    # Copies of an inner loop would each be planned and mapped. Such an array stays in memory.
    by_array = [x for x in by_array if all(indexing.issuperset(loop.children) for loop in x)]
    chosen = [loop for found in by_array for loop in found]
    for loop in dict.fromkeys(chosen):
        full = listing.add_metadata('!{!"llvm.loop.unroll.full"}')
        hint = listing.add_metadata(f"distinct !{{!self, {full}}}")
        for latch in (blocks[label][-1] for label in flow.latches(loop)):
            branch = re.sub(r", !llvm\.loop !\d+", "", function.body[latch])
            function.body[latch] = f"{branch}, !llvm.loop {hint}"
    return bool(chosen)


def _is_small(listing: Listing, alloca: str) -> bool:
    def elements(kind: str) -> int:
        if match := re.fullmatch(r"[\[<](\d+) x (.*)[\]>]", kind):
            return int(match[1]) * elements(match[2])
        if kind.startswith("%"):
            prefix = f"{kind} = type "
            return elements(next(x for x in listing.top if x.startswith(prefix))[len(prefix) :])
        if "{" in kind:
            return sum(map(elements, split_list(kind, kind.index("{") + 1)[0]))
        return 1

    kind, *rest = split_list(alloca.removeprefix("alloca "))[0]
    return rest[0].startswith("align") and elements(kind) <= _LARGEST_PRIVATE_ARRAY


def _indexing_loops(function: Function, loops: list[NaturalLoop], array: str) -> list[NaturalLoop]:
    """The loops whose counters alone index a private array that some other loop uses."""
    pointers, users = function.derived_pointers(array)
    if function.escapes(pointers, users):
        return []
    defined_at = {split_result(line)[0]: index for index, line in enumerate(function.body)}
    parameters = {argument.split()[-1] for argument in function.header.arguments}
    block_of = {index: label for label, lines in function.blocks().items() for index in lines}
    found = []
    pending, seen = sorted(pointers), set(pointers)
    while pending:
        value = pending.pop()
        if value in parameters:
            return []
        if value not in defined_at:
            continue  # a type
        index = defined_at[value]
        instruction = split_result(function.body[index])[1]
        if re.match(r"(tail )?call (?!.*@llvm\.)|invoke ", instruction):
            return []
        if instruction.startswith("load ") and pointers & set(LOCAL.findall(instruction)):
            return []
        if instruction.startswith("phi "):
            found += [loop for loop in loops if loop.header == block_of[index]]
        fresh = [operand for operand in LOCAL.findall(instruction) if operand not in seen]
        seen.update(fresh)
        pending += fresh
    using = {block_of[index] for index in users}
    is_in_other_loop = any(using & loop.blocks.keys() for loop in loops if loop not in found)
    return found if is_in_other_loop else []
