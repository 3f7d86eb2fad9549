import pytest
from compiler.support import PROGRAMS

from cgra.commands import compile as compile_command


@pytest.mark.parametrize(
    ("ii", "cause"),
    [
        (1, "does not fit in II 1: II is at least 4: the recurrence mul32 -> add32"),
        (65, "does not fit in 64 contexts (pe.contexts)"),
    ],
)
def test_an_ii_that_cannot_be_met_exits_2(ii, cause, tmp_path, capfd):
    arguments = [PROGRAMS / "impossible_ii.c", "--arch", "16pe", "--function", "kernel"]
    arguments += ["--ii", ii, "-o", tmp_path / "app.cgra"]
    assert compile_command.main([*map(str, arguments)]) == 2
    error = capfd.readouterr().err
    assert f"--ii {ii}: impossible_ii.c:7 {cause}" in error
    assert "give another --ii or none" in error
    assert not list(tmp_path.iterdir())
