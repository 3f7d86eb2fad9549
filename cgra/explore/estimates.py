"""The area and energy estimates of one machine and run, as JSON and as a few lines."""

from typing import TYPE_CHECKING, Any

from cgra.arch.fabric import Fabric
from cgra.explore.area import estimate_area
from cgra.explore.coefficients import Coefficients
from cgra.explore.energy import count_events, estimate_energy

if TYPE_CHECKING:
    from cgra.sim.run import RunResult

_SENTENCES = {"area_mm2": "estimated area: {} mm2", "energy_uj": "estimated energy: {} uJ"}


def estimates_report(
    fabric: Fabric, coefficients: Coefficients, run: "RunResult | None"
) -> dict[str, Any]:
    area = estimate_area(fabric, coefficients)
    parts = {"area_mm2": area.parts}
    if run is not None:
        events = count_events(run.report, run.activity, fabric)
        parts["energy_uj"] = estimate_energy(events, fabric, area, coefficients)
    return {name: {"total": sum(each.values()), "parts": each} for name, each in parts.items()}


def summarise_estimates(estimates: dict[str, Any]) -> str:
    lines = []
    for name, estimate in estimates.items():
        total, parts = estimate["total"], estimate["parts"]
        lines.append(_SENTENCES[name].format(f"{total:,.2f}" if total >= 1 else f"{total:.3g}"))
        largest = sorted(filter(parts.get, parts), key=parts.get, reverse=True)
        shares = (f"{part.replace('_', ' ')} {parts[part] / total:.0%}" for part in largest)
        lines.append(f"  {', '.join(shares)}")
    return "\n".join(lines)
