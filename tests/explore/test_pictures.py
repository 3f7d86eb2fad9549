"""The pictures, the page in a real browser, and the trace."""

import json
import os
import re
import shutil
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from chip.kit import require

from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.commands import compile as compile_command
from cgra.commands import sim
from cgra.mapper.graph import Constant, Graph, Node, Use
from cgra.mapper.mapping import PRODUCER
from cgra.mapper.search import map_graph
from cgra.reports.kernels import graph_kernels
from cgra.reports.routes import Makers
from cgra.reports.timeline import lay_out_timeline, shares
from cgra.reports.trace import parse_cycles, parse_tiles

NAME = "<img src=x onerror=alert(1)>&amp;'.c"
MACHINE = "</title><script>alert(2)<!--"
COMMENT = "/* </code></template><script>alert(3)</script> */"
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    text = Path(__file__).with_name("blend.c").read_text()
    (folder / NAME).write_text(text.replace("b[i];\n", f"b[i]; {COMMENT}\n"))
    (folder / "svg").mkdir()
    for stale in "config9-routes.svg", "mine.svg":
        (folder / "svg" / stale).write_text("<svg/>")
    outputs = {"-o": "a.cgra", "--html": "a.html", "--pictures": "svg", "--report": "a.json"}
    arguments = [word for flag, name in outputs.items() for word in (flag, str(folder / name))]
    arguments += ["--arch", "16pe", "--set", f"name='{MACHINE}'", "--function", "kernel"]
    assert (
        compile_command.main([str(folder / NAME), *arguments, "--ii=2", "--run", "--estimate"]) == 0
    )
    return folder


def hints(path):
    return [title.text for title in ElementTree.parse(path).iter(f"{SVG}title")]


def numbers_of(path):
    pairs = (hint.rsplit(": ", 1) for hint in hints(path))
    return {name: int(re.sub(r"\D", "", value)) for name, value in pairs}


def test_the_pictures_show_the_figures_of_the_report(folder):
    report, svg = json.loads((folder / "a.json").read_text()), folder / "svg"
    assert (svg / "mine.svg").exists() and not (svg / "config9-routes.svg").exists()
    spent = {name.split(", ")[1]: n for name, n in numbers_of(svg / "timeline.svg").items()}
    assert spent == {part: cycles for part, cycles in report["run"]["breakdown"].items() if cycles}
    use = [n for name, n in numbers_of(svg / "config0-pe-use.svg").items() if "PE" in name]
    assert np.mean(use) == pytest.approx(100 * report["loops"][0]["pe_use"])
    stored = sum(n for name, n in numbers_of(svg / "config0-storage.svg").items() if "PE" in name)
    # The rest is the header, and a shortlist of at most seven operations.
    assert 0 < report["loops"][0]["stored_bits"] - stored < 128 + 7 * (7 + 16)
    # Three accesses an iteration, and two reads of one word may merge.
    assert 2 * 512 <= sum(numbers_of(svg / "bank-traffic.svg").values()) <= 3 * 512
    planned, measured = (numbers_of(svg / f"{each}link-load.svg") for each in ("config0-", ""))
    assert planned.keys() == measured.keys()
    assert all(measured[link] < planned[link] for link in planned)
    energy = report["estimates"]["energy_uj"]
    assert energy["total"] == pytest.approx(sum(energy["parts"].values())) and energy["total"] > 0


def templates(page):
    """What pointing at each tile shows."""
    return re.findall(r"<template.*?</template>", page.read_text(), re.DOTALL)


def test_a_package_brings_its_source_lines_along(folder, tmp_path):
    shutil.copy(folder / "a.cgra", tmp_path)
    (tmp_path / NAME).write_text("edited since\n" * 20)
    assert sim.main([str(tmp_path / "a.cgra"), "--html", str(tmp_path / "a.html")]) == 0
    shown = templates(tmp_path / "a.html")
    assert shown == templates(folder / "a.html")
    assert any("mul" in each and "int product = a[i] * b[i];" in each for each in shown)


def test_the_page_of_a_graph_quotes_its_lines(tmp_path):
    graph, page = tmp_path / "mac.dot", tmp_path / "mac.html"
    nodes = "x [opcode=load];\nsquare [opcode=mul];\ny [opcode=store];\n"
    graph.write_text(f"digraph {{\n{nodes}x -> square; x -> square; square -> y;\n}}\n")
    assert compile_command.main([str(graph), "--arch", "16pe", "--html", str(page)]) == 0
    (multiplier,) = (each for each in templates(page) if "mac.dot:3, slot 0" in each)
    assert " mul " in multiplier and "<code>square [opcode=mul];</code>" in multiplier
    assert "Nothing was run" in page.read_text()


@pytest.fixture
def browser():
    from selenium import webdriver

    programs = shutil.which("chromium"), shutil.which("chromedriver")
    if not all(programs):
        stop = pytest.fail if os.environ.get("CGRA_REQUIRE_BROWSER") else pytest.skip
        stop("needs chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = programs[0]
    flags = "--headless --no-sandbox --disable-gpu --window-size=1400,1000 --no-proxy-server"
    for flag in *flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND":
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(programs[1])) as driver:
        yield driver


