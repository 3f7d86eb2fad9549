"""What a model adds to its package: the weights, its layers' names and the generated lines."""

from collections import defaultdict
from dataclasses import replace

from cgra.arch.package import Package
from cgra.frontend.onnx.source import FILE_NAME, ModelSource


def with_layers(package: Package, source: ModelSource) -> Package:
    sharing = defaultdict(list)
    for layer in source.layers:
        sharing[layer["function"]].append(layer)
    loops = []
    for loop in package.report["loops"]:
        layers = sharing.get(loop["function"].removesuffix("_check"), [])
        operator = layers[0]["operator"] if layers else ""
        loops.append(loop | {"layers": [layer["name"] for layer in layers], "operator": operator})
    lines = {f"{FILE_NAME}:{n}": line.strip() for n, line in enumerate(source.text.split("\n"), 1)}
    origins = {location for image in package.images for _, _, location in image.origins}
    return replace(
        package,
        report=package.report | {"loops": loops, "layers": list(source.layers)},
        source_lines={location: lines[location] for location in sorted(origins & lines.keys())},
        weights=source.weights,
    )
