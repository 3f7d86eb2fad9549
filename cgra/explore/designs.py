"""A measured design: its estimates, its figures over all programs, and who beats it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from cgra.arch.fabric import build_fabric
from cgra.arch.machine import Machine
from cgra.explore.area import estimate_area
from cgra.explore.energy import estimate_energy
from cgra.explore.point import Measurement
from cgra.explore.study import Choice, Study


@dataclass(frozen=True)
class Design:
    name: str
    choice: Choice
    machine: Machine | None  # None if it cannot be built
    # These two are by program.
    measurements: tuple[Measurement, ...]
    energies_uj: tuple[float | None, ...]
    area_mm2: float | None = None

    @property
    def problem(self) -> Measurement | None:
        return next(
            (measurement for measurement in self.measurements if measurement.status != "ok"), None
        )

    @property
    def objectives(self) -> dict[str, float]:
        """Empty unless every program ran: a mean over fewer would flatter the design."""
        if self.problem or self.area_mm2 is None:
            return {}
        figures = [measurement.figures for measurement in self.measurements if measurement.figures]
        return {
            "speedup": geometric_mean(figure.speedup for figure in figures),
            "area": self.area_mm2,
            "energy": geometric_mean(filter(None, self.energies_uj)),
            "storage": sum(figure.storage_bits for figure in figures),
        }


def appraise(
    name: str, choice: Choice, machine: Machine, measurements: Sequence[Measurement], study: Study
) -> Design:
    fabric = build_fabric(machine)
    area = estimate_area(fabric, study.coefficients)
    energies = (
        sum(estimate_energy(measurement.figures.events, fabric, area, study.coefficients).values())
        if measurement.figures
        else None
        for measurement in measurements
    )
    return Design(name, choice, machine, tuple(measurements), tuple(energies), area.total)


def impossible(name: str, choice: Choice, reason: str, study: Study) -> Design:
    programs = len(study.programs)
    verdict = Measurement(status="invalid", reason=reason)
    return Design(name, choice, None, (verdict,) * programs, (None,) * programs)


def pareto_front(designs: Sequence[Design], cost: str) -> list[Design]:
    """Cheapest first, those that no other design matches in speedup and cost and beats in one."""
    ranked = [(found, design) for design in designs if (found := design.objectives)]
    ranked.sort(key=lambda pair: (pair[0][cost], -pair[0]["speedup"]))
    front, last = [], (math.nan, 0.0)
    for objectives, design in ranked:
        place = objectives[cost], objectives["speedup"]
        if place[1] > last[1] or place == last:
            front.append(design)
            last = place
    return front
