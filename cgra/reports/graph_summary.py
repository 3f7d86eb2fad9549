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
    return "\n".join([*lines, f"mapping took {report['seconds']['mapping']:.2f} s"])
