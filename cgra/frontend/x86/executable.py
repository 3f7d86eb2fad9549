"""What only a whole program has: a `main`, functions that libraries call, and traps."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from cgra.arch.errors import InputError
from cgra.frontend.names import source_name
from cgra.frontend.x86.decode import Decoder
from cgra.frontend.x86.demand import Demand, Function
from cgra.frontend.x86.flow import Block
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.signatures import Signature

_START_INSTRUCTIONS = 32
_SHOWN = 8
_RUNTIME = ("main", "_start", "_init", "_fini", "__libc_csu_init", "__libc_csu_fini")


def find_main(decoder: Decoder) -> int:
    """The address that the entry point passes to `__libc_start_main`."""
    image = decoder.image
    named = {x.address for x in image.symbols if x.name == "main" and x.is_global}
    address, found = image.elf["e_entry"], next(iter(named), None)
    is_started = "__libc_start_main" in image.outside
    for _ in range(_START_INSTRUCTIONS if is_started and not named else 0):
        instruction = decoder.at(address)
        if instruction.mnemonic == "CALL":
            break
        if instruction.operands[:1] in (("RDI",), ("EDI",)):
            source = instruction.ops[0].inputs[0]
            is_slot = source.space == "ram" and source.offset in image.pointers
            found = image.pointers[source.offset].address if is_slot else source.offset
        address = instruction.end
    if found is None or not image.is_code(found) or not is_started:
        raise InputError(
            f"{image.path}: its entry point passes no `main` to the C library; "
            "give --function, or --address for a stripped file"
        )
    return found


def taken_functions(image: Image) -> list[int]:
    """The functions that a program's data points to, or that it offers to its libraries."""
    if image.functions is None:
        return []
    own = (x for at, x in image.pointers.items() if not any(at in span for span in image.dynamic))
    offered = (x.address for x in image.exported if x.kind == "FUNC" and x.name not in _RUNTIME)
    return sorted(
        x for x in {*(target.address for target in own), *offered} if x in image.functions
    )


def inevitable_problem(
    demand: Demand, refused: Mapping[Function, InputError], start: Function
) -> InputError | None:
    """A trap of the function or its callees, if no run of it can end without meeting one."""
    known: dict[Function, InputError | None] = dict(refused)

    def of_block(block: Block) -> InputError | None:
        for step in block.steps:
            callee = demand.inferred.get(step.callee) if isinstance(step.callee, int) else None
            if problem := step.problem or (callee and of_function(callee)):
                return problem
        return None

    def of_function(function: Function) -> InputError | None:
        if function not in known:
            known[function] = None
            pending, problems = function.lifted.code.blocks[:1] if function.lifted else [], []
            seen = set(pending)
            for block in pending:
                if problem := of_block(block):
                    problems.append(problem)
                elif not block.successors and not _is_failure(block):
                    return None
                else:
                    pending += [x for x in block.successors if x not in seen]
                    seen.update(block.successors)
            known[function] = problems[0] if problems else None
        return known[function]

    return of_function(start)


def _is_failure(block: Block) -> bool:
    callee = block.steps[-1].callee
    return isinstance(callee, Region) and callee.name in ("__stack_chk_fail", "_Unwind_Resume")


def notes(
    demand: Demand,
    refused: Mapping[Function, InputError],
    called: Iterable[Signature],
    guessed: Sequence[int],
) -> Iterator[str]:
    codes = (x.lifted.code for x in (*demand.declared, *demand.inferred.values()) if x.lifted)
    steps = (step for code in codes for block in code.blocks for step in block.steps)
    problems = sorted({str(x) for x in (*(step.problem for step in steps), *refused.values()) if x})
    if problems:
        lines = [
            *problems[:_SHOWN],
            *[f"and {len(problems) - _SHOWN} more"] * (len(problems) > _SHOWN),
        ]
        yield "\n  ".join(["the program stops with a message if it reaches one of these:", *lines])
    if unknown := sorted({source_name(x.name) for x in called if x.kind == "unknown"}):
        yield (
            f"these imports have no known type, so they run on x86-64 only: {_listed(unknown)}; "
            "--signature gives one"
        )
    if guessed:
        yield (
            "the program is not position-independent, and these numbers are taken for addresses "
            f"only because they lie in it: {_listed([hex(number) for number in guessed])}"
        )


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + f" and {len(names) - _SHOWN} more" * (len(names) > _SHOWN)
