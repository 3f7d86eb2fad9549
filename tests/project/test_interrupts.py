"""Ctrl-C wherever it falls, and caches that several processes share."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cgra.codegen.host import libraries
from cgra.commands.common import command

# Each body says that it is ready, and would then never end.
SCRIPT = """
import ctypes, hashlib, os, signal, subprocess, sys, tempfile, time
from cgra.commands.common import command

def ready():
    print(flush=True)

def in_python():
    with tempfile.TemporaryDirectory(dir="."):
        ready()
        time.sleep(999)

def in_a_child():
    with tempfile.TemporaryDirectory(dir="."):
        subprocess.run(["sh", "-c", "echo; exec sleep 999"])

def in_a_build_tool():
    from cgra.sim.rtl import build
    # The tool's own child says that it is ready, and holds our output open.
    build._run(["sh", "-c", f"(echo; exec sleep 999) > /proc/{os.getpid()}/fd/1; true"], ".")

def after_a_fork_was_interrupted():
    if not (child := os.fork()):
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    time.sleep(0.8)
    in_python()

def in_native_code():
    ready()
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1, 2**20)

def in_a_finaliser():
    class Slow:
        def __del__(self):
            ready()
            time.sleep(999)
    with tempfile.TemporaryDirectory(dir="."):
        Slow()
        time.sleep(999)

def wrapped_by_ctypes():
    class Slow:
        def from_param(value):
            ready()
            time.sleep(999)
    function = ctypes.CDLL(None).abs
    function.argtypes = [Slow]
    function(0)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
sys.exit(command("tool")(lambda arguments: globals()[arguments[0]]())())
"""


@pytest.mark.parametrize(
    ("place", "number"),
    [
        ("in_python", signal.SIGINT),
        ("in_python", signal.SIGTERM),
        ("in_a_child", signal.SIGINT),
        ("in_a_build_tool", signal.SIGTERM),
        ("after_a_fork_was_interrupted", signal.SIGTERM),
        ("in_native_code", signal.SIGINT),
        ("in_a_finaliser", signal.SIGINT),
        ("wrapped_by_ctypes", signal.SIGINT),
    ],
)
def test_an_interrupt_ends_a_command_and_leaves_nothing(place, number, tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCRIPT, place], cwd=tmp_path, **pipes) as process:
        try:
            assert process.stdout.readline() == b"\n"
            time.sleep(0.1)
            process.send_signal(number)
            # The pipes close only once no child is left.
            assert process.communicate(timeout=60) == (b"", b"tool: interrupted\n")
        finally:
            process.kill()
    assert process.returncode == 128 + number
    assert not list(tmp_path.iterdir())


def test_a_command_leaves_the_signals_as_it_found_them():
    def state():
        handlers = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)]
        return handlers, sys.unraisablehook, threading.active_count(), signal.set_wakeup_fd(-1)

    before, main = state(), command("tool")(len)
    assert main(["a"]) == 1 and state() == before
    with ThreadPoolExecutor() as pool:
        assert pool.submit(main, ["a", "b"]).result() == 2


def test_a_library_is_built_once_and_again_after_an_interrupt(tmp_path, monkeypatch):
    builds = []

    def build(driver, folder, names):
        builds.append(driver)
        for name in names:
            (folder / name).write_text(name)
            if len(builds) == 1:
                raise KeyboardInterrupt
            time.sleep(0.02)

    monkeypatch.setenv("CGRA_CACHE", str(tmp_path))
    monkeypatch.setattr(libraries, "_build", build)
    with pytest.raises(KeyboardInterrupt):
        libraries.c_library()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: libraries.c_library(), range(4)))
    assert len(builds) == 2
    assert all(path.read_text() == path.name for paths in found for path in paths)


def test_an_interrupt_while_a_command_is_imported_is_quiet():
    script = (
        "import os, signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from cgra.commands import start\n"
        "sys.addaudithook(lambda event, _: event == 'import' and os.kill(os.getpid(), 2))\n"
        "start.compile()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")
