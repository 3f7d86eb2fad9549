import io
import os
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from cgra import progress
from cgra.arch.errors import InputError, RunError
from cgra.arch.files import read_file, write_file
from cgra.commands.common import check_outputs, command


def raising(error):
    @command("tool")
    def main(arguments):
        raise error

    return main


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("a.ll:3: bad"), 2, "tool: error: a.ll:3: bad\n"),
        (RunError("deadlock"), 1, "tool: error: deadlock\n"),
        (KeyboardInterrupt(), 130, "tool: interrupted\n"),
        (MemoryError(), 1, "tool: error: out of memory\n"),
        (OSError(28, "No space left", "cache"), 1, "tool: error: cache: No space left\n"),
    ],
)
def test_a_failure_is_one_message_and_a_status(error, status, message, capsys, monkeypatch):
    monkeypatch.delenv("CGRA_TRACEBACK", raising=False)
    assert raising(error)([]) == status
    assert capsys.readouterr() == ("", message)


def test_a_bug_is_called_one_and_shows_its_traceback_on_request(capsys, monkeypatch):
    monkeypatch.delenv("CGRA_TRACEBACK", raising=False)
    assert raising(KeyError("x"))([]) == 70
    assert "internal error at test_commands.py:" in capsys.readouterr().err
    monkeypatch.setenv("CGRA_TRACEBACK", "1")
    with pytest.raises(KeyError):
        raising(KeyError("x"))([])


def test_a_command_gets_its_arguments_and_returns_its_status(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["tool", "a", "b", "c"])
    assert command("tool")(len)() == 3
    assert command("tool")(lambda arguments: None)([]) == 0


def test_a_closed_pipe_ends_a_command_quietly():
    script = (
        "import sys; from cgra.commands.common import command\n"
        "sys.exit(command('tool')(lambda _: print('x' * 100))())"
    )
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run([sys.executable, "-c", script], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")


def test_an_interrupted_write_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupted(path, data):
        path.write_text("ha")
        raise KeyboardInterrupt

    write_file(tmp_path / "out", "old")
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_file(tmp_path / "out", "half")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_write_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    write_file(link, "new")
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("new", 0o600)


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_file(tmp_path / "pipe", "through")
    assert os.read(reader, 99) == b"through"
    os.close(reader)


def test_a_read_stops_at_its_limit(tmp_path):
    (tmp_path / "big").write_bytes(bytes(2049))
    with pytest.raises(InputError, match="big: larger than the limit of 2 KiB"):
        read_file(tmp_path / "big", 2048)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["absent/out"], "there is no folder"),
        (["."], "it is a folder"),
        (["new/"], "it is a folder"),
        (["x" * 300], "File name too long"),
        (["./app.c"], "it is also an input"),
        (["out", None, "./out"], "it is also another output"),
    ],
)
def test_bad_outputs_are_refused_early(outputs, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=f"cannot write: {message}"):
        check_outputs(outputs, ["app.c"])
    assert not list(tmp_path.iterdir())


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_slow_stage_appears_on_a_terminal_and_is_erased(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress.shown(), progress.stage("mapping gemm.c:7"):
        for _ in range(600):
            if terminal.getvalue():
                break
            time.sleep(0.05)
    assert "mapping gemm.c:7" in terminal.getvalue()
    assert terminal.getvalue().endswith(" \r")


def test_progress_needs_both_a_terminal_and_a_command(monkeypatch):
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0)

    def drawn_on(stream):
        monkeypatch.setattr(sys, "stderr", stream)
        with progress.shown():
            assert list(progress.track([1, 2], "counting")) == [1, 2]
        assert list(progress.track([3], "library")) == [3]
        return stream.getvalue()

    assert drawn_on(io.StringIO()) == ""
    assert "counting" in drawn_on(Terminal())
    assert "library" not in drawn_on(Terminal())


def test_a_file_that_the_shell_opened_is_added_to(tmp_path):
    (tmp_path / "log").write_text("old ")
    with open(tmp_path / "log", "a") as log:
        write_file(f"/dev/fd/{log.fileno()}", "new")
    assert (tmp_path / "log").read_text() == "old new"
