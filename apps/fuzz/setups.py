"""The machine, input form and options under which a seed's program is tried."""

import shutil
from collections.abc import Sequence

from apps.fuzz.check import Setup
from apps.fuzz.expressions import Dice
from cgra.driver.options import PASSES

MACHINES = ("1024pe", "1024pe", "64pe", "16pe")
_CLANGS = ("clang-14", "clang-19")
_LEVELS = ("-O0", "-O1", "-O2", "-O3 -g")

# Any combination of these is a valid change to each of MACHINES.
_VARIATIONS: dict[str, tuple[object, ...]] = {
    "links.topology": ("torus", "diagonal", "one_hop"),
    "links.tracks": (2,),
    "links.latency": (2,),
    "pe.registers": (8, 32),
    "pe.read_ports": (2, 3),
    "pe.write_ports": (1, 3),
    "pe.rotating_registers": (False,),
    "pe.contexts": (16, 128),
    "pe.immediate_bits": (10, 12),
    "pe.forwards_while_computing": (False,),
    "pe_types.floating.where": ("all", "left"),
    "pe_types.divider": ("null", "{where: 1}"),
    "latency.integer": (2,),
    "latency.multiply": (1, 4),
    "latency.float": (1, 5),
    "memory_units.count": (5, 12),
    "memory_units.direct": (0, 1),
    "memory_units.streams": (False,),
    "scratchpad.size": ("4KiB", "24KiB"),
    "scratchpad.banks": (1, 4, 32),
    "scratchpad.latency": (1, 4),
    "main_memory.latency": (1, 100),
    "main_memory.lines_per_cycle": (4,),
    "dma.dimensions": (1, 2),
    "dma.multicast": (False,),
    "dma.queue": (1, 4),
    "dma.port_bytes": (8,),
    "controller.registers": (64,),
    "controller.loop_levels": (1, 2),
    "controller.configurations": (1, 2),
}


def installed_forms() -> list[str]:
    """C half of the time, and otherwise IR from each clang that is here."""
    forms = [f"{clang} {level}" for clang in _CLANGS if shutil.which(clang) for level in _LEVELS]
    return ["c"] * max(len(forms), 1) + forms


def choose_setup(seed: int, machines: Sequence[str], forms: Sequence[str], vary: bool) -> Setup:
    dice = Dice(f"setup {seed}")
    machine, form = dice.choice(machines), dice.choice(forms)
    if not vary:
        return Setup(machine, form)
    keys = dice.sample(list(_VARIATIONS), dice.randint(1, 4))
    overrides = tuple(f"{key}={dice.choice(_VARIATIONS[key])}" for key in keys)
    return Setup(machine, form, overrides, tuple(name for name in PASSES if dice.chance(0.1)))
