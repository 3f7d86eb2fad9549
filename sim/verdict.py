"""What a run's verification found, in words."""

from typing import Any


def verdict_lines(run: dict[str, Any]) -> list[str]:
    """`run` is the report's "run" object."""
    if not run["verified"]:
        return [f"NOT VERIFIED: {run['difference']}"]
    verified, tally = "verified against the host alone", run.get("regrouped") or {}
    if not tally and run["tolerance"]:
        return [
            f"{verified}, to a relative error of {run['tolerance']:g}; "
            "compile it again for a stricter check"
        ]
    if not any(tally.values()):
        return [f"{verified}, bit for bit"]
    lines = [f"{verified}: regrouped results within their rounding, all else bit for bit"]
    unchecked = []
    if results := tally["unbounded"]:
        unchecked.append(f"{results:,} result{'s' * (results > 1)}")
    if launches := tally["unchecked_launches"]:
        unchecked.append(f"{launches:,} launch{'es' * (launches > 1)}")
    if unchecked:
        lines.append(
            f"  not checked: {' and '.join(unchecked)}, where regrouping has no bound; "
            f"numbers there are within a relative {tally['largest_gap']:.1g} of the host's"
        )
    return lines
