"""What a compilation prints: where each nest runs, and how well it uses the array."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from cgra.arch.loops import LoopEntry, loop_entries
from cgra.reports.explanation import explain_loops, loops_at
from cgra.reports.loop_names import beside, layer_name, loop_names
from cgra.reports.plain import one_line, wrapped
from cgra.reports.table import table

_NOTES_BEFORE_A_RUN = 3
_HEADINGS = ("nest", "place", "ops", "copies", "II", "bound", "clusters", "PE use", "stored bits")


def summarise_compilation(report: dict[str, Any], explain: bool = False, place: str = "") -> str:
    """With `explain`, also what bounds each II and what the host checks before a launch.

    With a `place`, only of the loops there.
    """
    loops = loop_entries(report)
    names, chosen = loop_names(loops), loops_at(loops, place)
    if not loops:
        return "\n".join(["there are no loops to offload", *_notes(report)])
    rows = []
    for number in chosen:
        loop = report["loops"][number]
        rows += [[names[number], "host"]] if loop["status"] == "host" else []
        for position, kernel in enumerate(loop.get("kernels", ())):
            further = [f"  and {one_line(kernel['location'])}", ""]
            label = further if position else [names[number], "array"]
            rows.append([*label, *_figures(kernel, loop["clusters"])])
    lines = table(_HEADINGS, rows, left=2)
    lines += [explain_loops(loops, place)] if explain else _remarks([loops[n] for n in chosen])
    regions = (tuple(report["loops"][number].get("region") or ()) for number in chosen)
    for first, *others in filter(None, dict.fromkeys(regions)):
        later = ", ".join(beside(loops[n].location, loops[first].location) for n in others)
        remark = f"{names[first]} is launched together with {later}; if that declines, each alone"
        lines.append(one_line(remark))
    lines += _notes(report)
    config = report["config"]
    if config["plain_bits"]:
        saved = 1 - config["stored_bits"] / config["plain_bits"]
        lines.append(
            f"contexts: {config['stored_bits']:,} bits stored, {saved:.0%} below "
            f"{config['plain_bits']:,} plain; similarity {config['similarity']:.0%}"
        )
    return "\n".join(lines)


def _notes(report: dict[str, Any]) -> list[str]:
    return [one_line(f"note: {note}") for note in report.get("notes", ())]


def _figures(kernel: dict[str, Any], clusters: int) -> list[str]:
    bound = max(kernel["res_mii"], kernel["rec_mii"])
    counts = (kernel["ops"], kernel["copies"], kernel["ii"], bound, clusters)
    return [*map(str, counts), f"{kernel['pe_use']:.0%}", f"{kernel['stored_bits']:,}"]


def _remarks(loops: Sequence[LoopEntry]) -> list[str]:
    """Why loops stay on the host, each reason once."""
    places: dict[tuple[str | None, str | None], dict[str, None]] = defaultdict(dict)
    for loop in loops:
        if loop.status == "host":
            layer = f" ({layer_name(loop)})" if loop.layers else ""
            places[loop.reason, loop.remedy][loop.location + layer] = None
    lines = []
    for (reason, remedy), (first, *others) in places.items():
        listed = ", ".join([first, *(beside(other, first) for other in others)])
        lines.append(one_line(f"{listed} stay{'' if others else 's'} on the host: {reason}"))
        lines += wrapped(remedy, "  try: ") if remedy else []
    return lines


def count_loops(report: dict[str, Any], in_full: str = "without --run") -> str:
    """One line in place of the summary."""
    on_array = sum(loop["status"] == "array" for loop in report["loops"])
    on_host = len(report["loops"]) - on_array
    line = f"nests: {on_array} for the array, {on_host} on the host; {in_full}, each is listed"
    return "\n".join([line, *_notes(report)[:_NOTES_BEFORE_A_RUN]])
