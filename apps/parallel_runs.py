"""Builds a program with the back ends for threads and a GPU, and runs it in each way."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from apps import mock_gpu
from cgra.driver.translation import Parallelised, parallelise

_SECONDS = 120
Run = subprocess.CompletedProcess[bytes]


def execute(program: Path, settings: Mapping[str, str] = {}) -> Run:
    environment = os.environ | dict(settings)
    return subprocess.run([program], capture_output=True, env=environment, timeout=_SECONDS)


def build_c(modules: list[tuple[Path, str]], folder: Path, always: bool = False) -> Path:
    """By gcc, from what `--to c` writes."""
    source, program = folder / "translated.c", folder / "translated"
    source.write_bytes(parallelise(modules, "c", always=always).content)
    libraries = ["-Wl,--as-needed", "-lm", "-l:libstdc++.so.6"]
    subprocess.run(["gcc", "-O2", "-fopenmp", source, "-o", program, *libraries], check=True)
    return program


@dataclass(frozen=True)
class Native:
    path: Path
    result: Parallelised

    def on_threads(self) -> Run:
        return execute(self.path, {"CGRA_DEVICE": "threads", "CGRA_TRACE": "1"})

    def on_mock_gpu(self, **settings: str) -> Run:
        folder = self.path.parent
        if self.result.ptx and not (folder / "kernels.so").exists():
            mock_gpu.build_driver(folder)
            mock_gpu.build_kernels(self.result.kernels_ir, folder / "kernels.so")
        mock = {"LD_LIBRARY_PATH": str(folder), "MOCK_GPU_KERNELS": str(folder / "kernels.so")}
        return execute(self.path, {"CGRA_DEVICE": "gpu", "CGRA_TRACE": "1"} | mock | settings)

    def assemble(self) -> str:
        """What ptxas says against its PTX, or nothing."""
        return mock_gpu.assemble(self.result.ptx, self.path.parent) if self.result.ptx else ""


def build_native(modules: list[tuple[Path, str]], folder: Path, always: bool = False) -> Native:
    native = Native(folder / "parallel", parallelise(modules, "native", always=always))
    native.path.write_bytes(native.result.content)
    native.path.chmod(0o755)
    return native
