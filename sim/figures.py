"""The figures of a run: its cycles, where they went, and its speedup."""

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from cgra.arch import abi
from cgra.arch.errors import RunError
from cgra.arch.package import Package
from cgra.sim.host import Host

if TYPE_CHECKING:
    from cgra.sim.chip import Chip

# Hears of each measured launch before it runs: the chip, and the cycles measured so far.
Watcher = Callable[["Chip", int], None]
_CHIP_PARTS = ("config", "dma", "compute", "stall", "sync")


class Launcher:
    """Passes the host's launches to the chip, and keeps account of the measured ones by nest."""

    def __init__(
        self, package: Package, host: Host, options: dict[str, Any], watch: Watcher | None
    ) -> None:
        self._package = package
        self._host = host
        self._options = options
        self._watch = watch
        self._nest_at = {image.address: image.nest for image in package.images}
        self.launches: Counter[int] = Counter()
        self.cycles: dict[int, Counter[str]] = {}
        # A program that never launches is spared the loading of the default engine. One that was
        # asked for by name must say if it cannot run.
        self.chip = None if options["engine"] == "compiled" else self._new_chip()
        host.on_launch = self._launch

    def close(self) -> None:
        self._host.on_launch = None  # or the two would keep each other, and the memory, alive
        if self.chip:
            self.chip.close()
        self.chip = None  # it holds the run's 2 GiB of addresses

    def _new_chip(self) -> "Chip":
        from cgra.sim.chip import Chip

        return Chip(self._package.machine, self._host.memory.bytes, **self._options)

    def _launch(self, launch: abi.Launch, cycle_limit: int) -> int:
        if launch.program not in self._nest_at:
            raise RunError(f"a launch of {launch.program:#x}, where there is no cluster program")
        self.chip = self.chip or self._new_chip()
        nest = self._nest_at[launch.program]
        if self._watch and self._host.is_measuring:
            self._watch(self.chip, self._host.measured_cycles)
        try:
            result = self.chip.launch(launch, cycle_limit)
        except RunError as error:
            raise RunError(f"{_nest_name(self._package, nest)}: {error}") from None
        if self._host.is_measuring:
            self.launches[nest] += 1
            self.cycles.setdefault(nest, Counter()).update(result.breakdown)
        return result.cycles


def run_figures(
    package: Package, host: Host, reference: Host, baseline_cycles: int, launcher: Launcher
) -> dict[str, Any]:
    """The keys of the report's "run" that count cycles."""
    # What our own passes gain on the host is no merit of the array's.
    yardstick = min(baseline_cycles, reference.measured_cycles)
    return {
        "baseline_cycles": baseline_cycles,
        **_figures(host.measured_cycles, reference.measured_cycles, yardstick),
        "launches": launcher.launches.total(),
        "breakdown": _breakdown(host.measured_cycles, sum(launcher.cycles.values(), Counter())),
        "nests": _nests(package, host, reference, launcher),
    }


def _nest_name(package: Package, nest: int) -> str:
    loops = package.report.get("loops", [])
    loop = loops[nest] if nest < len(loops) else {}
    return f"the nest at {loop['location']}" if loop.get("location") else f"nest {nest}"


def _figures(cycles: int, cycles_off: int, yardstick: int) -> dict[str, Any]:
    speedup = yardstick / cycles if cycles else 1.0
    return {"cycles": cycles, "offload_off_cycles": cycles_off, "speedup": speedup}


def _breakdown(cycles: int, on_chip: Counter[str]) -> dict[str, int]:
    parts = {part: int(on_chip[part]) for part in _CHIP_PARTS}
    return {"host": cycles - sum(parts.values())} | parts


def _nests(
    package: Package, host: Host, reference: Host, launcher: Launcher
) -> list[dict[str, Any]]:
    loops = package.report.get("loops", [])
    nests = []
    for nest in sorted({nest for _, _, nest in host.program.marks}):
        counts, cycles_off = host.nests[nest], int(reference.nests[nest]["cycles"])
        cycles = int(counts["cycles"])
        nests.append(
            {
                "loop": nest,
                "location": loops[nest].get("location") if nest < len(loops) else None,
                "on_array": int(counts["entered"] - counts["on_host"]),
                "on_host": int(counts["on_host"]),
                "launches": launcher.launches[nest],
                **_figures(cycles, cycles_off, cycles_off),
                "breakdown": _breakdown(cycles, launcher.cycles.get(nest, Counter())),
            }
        )
    return nests
