"""Models on the array, from Python, from the commands and in studies."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from models.support import assert_agrees, random, saved

import cgra
from apps.models import networks
from apps.models.networks import Builder
from cgra.commands import compile, sim
from cgra.explore.measure import measure
from cgra.explore.point import Point
from cgra.explore.run import Exploration
from cgra.explore.study_file import read_study

QUICK = {"effort": 0.02, "disable": "similarity,reschedule"}


@pytest.mark.parametrize(
    ("model", "name", "shape", "heaviest"),
    [
        (lambda: networks.convnet(16, (8, 32)), "image", (1, 3, 16, 16), "conv2"),
        (lambda: networks.transformer(64, heads=1), "x", (1, 16, 64), "widen"),
    ],
    ids=["convnet", "transformer"],
)
def test_a_network_agrees_with_onnx_runtime_and_gains(model, name, shape, heaviest, tmp_path):
    inputs = {name: random(*shape)}
    result = cgra.compile(saved(model(), tmp_path), "1024pe", **QUICK).infer(**inputs)
    assert_agrees(result.value, model(), inputs)
    assert result.report["run"]["speedup"] >= 60
    assert [x["status"] for x in result.report["loops"] if x["layers"] == [heaviest]][-1] == "array"


def lookup():
    net = Builder()
    rows = net.node("Gather", net.weight(50, 64), net.input("ids:0", ["n"], "int64"), name="embed")
    return net.model(net.node("Relu", rows, name="out/y"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lookup")
    path, flags = saved(lookup(), folder, "NET.ONNX"), ["--arch", "16pe", "--size", "n=3"]
    outputs = ["-o", str(folder / "net.cgra"), "--emit-c", str(folder / "model.c")]
    assert compile.main([str(path), *flags, *outputs]) == 0
    return folder / "net.cgra"


def test_a_stored_package_runs_on_npz_files(stored, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    inputs = {"ids:0": np.array([49, -50, 7])}
    np.savez("in.npz", **inputs)
    assert sim.main([str(stored), "--input", "in.npz", "--output", "o.npz", "--report", "r"]) == 0
    with np.load("o.npz") as outputs:
        assert_agrees(dict(outputs), lookup(), inputs)
    assert "in Relu out/y" in capsys.readouterr().err
    report = json.loads(Path("r").read_text())
    assert [layer["name"] for layer in report["layers"]] == ["embed", "out/y"]
    line = int(report["loops"][-1]["location"].removeprefix("model.c:"))
    assert "for (" in stored.with_name("model.c").read_text().split("\n")[line - 1]
    assert sim.main([str(stored)]) == 0
    assert "no --input was given" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": [1, 50, 2]}, "in.npz: layer 'embed' (Gather): an index is outside -50 to 49"),
        ({"arr_0": [1, 2]}, "has the shape [2], but the model was compiled for [3]"),
        ({"arr_0": [1.0, 2.0, 3.0]}, "must be an array of int64, not of float64"),
        ({"ids": [1, 2, 3]}, "'ids' is no input; the model takes 'ids:0'"),
        ({}, "input 'ids:0' is missing"),
    ],
)
def test_wrong_inputs_are_refused(arrays, message, stored, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", **arrays)
    assert sim.main([str(stored), "--input", "in.npz", "--output", "out.npz"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("out.npz").exists()


def test_python_compiles_for_the_shapes_that_it_is_given(stored, tmp_path):
    program = cgra.compile(saved(lookup(), tmp_path), "16pe")
    with pytest.raises(cgra.InputError, match="--size n=N"):
        program.save(tmp_path / "net.cgra")
    with pytest.raises(cgra.InputError, match="run it with infer"):
        program.run()
    assert program.infer([4]).value["out/y"].shape == (1, 64)
    outputs = program.infer([4, 5, 6]).value
    program.save(tmp_path / "net.cgra")
    assert (tmp_path / "net.cgra").read_bytes() == stored.read_bytes()
    assert np.array_equal(cgra.load(stored).infer([4, 5, 6]).value["out/y"], outputs["out/y"])


def test_a_study_measures_a_model_at_each_size(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(lookup(), tmp_path)
    np.savez("in.npz", [1, 99])
    Path("study.yaml").write_text(
        "machine: 16pe\noptions: {function: kernel}\n"
        "programs: [net.onnx, {name: given, inputs: [net.onnx], input: in.npz}]\n"
        "sweep: {options.sizes: [n=1, n=2]}\n"
    )
    study = read_study(Path("study.yaml"))
    exploration = Exploration(study, None, None)

    def measured(design, program):
        options = study.options((design,), study.programs[program])
        workload = exploration._workload(study.programs[program], options)
        return measure(
            Point(pickle.loads(pickle.dumps(workload)), study.machine((design,)), options)
        )

    assert measured(0, 0).figures.baseline_cycles < measured(1, 0).figures.baseline_cycles
    assert "an index is outside" in measured(1, 1).reason


def test_without_the_extra_the_message_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setattr("cgra.driver.models.find_spec", lambda name: None)
    with pytest.raises(cgra.InputError, match=r"pip install 'cgra\[onnx\]'"):
        cgra.compile(tmp_path / "net.onnx")
