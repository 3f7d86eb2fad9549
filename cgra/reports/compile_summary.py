"""What a compilation prints: where each nest runs, and how well it uses the array."""

from typing import Any

from cgra.frontend.names import source_name
from cgra.reports.table import table

_HEADINGS = ("nest", "place", "ops", "copies", "II", "bound", "clusters", "PE use", "stored bits")


def summarise_compilation(report: dict[str, Any], explain: bool = False) -> str:
    """With `explain`, also what bounds each II and what the host checks before a launch."""
    if not report["loops"]:
        return "there are no loops to offload"
    rows, remarks = [], []
    for loop in report["loops"]:
        name = f"{source_name(loop['function'])} {loop['location']}"
        if loop["status"] == "host":
            rows.append([name, "host"])
            remarks.append(f"{loop['location']} stays on the host: {loop['reason']}")
            continue
        for number, kernel in enumerate(loop["kernels"]):
            label = [f"  and {kernel['location']}", ""] if number else [name, "array"]
            rows.append([*label, *_figures(kernel, loop["clusters"])])
        remarks += _explanation(loop) if explain else []
    lines = table(_HEADINGS, rows, left=2) + remarks
    config = report["config"]
    if config["plain_bits"]:
        saved = 1 - config["stored_bits"] / config["plain_bits"]
        lines.append(
            f"contexts: {config['stored_bits']:,} bits stored, {saved:.0%} below "
            f"{config['plain_bits']:,} plain; similarity {config['similarity']:.0%}"
        )
    return "\n".join(lines)


def _figures(kernel: dict[str, Any], clusters: int) -> list[str]:
    bound = max(kernel["res_mii"], kernel["rec_mii"])
    counts = (kernel["ops"], kernel["copies"], kernel["ii"], bound, clusters)
    return [*map(str, counts), f"{kernel['pe_use']:.0%}", f"{kernel['stored_bits']:,}"]


def _explanation(loop: dict[str, Any]) -> list[str]:
    lines = [
        f"{loop['location']}: about {loop['predicted_cycles']:,} cycles on the array "
        f"and {loop['predicted_host_cycles']:,} on the host"
    ]
    for number, version in enumerate([loop, *loop["fallbacks"]]):
        lead = "otherwise, " if number else ""
        checks = "; ".join(version["checks"])
        lines.append(
            f"  {lead}if {checks}:" if checks else f"  {lead or 'always'}".rstrip(", ") + ":"
        )
        for kernel in version["kernels"]:
            memory = ", reaching main memory directly" if kernel["direct"] else ""
            lines.append(
                f"    {kernel['location']} at II {kernel['ii']}{memory}. {kernel['bound']}"
            )
    if [loop, *loop["fallbacks"]][-1]["checks"]:
        lines.append(
            "  otherwise on the host" + "".join(f": {note}" for note in loop["notes"][-1:])
        )
    return lines
