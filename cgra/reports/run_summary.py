"""What a run prints: where its cycles went, the costliest first, and then the total."""

from collections.abc import Sequence
from typing import Any

from cgra.arch.loops import LoopEntry
from cgra.frontend.names import source_name
from cgra.reports.costs import Cause, Cost, percent, run_costs
from cgra.reports.plain import wrapped
from cgra.reports.table import table
from cgra.sim.verdict import verdict_lines

_HEADINGS = ("share", "cycles", "loop or function", "on array", "on host", "speedup", "why")
_TEXT_COLUMNS = (2, 6)
# The shares of the run from which the host's code gets a row, and any row its causes.
_LISTED, _EXPLAINED = 0.01, 0.03
_MOST_HOST_ROWS = 12
_INDENT = " " * 7


def summarise_run(run: dict[str, Any], machine: str, loops: Sequence[LoopEntry] = ()) -> str:
    """`run` is the report's "run" object. The causes come from `loops`."""
    scope = source_name(run["function"]) if run["function"] else "whole program"
    costs = run_costs(run, loops)
    lines = _cost_table(costs, run["cycles"]) if costs else []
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
    return "\n".join([*lines, *verdict_lines(run)])


def _yardstick(run: dict[str, Any]) -> str:
    baseline, off = run["baseline_cycles"], run["offload_off_cycles"]
    return f"baseline {baseline:,}" if baseline <= off else f"{off:,} with offloading off"


def _times(speedup: float) -> str:
    return f"{speedup:.2f}x" if speedup < 10 else f"{speedup:,.1f}x"


def _cost_table(costs: Sequence[Cost], total: int) -> list[str]:
    """Every nest has a row. A cause is spelt out under the first row that has it."""
    on_host = [cost for cost in costs if not cost.nest]
    listed = [cost for cost in on_host[:_MOST_HOST_ROWS] if cost.cycles >= _LISTED * total]
    listed = listed or on_host[:1]
    rest = on_host[len(listed) :] if len(on_host) > len(listed) + 1 else []
    numbers: dict[Cause, int] = {}
    rows: list[list[str]] = []
    notes: dict[int, list[str]] = {}  # by the number of rows above them
    for cost in (cost for cost in costs if not any(cost is other for other in rest)):
        causes = [*cost.refusals, *(cost.causes if cost.cycles >= _EXPLAINED * total else ())]
        new = [cause for cause in causes if cause not in numbers]
        numbers |= {cause: number for number, cause in enumerate(new, len(numbers) + 1)}
        why = " ".join(f"[{numbers[cause]}]{_count(cost, cause)}" for cause in causes)
        rows.append([*_amount(cost.cycles, total), cost.name, *_runs(cost.nest), why])
        for function, cycles in cost.library.most_common():
            if cycles >= _LISTED * total:
                rows.append([*_amount(cycles, total), f"  of which {function}"])
        notes[len(rows)] = [line for cause in new for line in _note(cause, numbers)]
    if rest:
        cycles = sum(cost.cycles for cost in rest)
        rows.append([*_amount(cycles, total), f"{len(rest)} more on the host"])
    headings = _HEADINGS if numbers else _HEADINGS[:-1]
    lines = enumerate(table(headings, rows, left=_TEXT_COLUMNS))
    return [text for number, line in lines for text in (line, *notes.get(number, ()))]


def _amount(cycles: int, total: int) -> list[str]:
    return [percent(cycles, total), f"{cycles:,}"]


def _runs(nest: dict[str, Any] | None) -> list[str]:
    if nest is None:
        return ["", "always", ""]
    return [f"{nest['on_array']:,}", f"{nest['on_host']:,}", _times(nest["speedup"])]


def _count(cost: Cost, cause: Cause) -> str:
    """How often a refusal happened, unless the row says that already."""
    count = cost.refusals.get(cause)
    if count is None or cost.nest is None:
        return ""
    is_plain = len(cost.refusals) == 1 and count == (cost.nest["on_host"] or cost.nest["on_array"])
    return "" if is_plain else f" ({count:,})"


def _note(cause: Cause, numbers: dict[Cause, int]) -> list[str]:
    mark = f"{_INDENT}[{numbers[cause]}] "
    first = next(other for other in numbers if other.remedy == cause.remedy)
    if cause.remedy and first != cause:
        return wrapped(f"{cause.text}; see [{numbers[first]}]", mark)
    remedy = wrapped(cause.remedy, " " * len(mark) + "try: ") if cause.remedy else []
    return [*wrapped(cause.text, mark), *remedy]
