"""What mapping the graphs of DOT files prints."""

from typing import Any


def summarise_graphs(report: dict[str, Any]) -> str:
    lines = []
    for loop in report["loops"]:
        proof = "proved optimal" if loop["optimal"] else "not proved optimal"
        lines += [
            f"{loop['function']}: {loop['ops']} operations at II {loop['ii']} ({proof}), "
            f"{loop['stages']} stages, {loop['pe_use']:.0%} of the PEs' slots, checked",
            f"  {loop['bound']}",
            f"  contexts: {loop['stored_bits']:,} bits stored, {loop['plain_bits']:,} plain",
        ]
    return "\n".join(lines)


def summarise_time(report: dict[str, Any], waited: float) -> str:
    mapping = report["seconds"]["mapping"]
    return f"took {waited:.2f} s, of which {mapping:.2f} s in scheduling, placement and routing"
