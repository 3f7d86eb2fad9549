"""Neural networks: their speedups, and how far their outputs are from ONNX Runtime's.

Without arguments it measures the generated networks, each on one random input.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import cgra
from apps.models import networks
from cgra.reports.table import table

# Each with the shape of its input.
NETWORKS: dict[str, tuple[Callable[[], onnx.ModelProto], tuple[int, ...]]] = {
    "convnet": (networks.convnet, (1, 3, 32, 32)),
    "resnet": (networks.resnet, (1, 3, 32, 32)),
    "mobilenet": (networks.mobilenet, (1, 3, 96, 96)),
    "transformer": (networks.transformer, (1, 64, 256)),
}
_HEADINGS = (
    "model",
    "layers",
    "functions",
    "baseline",
    "cycles",
    "speedup",
    "host",
    "error",
    "CPU s",
)


def measure(name: str, path: Path, inputs: dict[str, Any], flags: argparse.Namespace) -> list[str]:
    started = time.process_time()
    result = cgra.compile(path, flags.arch, effort=flags.effort).infer(**inputs)
    seconds = time.process_time() - started
    expected = onnxruntime.InferenceSession(str(path)).run(list(result.value), inputs)
    error = max(
        float(np.abs(ours - theirs.astype(float)).max() / np.abs(theirs).max())
        for ours, theirs in zip(result.value.values(), expected, strict=True)
    )
    if not error <= flags.tolerance:
        sys.exit(f"{name}: differs from ONNX Runtime by {error:.1e} of its largest output")
    run, layers = result.report["run"], result.report["layers"]
    baseline = min(run["baseline_cycles"], run["offload_off_cycles"])
    counts = len(layers), len({layer["function"] for layer in layers}), baseline, run["cycles"]
    return [
        name,
        *(f"{count:,}" for count in counts),
        f"{run['speedup']:,.0f}×",
        f"{run['breakdown']['host'] / run['cycles']:.1%}",
        f"{error:.0e}",
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=NETWORKS, help="names or .onnx files")
    parser.add_argument("--input", type=Path, help="an .npz file with the inputs of those files")
    parser.add_argument("--arch", default="1024pe")
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    flags = parser.parse_args()
    if not flags.input and (unknown := [name for name in flags.models if name not in NETWORKS]):
        parser.error(f"{unknown[0]} needs --input, as it is none of {', '.join(NETWORKS)}")
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name in flags.models:
            if name in NETWORKS:
                build, shape = NETWORKS[name]
                model, path = build(), Path(folder, f"{name}.onnx")
                onnx.save(model, path)
                values = np.random.default_rng(0).standard_normal(shape, np.float32)
                inputs = {model.graph.input[0].name: values}
            else:
                path, inputs = Path(name), dict(np.load(flags.input))
            rows.append(measure(path.stem, path, inputs, flags))
    print(*table(_HEADINGS, rows), sep="\n")


if __name__ == "__main__":
    main()
