"""The cache of compiled code, and the builds that get ahead of a first run."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.registry import cpu_target

from cgra.arch import jit, jit_cache
from cgra.arch.errors import InputError
from cgra.driver import ahead

SOURCES = {
    "limits": """
import enum
import numpy as np
SCALE = 3
TABLE = np.arange(2000)
class Kind(enum.IntEnum):
    ONE = 1
""",
    "helpers": """
from cgra.arch.jit import inner
from limits import SCALE, TABLE
@inner
def scaled(number):
    return number * SCALE + TABLE[1000]  # no print shows this element
""",
    "kernel": """
import helpers
from cgra.arch.jit import entry
from limits import Kind
@entry
def total(number):
    return helpers.scaled(number) + Kind.ONE.value
""",
}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CGRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return tmp_path / "cache"


@pytest.fixture
def install(cache, tmp_path_factory, monkeypatch):
    """Gives the kernel of a new installation, whose sources have had one edit."""

    def installed(old="", new=""):
        folder = tmp_path_factory.mktemp("installation")
        for name, text in SOURCES.items():
            (folder / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        monkeypatch.syspath_prepend(folder)
        return import_module("kernel").total

    yield installed
    for name in SOURCES:
        sys.modules.pop(name, None)


def stored(cache):
    return sorted(cache.glob("numba/*.nbc"))


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ("SCALE = 3", "SCALE = 4", 1009),
        ("np.arange(2000)", "np.arange(2000) * (np.arange(2000) != 1000)", 7),
        ("ONE = 1", "ONE = 2", 1008),
        ("number * SCALE", "number - SCALE", 1000),
    ],
)
def test_code_follows_all_that_it_reads_in_other_files(install, old, new, result):
    assert install()(2) == 1007
    assert install(old, new)(2) == result


def test_installations_share_code_and_say_when_they_build_it(install, cache, capsys):
    assert install()(2) == 1007
    assert "building the mapper's native code, once, in" in capsys.readouterr().err
    (path,) = stored(cache)
    written = path.stat().st_mtime_ns
    other = install("this element", "it")
    assert not jit.announce_if_missing(other) and other(2) == 1007
    assert stored(cache) == [path] and path.stat().st_mtime_ns == written
    assert other(0.5) == 1002.5 and len(stored(cache)) == 2


def test_another_processor_has_its_own_code(install, cache, monkeypatch):
    install()(2)
    codegen = cpu_target.target_context.codegen()
    monkeypatch.setattr(codegen, "magic_tuple", lambda: ("x86_64", "older", "-avx"))
    assert jit.announce_if_missing(install())


@pytest.mark.parametrize("kept", [0, 100])
def test_a_file_that_is_cut_short_is_built_again(install, cache, kept):
    install()(2)
    (path,) = stored(cache)
    path.write_bytes(path.read_bytes()[:kept])
    assert install()(2) == 1007 and path.stat().st_size > 1000


def test_nothing_is_written_to_the_installation_or_when_the_code_is_there(install, monkeypatch):
    kernel = install()
    kernel(2)
    assert not list(Path(kernel.py_func.__code__.co_filename).parent.rglob("*.nb?"))
    for writing in ("locked", "write_file"):
        monkeypatch.delattr(jit_cache, writing)
    assert install()(2) == 1007


def test_a_cache_that_cannot_be_made_is_explained(install, cache):
    cache.write_text("a file")
    with pytest.raises(InputError, match="set CGRA_CACHE to a folder that can be written"):
        install()(2)


def test_fields_are_found_by_name_after_they_change_places(cache):
    def first(pair):
        return pair.first[0]

    for names in ("first second", "second first"):
        kind = jit.by_reference(NamedTuple("Pair", [(name, object) for name in names.split()]))
        kernel = jit.entry(first)
        kernel.compile((numba.typeof(pair := kind(first=np.ones(1), second=np.zeros(1))),))
        assert kernel(pair) == 1
    assert len(stored(cache)) == 2


def test_python_cannot_call_an_inner_function(install):
    install()
    with pytest.raises(TypeError, match="only compiled code can call scaled"):
        sys.modules["helpers"].scaled(2)


def test_a_build_that_is_ahead_ends_with_the_work_that_wanted_it(cache, capsys, monkeypatch):
    started, start = [], subprocess.Popen

    def watched(*arguments, **options):
        started.append(start(*arguments, **options))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", watched)
    with pytest.raises(InputError), ahead.c_library_ahead():
        assert started[0].poll() is None
        raise InputError("bad input")
    assert started[0].returncode is not None
    assert capsys.readouterr().err.startswith(f"building the host's C library, once, in {cache}")


def test_the_simulator_that_is_built_ahead_is_the_one_that_runs():
    from apps.bench_engines import cycles_per_second
    from cgra.sim.chip.clock import advance
    from cgra.sim.chip.engine import load_engine

    load_engine()
    cycles_per_second("compiled", 2)
    assert len(advance.signatures) == 1
