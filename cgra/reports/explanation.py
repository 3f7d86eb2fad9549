"""What --explain prints: for each loop, its versions, their checks and what bounds their IIs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from cgra.arch.errors import InputError
from cgra.arch.loops import LoopEntry
from cgra.reports.costs import run_costs
from cgra.reports.loop_names import loop_names
from cgra.reports.plain import one_line, wrapped


def loops_at(loops: Sequence[LoopEntry], place: str) -> list[int]:
    """Those that start there, have a kernel there or were inlined there. All, for no place."""

    def places(loop: LoopEntry) -> list[str]:
        inside = (kernel.location for kernel in loop.kernels)
        return [loop.location, *inside, *(frame.call for frame in loop.inlined)]

    spellings = {place, place.rpartition("/")[2]}
    found = [n for n, loop in enumerate(loops) if not place or spellings.intersection(places(loop))]
    if place and not found:
        known = ", ".join(dict.fromkeys(loop.location for loop in loops)) or "none"
        raise InputError(f"--explain: no nest starts at {place}; there are {known}")
    return found


def explain_loops(
    loops: Sequence[LoopEntry], place: str = "", run: dict[str, Any] | None = None
) -> str:
    """The costliest first: as measured in `run`, or else as predicted, after those on the host."""
    names, chosen = loop_names(loops), loops_at(loops, place)
    if run:
        measured = {cost.loop: cost.cycles for cost in run_costs(run, loops)}
        chosen.sort(key=lambda number: -measured.get(number, 0))
    else:
        chosen.sort(key=lambda n: (loops[n].status != "host", -loops[n].predicted_cycles))
    headings = defaultdict(list)  # copies of a loop often have the same to say
    for number in chosen:
        loop, facts = loops[number], []
        if run:
            facts.append(f"took {measured[number]:,}" if number in measured else "never ran")
        if loop.status == "array":
            facts.append(
                f"predicted {loop.predicted_cycles:,} cycles a run, "
                f"host {loop.predicted_host_cycles:,}"
            )
        heading = f"{names[number]}: {'; '.join(facts)}" if facts else names[number]
        headings[tuple(_explanation(loop))].append(heading)
    return "\n".join(line for body, heads in headings.items() for line in (*heads, *body))


def _explanation(loop: LoopEntry) -> list[str]:
    remedy = wrapped(loop.remedy, "  try: ") if loop.remedy else []
    if loop.status == "host":
        return [*wrapped(f"stays on the host: {loop.reason}", "  "), *remedy]
    lines: list[str] = []
    for number, version in enumerate([loop, *loop.fallbacks]):
        lead = "otherwise, if" if number else "if"
        tests = [f"  {'and' if n else lead} {check}" for n, check in enumerate(version.checks)]
        lines += map(one_line, tests or ["  otherwise" if number else "  always"])
        lines[-1] += ":"
        for kernel in version.kernels:
            memory = ", reaching main memory directly" if kernel.direct else ""
            lines += wrapped(f"{kernel.location} at II {kernel.ii}{memory}. {kernel.bound}", "    ")
    if [loop, *loop.fallbacks][-1].checks:
        lines += wrapped(": ".join(["otherwise on the host", *loop.notes[-1:]]), "  ")
    return [*lines, *remedy]
