#!/usr/bin/env python3
"""Install the last commit as users do, and run the main job with no compiler on the PATH.

Each installation is new and has empty caches, so this is also where first runs are checked: one
that is interrupted, two at once, and one that may not write to its installation.

With `quick` there is one installation, of a wheel. It borrows the declared dependencies, and no
others, from the environment that runs this, and shares what that has built.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from cgra.arch.cache import cache_folder

ROOT = Path(__file__).resolve().parents[1]
PIP = (sys.executable, "-m", "pip")
LEAST_SPEEDUP = 400
SMALL_PROGRAM = """
int in[512], out[512];
int main(void) { for (int i = 0; i < 512; i++) out[i] = 3 * in[i] + i; }
"""
# The longest that a first run may take to stop. It is generous, for a loaded machine.
STOPPING_SECONDS = 20
# Root may write anywhere, unless it gives that up.
OBEYING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"]


@dataclass(frozen=True)
class Installation:
    folder: Path
    cache: Path
    prefix: tuple[str, ...] = ()  # of every command

    def start(self, command: str, *arguments: str) -> "subprocess.Popen[str]":
        settings = {
            "PATH": str(self.folder / "venv/bin"),
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder / "tmp"),
            "CGRA_CACHE": str(self.cache),
        }
        return subprocess.Popen(
            [*self.prefix, self.folder / "venv/bin" / command, *arguments],
            cwd=self.folder / "work",
            env=settings,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        )

    def start_job(self, source: str, name: str) -> "subprocess.Popen[str]":
        outputs = ["-o", f"{name}.cgra", "--report", f"{name}.json", "--html", f"{name}.html"]
        flags = ["--arch", "1024pe", "--function", "kernel", "--run", "--estimate"]
        return self.start("cgra-compile", source, *flags, *outputs, "--plot", f"{name}.png")

    def finish_job(self, process: "subprocess.Popen[str]", name: str) -> bytes:
        """The package, once its run has been verified."""
        finish(process)
        run = json.loads((self.folder / "work" / f"{name}.json").read_text())["run"]
        require(run["verified"] and run["speedup"] > LEAST_SPEEDUP, f"{name}: the run gave {run}")
        return (self.folder / "work" / f"{name}.cgra").read_bytes()

    def cached_files(self) -> dict[Path, int]:
        return {path: path.stat().st_mtime_ns for path in self.cache.rglob("*") if path.is_file()}


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"installs: {complaint}")


def finish(process: "subprocess.Popen[str]") -> None:
    output = process.communicate()[0]
    require(process.returncode == 0, f"{process.args} gave {process.returncode}:\n{output}")


def prepare(folder: Path, *venv_flags: str) -> None:
    """An empty environment, and the folders and samples that its commands will see."""
    for name in ("home", "tmp", "work", "tools"):
        (folder / name).mkdir(parents=True)
    for sample in ("apps/demo/gemm.ll", "apps/workloads/gemm.c", "apps/opencl/saxpy.cl"):
        shutil.copy(ROOT / sample, folder / "work")
    for header in (ROOT / "apps/workloads").glob("*.h"):
        shutil.copy(header, folder / "work")
    (folder / "tools/git").symlink_to(shutil.which("git") or "git")
    subprocess.run([sys.executable, "-m", "venv", *venv_flags, folder / "venv"], check=True)


def install(requirement: str, folder: Path) -> None:
    print(f"installing {requirement}", flush=True)
    prepare(folder)
    pip = [folder / "venv/bin/python", "-m", "pip", "install", "--quiet", requirement]
    subprocess.run(pip, cwd=folder, env=os.environ | {"PATH": str(folder / "tools")}, check=True)


def dependencies(requirement: Requirement) -> set[str]:
    """The names of all the distributions that installing it would bring."""
    names = set()
    for needed in map(Requirement, distribution(requirement.name).requires or ()):
        extras = [{"extra": extra} for extra in ("", *requirement.extras)]
        if not needed.marker or any(map(needed.marker.evaluate, extras)):
            names |= {needed.name} | dependencies(needed)
    return names


def install_borrowing(wheel: Path, folder: Path) -> None:
    print(f"installing {wheel.name} beside its dependencies", flush=True)
    prepare(folder, "--without-pip")
    site = next(folder.glob("venv/lib/*/site-packages"))
    for borrowed in map(distribution, dependencies(Requirement("cgra"))):
        for name in {file.parts[0] for file in borrowed.files or ()} - {"..", "__pycache__"}:
            if not (site / name).is_symlink():
                (site / name).symlink_to(str(borrowed.locate_file(name)))
    pip = [*PIP, "--python", str(folder / "venv/bin/python")]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", wheel], check=True)
    subprocess.run([*pip, "check"], check=True)


def check_commands(installation: Installation) -> None:
    print("every command, and the files that they need", flush=True)
    installation.finish_job(installation.start_job("gemm.c", "source"), "source")
    study = "machine: 16pe\nprograms: gemm.c\noptions: {function: kernel, effort: 0.1}\n"
    (installation.folder / "work/study.yaml").write_text(study)
    (installation.folder / "work/small.c").write_text(SMALL_PROGRAM)
    (installation.folder / "work/unit.cpp").write_text("#include <array>\nstd::array<int, 4> a;\n")
    commands = (
        "cgra-sim source.cgra",
        "cgra-objdump source.cgra",
        "cgra-compile saxpy.cl --arch 16pe",
        "cgra-cc -c gemm.c",
        "cgra-c++ -c unit.cpp",
        "cgra-rtl --arch 16pe -o rtl",
        "cgra-translate small.c --to c -o parallel.c",
        "cgra-fuse small.c --arch 16pe --top 1 --effort 0.1",
        "cgra-dse study.yaml -o study --jobs 1",
    )
    installed = {path.name for path in installation.folder.glob("venv/bin/cgra-*")}
    untried = installed - {command.split()[0] for command in commands}
    require(not untried, f"no check runs {untried}")
    for command in commands:
        finish(installation.start(*command.split()))


def check_read_only(folder: Path) -> bytes:
    """As in a container or on a cluster: only the working folder and CGRA_CACHE can be written."""
    print("a first run that may write to neither its installation nor its home", flush=True)
    subprocess.run(["chmod", "-R", "a-w", folder / "venv", folder / "home"], check=True)
    setpriv, *flags = OBEYING_PERMISSIONS
    prefix = (shutil.which(setpriv) or setpriv, *flags) if os.geteuid() == 0 else ()
    installation = Installation(folder, folder / "cache", prefix)
    package = installation.finish_job(installation.start_job("gemm.ll", "first"), "first")
    cached = installation.cached_files()
    require(any(path.suffix == ".nbc" for path in cached), "numba's code is not in the cache")
    installation.finish_job(installation.start_job("gemm.ll", "second"), "second")
    require(installation.cached_files() == cached, "the second run built something again")
    check_commands(installation)
    return package


def interrupt_once_built(installation: Installation, pattern: str) -> None:
    """Press Ctrl-C in a first run, as soon as it has made a file that matches."""
    process = installation.start_job("gemm.ll", "interrupted")
    while not any(installation.folder.glob(pattern)):
        require(process.poll() is None, f"the run ended before it made {pattern}")
        time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate(timeout=STOPPING_SECONDS)[0]
    is_quiet = output.endswith("cgra-compile: interrupted\n") and "Traceback" not in output
    require(process.returncode == 130 and is_quiet, f"status {process.returncode}:\n{output}")
    left = [*installation.folder.glob("tmp/*"), *installation.folder.glob("work/interrupted.*")]
    require(not left, f"an interrupted run left {left}")
    deadline = time.monotonic() + STOPPING_SECONDS
    living = ["pgrep", "--pgroup", str(process.pid), "--runstates", "R,S,D"]
    while subprocess.run(living, capture_output=True).stdout:
        require(time.monotonic() < deadline, "an interrupted run left a build going")
        time.sleep(0.2)


def check_first_runs(folder: Path) -> bytes:
    installation = Installation(folder, folder / "cache")
    print("Ctrl-C while the C library and the native code are built, and again later", flush=True)
    interrupt_once_built(installation, "cache/host-*/zig/o/*/aio.o")
    interrupt_once_built(installation, "cache/numba/*.want_all-*.nbc")
    print("two runs at once on the caches that those left", flush=True)
    runs = {name: installation.start_job("gemm.ll", name) for name in ("one", "other")}
    one, other = (installation.finish_job(process, name) for name, process in runs.items())
    require(one == other, "two runs at once gave different packages")
    check_commands(installation)
    return one


def check_both(wheel: Path, clone: Path, scratch: Path) -> None:
    install(f"git+{clone.as_uri()}", scratch / "from git")
    shutil.rmtree(clone)
    install(str(wheel), scratch / "wheel")
    packages = check_first_runs(scratch / "from git"), check_read_only(scratch / "wheel")
    require(packages[0] == packages[1], "the two installations gave different packages")
    print("both installations work")


def check_one(wheel: Path, clone: Path, scratch: Path) -> None:
    shutil.rmtree(clone)
    install_borrowing(wheel, scratch / "wheel")
    check_commands(Installation(scratch / "wheel", cache_folder("")))
    print("the installation works")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extent", nargs="?", choices=["quick"], help="no first runs")
    check = check_one if parser.parse_args().extent else check_both
    # A background job starts with Ctrl-C ignored, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="cgra-installs-") as name:
        scratch, clone = Path(name), Path(name, "clone")
        subprocess.run(["git", "clone", "--quiet", ROOT, clone], check=True)
        subprocess.run([*PIP, "wheel", "--quiet", "--no-deps", "-w", scratch, clone], check=True)
        check(next(scratch.glob("*.whl")), clone, scratch)


if __name__ == "__main__":
    main()
