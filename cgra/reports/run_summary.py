"""The few lines that a run prints: each nest, then the total."""

from typing import Any

from cgra.frontend.names import source_name
from cgra.reports.table import table

_HEADINGS = ("nest", "on array", "on host", "launches", "cycles", "host alone", "speedup")
_WHY_ON_HOST = (
    "  on host: a run-time check failed, or the array would be slower; see cgra-compile --explain"
)


def summarise_run(run: dict[str, Any], machine: str) -> str:
    """`run` is the report's "run" object."""
    scope = source_name(run["function"]) if run["function"] else "whole program"
    lines = _nest_table([nest for nest in run["nests"] if nest["on_array"] or nest["on_host"]])
    if run["calls"]:
        calls = f" in {run['calls']:,} calls" if run["calls"] > 1 else ""
        lines.append(
            f"{scope}: {run['cycles']:,} cycles{calls} on {machine}, "
            f"{_yardstick(run)}, speedup {_times(run['speedup'])}"
        )
        shares = [(part, cycles / run["cycles"]) for part, cycles in run["breakdown"].items()]
        lines.append("  " + ", ".join(f"{part} {share:.0%}" for part, share in shares if share))
    else:
        lines.append(
            f"{scope} was never called, so nothing was measured; if the IR was optimised, "
            "mark the function __attribute__((noinline))"
        )
    if run["engine"] == "rtl" and run["launches"]:
        lines.append("the Verilog agreed with the simulator, cycle for cycle")
    if run["exit_status"]:
        lines.append(f"the program exited with status {run['exit_status']}")
    if not run["verified"]:
        lines.append(f"NOT VERIFIED: {run['difference']}")
    elif run["tolerance"]:
        lines.append(
            f"verified against the host alone, to a relative error of {run['tolerance']:g}"
        )
    else:
        lines.append("verified against the host alone, bit for bit")
    return "\n".join(lines)


def _yardstick(run: dict[str, Any]) -> str:
    baseline, off = run["baseline_cycles"], run["offload_off_cycles"]
    return f"baseline {baseline:,}" if baseline <= off else f"{off:,} with offloading off"


def _times(speedup: float) -> str:
    return f"{speedup:.2f}x" if speedup < 10 else f"{speedup:,.1f}x"


def _nest_table(nests: list[dict[str, Any]]) -> list[str]:
    if not nests:
        return []
    counts = ("on_array", "on_host", "launches", "cycles", "offload_off_cycles")
    rows = []
    for nest in nests:
        name = nest["location"] or f"loop {nest['loop']}"
        rows.append([name, *(f"{nest[key]:,}" for key in counts), _times(nest["speedup"])])
    reasons = [_WHY_ON_HOST] if any(nest["on_host"] for nest in nests) else []
    return [*table(_HEADINGS, rows), *reasons]
