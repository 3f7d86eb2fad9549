"""One trial of the back ends for threads and a GPU: as C, on threads, and on the mock driver."""

import subprocess
from pathlib import Path

from apps.parallel_runs import Run, build_c, build_native, execute
from cgra.arch.errors import RunError
from cgra.frontend.load import load_input


def runs_of(path: Path, form: str) -> dict[str, Run]:
    modules = [(path, _module(path, form))]
    native = build_native(modules, path.parent, always=True)
    if complaint := native.assemble():
        raise RunError(f"ptxas: {complaint}")
    as_c = execute(build_c(modules, path.parent, always=True))
    runs = {"as C": as_c, "on threads": native.on_threads()}
    return runs | ({"on the mock GPU": native.on_mock_gpu()} if native.result.ptx else {})


def _module(path: Path, form: str) -> str:
    """With gcc as its form, it goes by way of a stripped executable."""
    if form.startswith("gcc"):
        from cgra.frontend.x86.program import translate

        program = path.with_suffix("")
        subprocess.run(
            [*form.split(), "-w", "-s", "-ffp-contract=off", path, "-o", program, "-lm"], check=True
        )
        return translate(program).text
    return load_input(path, [], [], native=True)
