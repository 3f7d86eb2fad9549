"""Neural networks: their speedups, and how far their outputs are from ONNX Runtime's.

The table is of generated networks, each on one random input. The command measures any model.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import cgra
from apps.bench.results import Table
from apps.bench.runs import Runs
from apps.models import networks
from cgra.arch.errors import RunError
from cgra.commands.common import argument_parser, command
from cgra.driver.npz import read_arrays

# Each with the shape of its input.
NETWORKS: dict[str, tuple[Callable[[], onnx.ModelProto], tuple[int, ...]]] = {
    "convnet": (networks.convnet, (1, 3, 32, 32)),
    "resnet": (networks.resnet, (1, 3, 32, 32)),
    "mobilenet": (networks.mobilenet, (1, 3, 96, 96)),
    "transformer": (networks.transformer, (1, 64, 256)),
}
_HEADINGS = ("model", "input", "layers", "baseline", "cycles", "speedup", "error", "CPU s")
_TOLERANCE = 1e-4


def measure(
    path: Path, inputs: dict[str, Any], arch: str = "1024pe", tolerance: float = _TOLERANCE
) -> list[str]:
    started = time.process_time()
    result = cgra.compile(path, arch).infer(**inputs)
    seconds = time.process_time() - started
    expected = onnxruntime.InferenceSession(str(path)).run(list(result.value), inputs)
    error = max(
        float(np.abs(ours - theirs.astype(float)).max() / np.abs(theirs).max())
        for ours, theirs in zip(result.value.values(), expected, strict=True)
    )
    if not error <= tolerance:
        raise RunError(
            f"{path.name}: differs from ONNX Runtime by {error:.1e} of its largest value"
        )
    run = result.report["run"]
    baseline = min(run["baseline_cycles"], run["offload_off_cycles"])
    return [
        f"`{path.stem}`",
        "×".join(map(str, next(iter(inputs.values())).shape)),
        *(f"{count:,}" for count in (len(result.report["layers"]), baseline, run["cycles"])),
        f"{run['speedup']:,.0f}×",
        f"{error:.0e}",
        f"{seconds:.0f}",
    ]


def _generated(name: str) -> list[str]:
    build, shape = NETWORKS[name]
    model, values = build(), np.random.default_rng(0).standard_normal(shape, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := Path(folder, f"{name}.onnx"))
        return measure(path, {model.graph.input[0].name: values})


def tables(runs: Runs) -> Iterator[Table]:
    """Neural networks on 1024pe"""
    yield Table("networks", _HEADINGS, runs.map(_generated, NETWORKS, "networks"), left=2)


@command("bench_onnx")
def main(arguments: Sequence[str]) -> None:
    parser = argument_parser("bench_onnx", __doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", type=Path, required=True, help="its inputs, by name, as .npz")
    parser.add_argument("--arch", default="1024pe")
    parser.add_argument("--tolerance", type=float, default=_TOLERANCE)
    flags = parser.parse_args(arguments)
    row = measure(flags.model, read_arrays(flags.input), flags.arch, flags.tolerance)
    print(Table("model", _HEADINGS, [row], left=2))


if __name__ == "__main__":
    sys.exit(main())
