"""A plan as text: its steps, each with the cycles that one run of it is likely to take."""

from collections.abc import Iterator

from cgra.plan.steps import (
    Barrier,
    ControllerLoop,
    MappedKernel,
    Phase,
    Scalar,
    Step,
    StepSequence,
    Transfer,
)


def plan_text(plan: Step) -> str:
    return "\n".join(_lines(plan))


def _lines(step: Step) -> Iterator[str]:
    inner: tuple[Step, ...] = ()
    match step:
        case Scalar():
            head = f"scalar {type(step.access).__name__.lower()}"
        case Transfer():
            head = step.name
        case Barrier():
            head = "barrier"
        case ControllerLoop():
            head, inner = f"controller loop {step.loop.location}", step.body
        case StepSequence():
            head, inner = "sequence", step.steps
        case Phase():
            head = _phase_text(step)
            inner = (step.work,) if isinstance(step.work, ControllerLoop | StepSequence) else ()
    yield f"{head}: {step.cycles:.0f}"
    for child in inner:
        yield from (f"  {line}" for line in _lines(child))


def _phase_text(phase: Phase) -> str:
    tiling, work = phase.tiling, phase.work
    words = [
        "tiles" if isinstance(work, ControllerLoop | StepSequence) else "kernel",
        phase.band.root.location,
    ]
    if isinstance(work, MappedKernel | tuple):
        ii = work[0].forecast.ii if isinstance(work, tuple) else work.mapping.ii
        words.append(f"ii {ii} copies {_product(tiling.unroll)}")
    if tiling.clusters > 1:
        words.append(f"clusters {_product(tiling.grid)}")
    words += [
        f"{buffer.name}[{_product(tiling.extents(buffer)[::-1])}]" for buffer in phase.buffers
    ]
    return " ".join(words)


def _product(factors: list[int] | tuple[int, ...]) -> str:
    return "x".join(map(str, factors))
