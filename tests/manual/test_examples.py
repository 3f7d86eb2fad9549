"""Every page's code blocks, run in order in one folder, as a reader would type them.

A block that names its file is saved under that name. What a page takes for granted, such as
`app.c`, comes from `GIVEN` and `python_names`. The few commands that take minutes, or that need
other machines, are in `NOT_RUN`; test_references.py still checks their flags and paths.
"""

import re
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from manual.pages import PAGES, ROOT, blocks, run

import cgra
from apps.models.networks import Builder
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.explore.coefficients import load_coefficients
from cgra.explore.study_file import read_study
from cgra.mapper.dialects import read_dot

NOT_RUN = re.compile(r"make |pip |python -m apps\.|cmake |ctest |CC=|dask |cgra-dse |.*\byosys ")

APP = """
int a[4096];
int main(void) { for (int i = 0; i < 4096; i++) a[i] = a[i] * 3 + i; }
"""


def first_block(page, language):
    return next(block.code for block in blocks(page) if block.language == language)


@cache
def app_package():
    Path("app.c").write_text(APP)
    cgra.compile("app.c", "16pe", offload="always").save("app.cgra")
    return Path("app.cgra").read_bytes()


def save_image(path):
    image = np.zeros((256, 256, 4), np.uint8)
    np.savez(path, image, image)


def save_model(path):
    net = Builder()
    onnx.save(net.model(net.node("Relu", net.input("image", ["batch", 3, 32, 32]), name="y")), path)


# By the name under which a command or an example uses it, unless the page has made it.
GIVEN = {
    "app.c": lambda path: path.write_text(APP),
    "app.cgra": lambda path: path.write_bytes(app_package()),
    "saxpy.c": lambda path: path.write_text(first_block("python", "c")),
    "graph.dot": lambda path: shutil.copy(ROOT / "apps/fuzz_readers/samples/foreign.dot", path),
    "blur.cl": lambda path: shutil.copy(ROOT / "apps/opencl/blur.cl", path),
    "in.npz": save_image,
    "net.onnx": save_model,
    r"build/explore/pareto/d\d+.yaml": lambda path: path.write_text("extends: 16pe"),
}


def python_names():
    x, y = np.ones((2, 20_000), np.float32)
    a, b, c = np.ones((3, 16, 16), np.float32)
    return {"cgra": cgra, "x": x, "y": y, "m": 16, "n": 16, "p": 16, "a": a, "b": b, "c": c}


def provide(code):
    for pattern, make in GIVEN.items():
        for name in re.findall(rf"(?<![\w/]){pattern}\b", code):
            if not Path(name).exists():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                make(Path(name))


def read_fragment(block):
    """A file that the page shows and no command uses."""
    path = Path(f"fragment.{block.language}")
    path.write_text(block.code)
    if block.language == "dot":
        read_dot(path, build_fabric(load_machine("16pe")))
    elif "programs:" in block.code:
        for name in re.findall(r"[\w/]+\.(?:c|cl|ll|onnx|pgm|npz)\b", block.code):
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).touch()
        read_study(path)
    elif re.match("area:|energy:", block.code):
        load_coefficients(path)
    else:
        load_machine(path)


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Follows a page, and returns the variables of its Python examples."""
    monkeypatch.chdir(tmp_path)
    for folder in "apps", "arch":
        Path(folder).symlink_to(ROOT / folder)
    # Annealing takes a third of the time, and only saves bits.
    monkeypatch.setattr("cgra.mapper.similarity.anneal", lambda graph, mapping, *_: mapping)

    def follow_page(page):
        names = python_names()
        for block in blocks(page):
            if block.file_name:
                Path(block.file_name).write_text(block.code)
            if block.language in ("yaml", "dot"):
                read_fragment(block)
            if block.language == "python":
                provide(re.sub(r"(save\w*|write\w*)\(.*", "", block.code))
                exec(compile(block.code, PAGES[page], "exec"), names)
            for line in block.commands:
                if not NOT_RUN.match(line):
                    provide(line)
                    run(line)
        return names

    return follow_page


def has_examples(page):
    return any(each.commands or each.language in ("python", "yaml", "dot") for each in blocks(page))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if has_examples(page) and page not in ("tutorial", "python")]
)
def test_a_pages_examples_succeed(page, follow):
    follow(page)


def test_the_tutorial_shows_what_it_says(follow, capfd):
    follow("tutorial")
    printed = capfd.readouterr().err
    assert "do not overlap" in printed
    assert printed.count("bit for bit") == 5
    assert Path("blur.png").exists()


def test_the_python_example_runs_on_the_array(follow):
    names = follow("python")
    report = names["result"].report["run"]
    assert (report["launches"], report["nests"][0]["on_array"]) == (1, 1)
    assert report["speedup"] > 10
    with np.load("out.npz") as out:
        assert np.array_equal(out["y"], 4 * names["x"] + 1)