def test_the_page_in_a_browser(folder, browser):
    from selenium.webdriver import ActionChains, Keys

    def find(selector):
        return browser.find_elements("css selector", selector)

    def point_at(element):
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return ActionChains(browser, duration=0).move_to_element(element)

    browser.get((folder / "a.html").as_uri())
    assert browser.title == find("h1")[0].text == f"{NAME} on {MACHINE}"
    assert len(find("script")) == 1 and not find("img, link, iframe, [src], [href]")
    assert len(find("#run svg")) == 4

    (shown,) = (layer for layer in find("[data-slot]") if layer.is_displayed())
    if "mul" not in shown.text:
        ActionChains(browser).send_keys(Keys.ARROW_RIGHT).perform()
        assert not shown.is_displayed()
    caption = next(text for text in find(".shown text") if text.text.startswith("mul"))
    point_at(caption).click().perform()
    details = find("#details")[0].text
    assert re.match(r"PE\(\d,\d\)", details) and "mul" in find("#details .current")[0].text
    assert f"{NAME}:9, slot" in details and f"int product = a[i] * b[i]; {COMMENT}" in details
    assert len(find(".followed")) > 1

    # The click keeps the PE. A second lets go, and then pointing at a heatmap works too.
    unit = find("#run .pe-use [data-tile='16']")[0]
    point_at(unit).perform()
    assert find("#details")[0].text == details
    point_at(caption).click().perform()
    point_at(unit).perform()
    assert find("#details")[0].text != details

    slot = find("#slot-number")[0].text
    ActionChains(browser).send_keys(Keys.ARROW_RIGHT).perform()
    assert find("#slot-number")[0].text != slot
    assert len(find("script")) == 1 and browser.get_log("browser") == []


@pytest.mark.parametrize("changes", [(), ("links.latency=2", "pe.rotating_registers=false")])
def test_a_word_is_traced_to_the_operation_that_the_mapper_routed(changes):
    fabric = build_fabric(load_machine("16pe", changes))
    nodes = [Node("counter"), Node("mul", (Use(0), Use(0, 3)))]
    nodes += [Node("add", (Use(n + 1), Use(n // 2, n % 4))) for n in range(20)]
    graph = Graph("waits", [*nodes, Node("store", (Constant(1), Use(len(nodes) - 1)))])
    mapping = map_graph(graph, fabric)
    makers, through_registers = Makers(graph_kernels([(graph, mapping)], fabric)[0].live, fabric), 0
    for tile, time, route in zip(mapping.tiles, mapping.times, mapping.routes, strict=True):
        for step in (step for step in route if step.kind != "read"):
            slot, field = step.cycle % mapping.ii, "out" if step.kind == "link" else "write"
            source = makers.words[step.tile][slot][f"{field}{step.port}"]
            assert makers.maker(step.tile, slot, source) == (tile, time % mapping.ii)
            through_registers += step.parent != PRODUCER and route[step.parent].kind == "read"
    assert through_registers


def test_the_timeline_puts_the_host_between_measured_launches():
    spans = [(0, 0, 0, 4, "dma"), (1, 0, 0, 99, "dma"), (2, 0, 0, 2, "sync"), (2, 0, 2, 5, "dma")]
    rows = lay_out_timeline(spans, {0: 3, 2: 10}, 16, 1).rows
    assert rows[-1, "host"] == [(0, 3), (7, 10), (15, 16)]
    assert shares(rows[0, "dma"], np.arange(0, 17, 4.0)).tolist() == [0.25, 0.75, 0, 0.75]


def trace(folder, *flags):
    output, report = folder / "trace.txt", folder / "traced.json"
    files = [str(folder / "a.cgra"), "--trace-output", str(output), "--report", str(report)]
    assert sim.main([*files, *flags]) == 0
    cycles = [json.loads(path.read_text())["run"]["cycles"] for path in (report, folder / "a.json")]
    assert cycles[0] == cycles[1]
    return output.read_text().splitlines()


def test_the_trace_shows_the_words_that_the_program_computes(folder):
    every = ["--trace", "0:0..3,-1..4"]
    lines = trace(folder, *every, "--trace-cycles", "0..100000")
    assert lines[0].split() == ["cycle", "cluster", "tile", "slot", "operation"]
    stored = re.findall(r"store \[0x\w+\] <- (-?\d+)", "\n".join(lines))
    assert Counter(map(int, stored)) == Counter((i * (7 - i) ^ 85) + 3 for i in range(512))
    products = re.findall(r"mul\w* (-?\d+), (-?\d+) -> (-?\d+)", "\n".join(lines))
    assert len(products) >= 512 and all(int(a) * int(b) == int(c) for a, b, c in products)

    middle = int(lines[len(lines) // 2].split()[0])
    window = trace(folder, *every, f"--trace-cycles={middle}..{middle + 4}", "--engine=numpy")
    expected = [line for line in lines[1:] if middle <= int(line.split()[0]) <= middle + 4]
    assert [line.split() for line in window[1:]] == [line.split() for line in expected]


def test_the_verilog_gives_the_same_trace(folder):
    require("verilator")
    flags = ["--trace", "0:0..3,-1..4"]
    lines = trace(folder, *flags)
    assert len(lines) > 100 and trace(folder, *flags, "--rtl") == lines


def test_a_trace_of_idle_cycles_says_so(folder):
    lines = trace(folder, "--trace", "1,1", "--trace-cycles", "0..5")
    assert lines == ["the traced tiles issued nothing in cycles 0..5"]


def test_choosing_what_to_trace():
    fabric = build_fabric(load_machine("1024pe"))
    assert parse_tiles("9, 7..8", fabric) == [(4, 15), (5, 8)]
    assert parse_tiles("3:0,-1", fabric) == [(3, 64)]
    assert parse_cycles("1,000..1,001") == range(1000, 1002)
    for bad in "32,0", "16:0,0", "5", "a,b":
        with pytest.raises(InputError, match="--trace: "):
            parse_tiles(bad, fabric)
    for bad in "9..3", "-4..3", "x":
        with pytest.raises(InputError, match="--trace-cycles: "):
            parse_cycles(bad)
