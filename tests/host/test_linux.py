"""A system call does what it does in a native run of the same program, or fails with a note."""

import os
import pty
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from cgra.arch.errors import InputError, RunError
from cgra.sim.run import run_package
from tests.host.support import need, package_of

SOURCES = Path(__file__).with_name("linux")
TEXT = b"one\ntwo\nthree\n"


@pytest.fixture(scope="module")
def calls():
    return package_of(SOURCES / "calls.c")


@pytest.fixture(scope="module")
def refusals():
    return package_of(SOURCES / "refusals.c")


@pytest.fixture(scope="module")
def native(tmp_path_factory):
    path = tmp_path_factory.mktemp("native") / "calls"
    subprocess.run([need("gcc"), "-w", SOURCES / "calls.c", "-o", path], check=True)
    return path


def furnish(folder):
    (folder / "folder").mkdir(parents=True)
    contents = {"a": TEXT, "b": b"second\n", "long": bytes(range(250)) * 40, "folder/c": b"third\n"}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    (folder / "folder/c").chmod(0o751)
    os.utime(folder / "b", (10**9, 10**9))
    (folder / "twin").hardlink_to(folder / "b")
    for name, target in {
        "link": "a",
        "dangling": "new",
        "around": "folder",
        "loop": "loop",
    }.items():
        (folder / name).symlink_to(target)
    return folder


def contents_of(folder):
    def describe(path):
        content = os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
        return content, oct(path.lstat().st_mode), path.lstat().st_nlink

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(furnish(tmp_path / "simulated"))
    return Path.cwd()


@pytest.mark.parametrize(
    "words",
    ["append", "descriptors", "names", "mappings", "process", "random_mappings"]
    + [f"random_files {seed}" for seed in range(8)],
)
def test_calls_give_and_leave_what_they_do_natively(words, calls, native, folder, tmp_path):
    twin = furnish(tmp_path / "native")
    expected = subprocess.run([native, *words.split()], cwd=twin, input=b"", capture_output=True)
    run = run_package(calls, words.split(), allow=["."])
    assert run.stdout.decode().splitlines() == expected.stdout.decode().splitlines()
    assert (run.difference, run.notices, expected.returncode) == (None, [], 0)
    assert contents_of(folder) == contents_of(twin)


@contextmanager
def opened_input(kind):
    if kind == "terminal":
        writer, reader = pty.openpty()
        os.write(writer, TEXT)
    elif kind == "pipe":
        reader, writer = os.pipe()
        os.write(writer, TEXT * 20)  # and it stays open, as when another program awaits an answer
    else:
        reader = os.open(kind, os.O_RDONLY)
        writer = os.dup(reader)
        os.read(reader, 1)
    try:
        yield reader
    finally:
        os.close(reader)
        os.close(writer)


@pytest.mark.parametrize("kind", ["a", "/dev/null", "pipe", "terminal"])
def test_standard_input_is_what_it_really_is(kind, calls, native, folder):
    with opened_input(kind) as descriptor:
        expected = subprocess.run([native, "input"], stdin=descriptor, capture_output=True).stdout
        left = os.read(descriptor, 999)
    ours = os.dup(0)
    with opened_input(kind) as descriptor:
        os.dup2(descriptor, 0)
        try:
            run = run_package(calls, ["input"], stdin=None)
        finally:
            os.dup2(ours, 0)
            os.close(ours)
        assert os.read(descriptor, 999) == left
    assert run.stdout.decode().splitlines() == expected.decode().splitlines()
    assert (run.difference, run.notices) == (None, [])


def test_what_the_host_cannot_do_fails_with_a_note(refusals, folder):
    before = contents_of(folder)
    run = run_package(refusals, ["0"], allow=["."])
    assert [line for line in run.stdout.decode().splitlines() if " = -1, errno" not in line] == []
    actions = [
        "write a file through a shared mapping",
        "change a file while it is mapped",
        "map memory at 0x10000000000",
        "more memory than the host's 1,758 MiB",
        "madvise's advice 9",
        "lock a file",
        "fcntl's command 8",
        "ioctl's request 0x5451",
        "O_PATH",
        "a flag other than RENAME_NOREPLACE",
        "rename a folder",
        "remove a folder",
        "remove or rename a device",
        "/proc/self/status would describe the simulator",
        "passes the limit of 2 GiB",
        "reach another process",
        "change a file's permissions",
    ]
    for action, notice in zip(actions, run.notices, strict=True):
        assert action in notice
    assert contents_of(folder) == before


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (1, "a read from 0x.*, a wild pointer, in main"),
        (2, "a write to 0x.*, a page that is protected"),
        (3, "a read from 0x.* past the end of its file"),
        (4, r"raised signal 10, and the host runs no handlers, in main \(refusals\.c:\d+\)"),
        (5, "raised signal 15 in main"),
    ],
)
def test_what_ends_a_program_on_linux_ends_it_here(case, message, refusals, folder):
    with pytest.raises(RunError, match=message):
        run_package(refusals, [str(case)], allow=["."])


def test_too_many_mappings_are_refused_before_the_emulator_aborts(refusals, folder):
    run = run_package(refusals, ["6"], allow=["."])
    assert run.report["exit_status"] == 12
    assert "more than 512 stretches" in run.notices[0]


def test_lines_that_others_append_during_the_run_are_kept(refusals, folder):
    def append_theirs(output):
        for name in ("a", "new"):
            with open(name, "ab") as log:
                log.write(b"theirs\n")

    run_package(refusals, ["7"], allow=["."], stdout=append_theirs)
    assert Path("a").read_bytes() == TEXT + b"theirs\nours\n"
    assert Path("new").read_bytes() == b"theirs\nours\n"


def test_a_file_that_cannot_be_made_leaves_the_others_as_they_were(refusals, folder):
    before = {name: kept for name, kept in contents_of(folder).items() if "folder" not in name}
    with pytest.raises(InputError, match="folder/new: cannot write: No such file"):
        run_package(refusals, ["7"], allow=["."], stdout=lambda output: shutil.rmtree("folder"))
    assert contents_of(folder) == before


def test_a_new_file_does_not_replace_one_made_meanwhile_if_it_was_to_be_first(refusals, folder):
    theirs = folder / "folder/new"
    with pytest.raises(InputError, match="folder/new: cannot write: File exists"):
        run_package(refusals, ["7"], allow=["."], stdout=lambda output: theirs.write_text("theirs"))
    assert theirs.read_text() == "theirs"


def test_pipes_that_the_shell_names_are_read_and_written_once(refusals, folder):
    (source, feeder), (drain, target) = os.pipe(), os.pipe()
    os.write(feeder, TEXT)
    os.close(feeder)
    assert run_package(refusals, ["8", f"/dev/fd/{source}", f"/dev/fd/{target}"]).verified
    os.close(source)
    os.close(target)
    with open(drain, "rb") as pipe:
        assert pipe.read() == TEXT
