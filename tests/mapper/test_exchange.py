import json
import random
from pathlib import Path

import pytest

from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.commands.compile import main as compile_command
from cgra.driver.graph_only import map_graph_files
from cgra.driver.options import Options
from cgra.mapper.dot import to_dot
from cgra.mapper.exchange import read_mappings, to_json
from cgra.mapper.search import map_graph
from cgra.reports.graph_summary import summarise_graphs
from tests.mapper.sample_graphs import fir, tangle

MACHINE = load_machine("16pe")
FABRIC = build_fabric(MACHINE)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("graphs") / "tangle.dot"
    path.write_text(to_dot(tangle(3)))
    return path


@pytest.fixture(scope="module")
def mapped(source):
    return map_graph_files([source], MACHINE, Options())


@pytest.fixture
def edited(mapped, tmp_path):
    def edited(change):
        document = json.loads(mapped.mappings.to_json())
        change(document["kernels"][0])
        (tmp_path / "m.json").write_text(json.dumps(document))
        return tmp_path / "m.json"

    return edited


def test_a_graph_alone_is_mapped_and_reported(mapped):
    (loop,) = mapped.report["loops"]
    assert (loop["ops"], loop["ii"]) == (26, max(loop["res_mii"], loop["rec_mii"]))
    assert "(proved optimal)" in summarise_graphs(mapped.report)
    assert [panel.configuration.ii for panel in mapped.panels] == [loop["ii"]]


def test_a_mapping_reads_back_equal(mapped, edited):
    kernels = read_mappings(edited(lambda kernel: None), FABRIC)
    assert kernels == mapped.mappings.finished
    assert to_json(kernels, FABRIC) == mapped.mappings.to_json()


def without_routes(kernel):
    kernel["mapping"] = {key: kernel["mapping"][key] for key in ("ii", "times", "tiles", "helpers")}


def test_a_placement_without_routes_is_routed_as_it_is(source, mapped, edited):
    result = map_graph_files([source], MACHINE, Options(seed=9), imported=edited(without_routes))
    ours, theirs = mapped.mappings.finished[0][1], result.mappings.finished[0][1]
    assert (theirs.times, theirs.tiles, theirs.filled) == (ours.times, ours.tiles, False)


def too_early(kernel):
    without_routes(kernel)
    kernel["mapping"]["times"] = [
        time % kernel["mapping"]["ii"] for time in kernel["mapping"]["times"]
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (too_early, "too soon|late"),
        (lambda kernel: kernel["mapping"].update(ii="x"), r"kernels\[0\].mapping.ii: .*integer"),
        (lambda kernel: kernel["mapping"].update(tile=[]), r"kernels\[0\].mapping.tile"),
        (lambda kernel: kernel["mapping"]["tiles"].pop(), "a time and a tile for each"),
        (lambda kernel: kernel["mapping"].update(rotating={"0": 99}), "m.json: the mapping of"),
    ],
)
def test_a_wrong_mapping_is_refused(edited, change, message):
    with pytest.raises(InputError, match=message):
        read_mappings(edited(change), FABRIC)


def test_a_mapping_of_another_graph_is_refused(edited, tmp_path):
    (tmp_path / "fir.dot").write_text(to_dot(fir(1, 2)))
    with pytest.raises(InputError, match="tangle3 is not one that this compilation makes"):
        map_graph_files([tmp_path / "fir.dot"], MACHINE, Options(), imported=edited(lambda _: None))


def test_damaged_numbers_are_checked_or_refused(edited):
    rng, refused = random.Random(0), 0

    def numbers(value):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for key, item in items:
            if isinstance(item, dict | list):
                yield from numbers(item)
            elif isinstance(item, int):
                yield value, key

    def damage(kernel):
        holder, key = rng.choice(list(numbers(kernel)))
        holder[key] = rng.choice([-2, -1, 0, 1, 3, 17, 1 << 40])

    for _ in range(150):
        try:
            read_mappings(edited(damage), FABRIC)
        except InputError:
            refused += 1
    assert refused > 90


SCALE = """
#include <stdio.h>
int x[200], y[200];
__attribute__((noinline)) void kernel(int n) {
  for (int i = 0; i < n; i++) y[i] = (3 * x[i] + i) ^ (x[i] >> 2);
}
int main(int argc, char **argv) {
  for (int i = 0; i < 200; i++) x[i] = i * i;
  kernel(199 + argc);
  printf("%d\\n", y[199]);
}
"""


def test_a_program_runs_with_a_mapping_made_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.c").write_text(SCALE)
    flags = ["scale.c", "--arch", "16pe", "--function", "kernel", "--offload", "always"]
    assert compile_command([*flags, "--export-mapping", "m.json"]) == 0

    theirs = [
        (graph, map_graph(graph, FABRIC, seed=5, ii=mapping.ii + 2))
        for graph, mapping in read_mappings("m.json", FABRIC)
    ]
    document = json.loads(to_json(theirs, FABRIC))
    for kernel in document["kernels"]:
        without_routes(kernel)
    Path("m.json").write_text(json.dumps(document))
    assert compile_command([*flags, "--import-mapping", "m.json", "--run", "--report", "r"]) == 0
    report = json.loads(Path("r").read_text())
    assert report["loops"][0]["ii"] in [mapping.ii for _, mapping in theirs]
    assert report["run"]["verified"] and report["run"]["launches"] == 1
