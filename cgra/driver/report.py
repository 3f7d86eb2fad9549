"""What a compilation did, as the JSON report's "loops" and "config"."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from cgra.arch.context import Configuration
from cgra.arch.fabric import Fabric
from cgra.driver.declines import decline_entry
from cgra.driver.figures import config_figures, kernel_figures
from cgra.driver.nests import Outcome
from cgra.driver.offload import Built
from cgra.lift.variables import Variables
from cgra.lift.wording import Wording
from cgra.plan.steps import MappedKernel, Phase, clusters_of

_NO_KERNEL = dict.fromkeys(("ops", "ii", "res_mii", "rec_mii", "copies", "clusters", "schedule"))


def compile_report(
    outcomes: Sequence[Outcome], fabric: Fabric, printed: Sequence[str] = ()
) -> dict[str, Any]:
    """`printed` are the inputs as they were read, from which messages take their names."""
    built = [version for outcome in outcomes for version in outcome.versions]
    configurations = [each for version in built for each, _ in version.configurations]
    config = config_figures(configurations, fabric)
    inputs = [Variables(text) for text in printed]
    loops = [
        _loop(outcome, fabric, Wording(outcome.region or outcome.site, inputs))
        for outcome in outcomes
    ]
    for number, loop in enumerate(loops):
        loop["parent"] = _parent(outcomes, number)
    return {"loops": loops, "config": config}


def _parent(outcomes: Sequence[Outcome], number: int) -> int | None:
    inner = outcomes[number].site.loop
    return next(
        (n for n in reversed(range(number)) if inner in outcomes[n].site.loop.children), None
    )


def _loop(outcome: Outcome, fabric: Fabric, worded: Wording) -> dict[str, Any]:
    entry = {
        "function": outcome.site.function,
        "location": outcome.site.location,
        "inlined": [asdict(call) for call in outcome.site.inlined],
        "remedy": outcome.remedy,
        "region": list(outcome.members) or None,
    }
    if not outcome.versions:
        return {**entry, "status": "host", "reason": worded(outcome.reason or ""), **_NO_KERNEL}
    main, *fallbacks = (_version(built, fabric, worded) for built in outcome.versions)
    return {
        **entry,
        "status": "array",
        "reason": None,
        **main,
        "fallbacks": fallbacks,
        "notes": list(map(worded, outcome.notes)),
        "declines": [decline_entry(decline, worded) for decline in outcome.declines],
    }


def _version(built: Built, fabric: Fabric, worded: Wording) -> dict[str, Any]:
    """With the figures of its busiest kernel at the top."""
    version = built.version
    kernels = [_kernel(*configuration, fabric) for configuration in built.configurations]
    busiest = max(range(len(kernels)), key=lambda n: built.configurations[n][1].cycles)
    return {
        **{key: value for key, value in kernels[busiest].items() if key != "location"},
        "clusters": clusters_of(version.plan),
        "schedule": version.schedule,
        "predicted_cycles": round(version.cycles),
        "predicted_host_cycles": round(version.host_cycles),
        "checks": list(dict.fromkeys(worded(check.reason) for check in version.checks)),
        "kernels": kernels,
    }


def _kernel(configuration: Configuration, phase: Phase, fabric: Fabric) -> dict[str, Any]:
    mapped = phase.work
    assert isinstance(mapped, MappedKernel)
    return {
        "location": phase.band.root.location,
        **kernel_figures(mapped.lowered.graph, mapped.mapping, configuration, fabric),
        "copies": mapped.copies,
        "unroll": list(phase.tiling.unroll),
        "grid": list(phase.tiling.grid),
        "tile": list(phase.tiling.caps),
        "direct": phase.is_direct,
    }
