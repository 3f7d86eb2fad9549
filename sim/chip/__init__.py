"""The chip, cycle by cycle: controllers, DMA, scratchpads and PEs, run from their bits alone."""

from cgra.sim.chip.activity import Activity, Span
from cgra.sim.chip.launch import ENGINES, Chip, LaunchResult

__all__ = ["ENGINES", "Activity", "Chip", "LaunchResult", "Span"]
