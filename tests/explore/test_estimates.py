import re

import numpy as np
import pytest
import yaml

from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.ops import OPS
from cgra.explore.area import estimate_area
from cgra.explore.coefficients import SHIPPED, Coefficients, load_coefficients
from cgra.explore.energy import Events, count_events, estimate_energy
from cgra.sim.chip import Activity

FABRIC = build_fabric(load_machine("16pe"))
BUSY = Events(9, 9, dict.fromkeys(OPS, 9), *[9] * 8)


def totals(coefficients, events=BUSY):
    area = estimate_area(FABRIC, coefficients)
    return area.total, sum(estimate_energy(events, FABRIC, area, coefficients).values())


def test_every_coefficient_has_a_source_and_an_effect():
    written, shipped = yaml.safe_load(SHIPPED.read_text()), load_coefficients()
    for position, section in enumerate(("area", "energy")):
        for name, entry in written[section].items():
            assert entry["source"] in written["sources"]
            doubled = getattr(shipped, section) | {name: 2 * entry["value"]}
            changed = Coefficients(**vars(shipped) | {section: doubled})
            assert totals(changed)[position] > totals(shipped)[position], name


def test_energy_by_hand():
    shipped = load_coefficients()
    events = Events(0, 1000, {"mul32": 10, "fmul64": 1}, main_memory_lines=2)
    energy = estimate_energy(events, FABRIC, estimate_area(FABRIC, shipped), shipped)
    picojoules = {part: 1e6 * value for part, value in energy.items() if value}
    arithmetic = 10 * 3.1 + 4 * 3.7 + 11 * 64 * 0.009
    expected = {"arithmetic": arithmetic, "main_memory": 2 * 16 * 640, "host": 70_000}
    assert picojoules == pytest.approx(expected)


def test_a_long_link_and_a_copy_between_clusters_are_counted_as_such():
    fabric = build_fabric(load_machine("16pe", ["links.topology=torus"]))
    words = np.zeros((1, len(fabric.links)), int)
    words[0, next(x.index for x in fabric.links if (x.source, x.target) == (0, 3))] = 5
    lines = {"launch": 1, "fetch": 2, "write_back": 4, "send": 8, "direct": 16}
    others = [np.zeros(1, int)] * 6
    activity = Activity(np.zeros((1, 1, len(OPS)), int), words, *others, lines, ())
    events = count_events({"cycles": 9, "breakdown": {"host": 4}}, activity, fabric)
    assert events == Events(9, 4, {}, 5, 15, main_memory_lines=23, scratchpad_lines=22)


def test_a_file_changes_some_coefficients(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("area:\n  flip_flop: 2\n  sram_bit: {value: 0.1, source: ours}\n")
    assert load_coefficients(path).area == load_coefficients().area | {
        "flip_flop": 2,
        "sram_bit": 0.1,
    }
    for text, message in {
        "area:\n  flipflop: 2": "mine.yaml:2: area.flipflop: unknown key; did you mean 'flip_flop'",
        "energy: {integer: -1}": "mine.yaml:1: energy.integer: expected a number",
    }.items():
        path.write_text(text)
        with pytest.raises(InputError, match=re.escape(message)):
            load_coefficients(path)
