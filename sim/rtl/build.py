"""Compile a machine's Verilog and the test bench into a shared library, once, with Verilator."""

import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cgra.arch import abi
from cgra.arch.cache import cache_folder, locked
from cgra.arch.cores import usable_cores
from cgra.arch.errors import InputError, RunError
from cgra.arch.fabric import Fabric
from cgra.arch.files import write_file
from cgra.arch.machine import LINE_BYTES
from cgra.sim.rtl.generate import TOP, module_files, verilog_files

_BENCH = Path(__file__).with_name("bench")
_TOOLS = ("verilator", "make", "g++")
_LEAST_VERILATOR = 5
_MOST_JOBS = 8
_BUNDLE_BYTES = 1 << 20
_VERILATE = (
    *("verilator", "--cc", "-Wno-fatal", "-Wno-lint", "--x-assign", "fast", "--x-initial", "fast"),
    # Small files and functions, and wide operations as calls, keep the C++ compiler quick.
    *("--output-split", "40000", "--output-split-cfuncs", "3000", "--expand-limit", "4"),
    *("-CFLAGS", "-fPIC -fvisibility=hidden"),
)
_OPTIMISE = ("OPT_FAST=-O1", "OPT_GLOBAL=-O1")


def _verilator_version() -> str:
    advice = "On Debian or Ubuntu: apt install verilator make g++"
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        raise InputError(f"running the Verilog needs {', '.join(missing)} on the PATH. {advice}")
    version = _run(["verilator", "--version"], Path.cwd()).strip()
    major = version.removeprefix("Verilator ").partition(".")[0]
    if major.isdigit() and int(major) < _LEAST_VERILATOR:
        raise InputError(f"running the Verilog needs Verilator {_LEAST_VERILATOR}, not {version}")
    return version


def _run(command: Sequence[str], folder: Path) -> str:
    # A make that started us must not pass its own flags and variables on.
    environment = {name: value for name, value in os.environ.items() if name != "MAKEFLAGS"}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        process_group=0,  # an interrupt must also end the compilers that it starts
    ) as process:
        try:
            output, complaints = process.communicate()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise RunError(f"{command[0]} could not build the Verilog:\n{complaints[-2000:]}")
    return output


def _commands(fabric: Fabric, design: list[str], trace: bool) -> tuple[list[str], list[str]]:
    """The Verilator runs for one cluster, and for the chip around proxies of its clusters."""
    machine = fabric.machine
    sizes = {
        "CLUSTERS": machine.clusters,
        "MEMORY_PORTS": machine.main_memory.lines_per_cycle,
        "MEMORY_LATENCY": machine.main_memory.latency,
        "MEMORY_START": abi.MEMORY_START,
        "MEMORY_END": abi.MEMORY_END,
        "LINE_BYTES": LINE_BYTES,
    }
    common = [*_VERILATE, *(("--trace", "--trace-structs") if trace else ())]
    # Verilator takes its limit on generate loops from this, and must unroll writes to arrays.
    widest = max(len(fabric.tiles), machine.clusters, machine.scratchpad.banks)
    common += ["--unroll-count", str(max(64, widest // 8))]
    cluster = [
        *common,
        "--prefix",
        "Vcluster",
        "--Mdir",
        "cluster",
        "--top-module",
        "cluster_model",
    ]
    chip = [*common, "--prefix", "Vchip", "--Mdir", "chip", "--top-module", TOP, "--exe"]
    chip += ["-CFLAGS", " ".join(["-I../cluster", *(f"-D{n}={v}" for n, v in sizes.items())])]
    chip += ["-LDFLAGS", "-shared ../cluster/Vcluster__ALL.a", "-o", "bench.so", "harness.cpp"]
    around = [name for name in design if name != "cgra_cluster.sv"]
    return [*cluster, "sharing.vlt", *design, "cluster_model.sv"], [
        *chip,
        *around,
        "cluster_proxy.sv",
    ]


def _bundle(folder: Path) -> list[str]:
    """Join a model's small C++ files, and return the settings with which make builds the bundles.

    Most of the files take far less time to compile than the headers that each of them reads.
    """
    sources = sorted(folder.glob("*.cpp"))
    run_once = [path for path in sources if path.stem.endswith(("__Slow", "__Syms"))]
    settings = []
    for kind, paths in ("SLOW", run_once), ("FAST", [p for p in sources if p not in run_once]):
        bundles: dict[str, str] = defaultdict(str)
        before_bytes = 0
        for path in paths:
            bundles[f"{kind}{before_bytes // _BUNDLE_BYTES}"] += f'#include "{path.name}"\n'
            before_bytes += path.stat().st_size
        for name, text in bundles.items():
            (folder / f"{name}.cpp").write_text(text)
        settings.append(f"VM_{kind}={' '.join(bundles)}")
    return settings


def build_bench(fabric: Fabric, trace: bool = False) -> Path:
    """The library in the user's cache. With `trace` it writes a waveform, and is slower."""
    version, files = _verilator_version(), verilog_files(fabric)
    commands = _commands(fabric, module_files(files), trace)
    files |= {path.name: path.read_text() for path in sorted(_BENCH.iterdir())}
    digest = hashlib.sha256(repr((version, files, commands, _OPTIMISE)).encode()).hexdigest()
    folder = cache_folder(f"rtl/{digest[:16]}")
    library = folder / "bench.so"
    if library.exists():
        return library
    # Not in the cache itself, whose path may hold spaces, which Verilator's makefiles refuse.
    with locked(folder), tempfile.TemporaryDirectory(prefix="cgra-rtl-") as name:
        if not library.exists():
            scratch, jobs = Path(name), min(usable_cores(), _MOST_JOBS)
            for file, text in files.items():
                (scratch / file).write_text(text)
            for command, model in zip(commands, ("cluster", "chip"), strict=True):
                _run(command, scratch)
                settings = [*_OPTIMISE, *_bundle(scratch / model)]
                _run(["make", f"-j{jobs}", "-f", f"V{model}.mk", *settings], scratch / model)
            write_file(library, (scratch / "chip" / "bench.so").read_bytes())
    return library
