"""Fixing the sizes that a model leaves open, by name or from the arrays that it is given."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from cgra.arch.errors import InputError
from cgra.frontend.onnx.network import Shape, Tensor

Axes = list[int | str | None]  # each a size, the name of one, or nothing


class OpenSize(InputError):
    """An input has a size that nothing has fixed."""


def dtype_of(element_type: int, name: str) -> np.dtype[Any]:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(element_type)
    except KeyError:
        raise InputError(f"{name!r} is no tensor of a known type") from None


def axes_of(kind: onnx.TypeProto) -> Axes | None:
    """None if even their number is open. Some exporters write -1 for an open size."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return [
        axis.dim_value
        if axis.HasField("dim_value") and axis.dim_value >= 0
        else axis.dim_param or None
        for axis in kind.tensor_type.shape.dim
    ]


def declared_inputs(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """Older models list their weights among the inputs."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return {value.name: value.type for value in model.graph.input if value.name not in weights}


def fix_inputs(
    model: onnx.ModelProto, sizes: Sequence[str], given: Mapping[str, Shape]
) -> tuple[dict[str, Tensor], dict[str, int]]:
    """The inputs, and each named size. `sizes` are `--size`'s, and `given` the arrays' shapes."""
    declared = declared_inputs(model)
    dtypes = {name: dtype_of(kind.tensor_type.elem_type, name) for name, kind in declared.items()}
    axes = {name: axes_of(kind) for name, kind in declared.items()}
    named, shapes = _parse(sizes, axes)
    for name, shape in [*shapes.items(), *given.items()]:
        axes[name] = _match(name, axes[name], shape, named)
    filled = {name: filled_in(of_input, named) for name, of_input in axes.items()}
    if unknown := {name: axes[name] for name, shape in filled.items() if shape is None}:
        raise OpenSize(_how_to_fix(unknown, named))
    return {name: Tensor(dtypes[name], shape or ()) for name, shape in filled.items()}, named


def filled_in(axes: Axes | None, named: Mapping[str, int]) -> Shape | None:
    sizes = [named.get(axis) if isinstance(axis, str) else axis for axis in axes or ()]
    known = tuple(size for size in sizes if size is not None)
    return known if axes is not None and len(known) == len(axes) else None


def _parse(
    sizes: Sequence[str], axes: Mapping[str, Axes | None]
) -> tuple[dict[str, int], dict[str, Shape]]:
    symbols = _symbols(axes)
    named, shapes = {}, {}
    for text in sizes:
        name, _, value = (part.strip() for part in text.rpartition("="))
        words = re.split(r"\s*[,xX×]\s*", value.strip("()[], "))
        if not name or not all(re.fullmatch(r"[0-9]{1,10}", word) for word in words):
            raise InputError(f"--size {text!r}: write it as batch=1, or as x=1,3,224,224")
        if name in symbols and len(words) == 1:
            named[name] = int(words[0])
        elif name in symbols and name not in axes:
            raise InputError(f"--size {text!r}: {name!r} is one number")
        elif name in axes:
            shapes[name] = tuple(map(int, words))
        else:
            choices = ", ".join(map(repr, [*symbols, *axes])) or "none"
            raise InputError(f"--size: no size or input is named {name!r}; there are {choices}")
    return named, shapes


def _symbols(axes: Mapping[str, Axes | None]) -> list[str]:
    every = (axis for of_input in axes.values() for axis in of_input or ())
    return list(dict.fromkeys(axis for axis in every if isinstance(axis, str)))


def _match(name: str, axes: Axes | None, shape: Shape, named: dict[str, int]) -> Axes:
    """Adds to `named` the sizes that the shape settles."""
    if axes is None:
        return list(shape)
    problem = f"input {name!r} must have the shape {_spelt(axes)}, not {list(shape)}"
    if len(axes) != len(shape):
        raise InputError(problem)
    for axis, size in zip(axes, shape, strict=True):
        if isinstance(axis, str) and named.setdefault(axis, size) != size:
            raise InputError(f"{problem}, where {axis!r} is {named[axis]}")
        if isinstance(axis, int) and axis != size:
            raise InputError(problem)
    return list(shape)


def _spelt(axes: Axes) -> str:
    return f"[{', '.join('?' if axis is None else _bare(str(axis)) for axis in axes)}]"


def _bare(name: str) -> str:
    """Fit to paste into a command."""
    return name if re.fullmatch(r"[\w./:-]+", name) else shlex.quote(repr(name)[1:-1])


def _how_to_fix(unknown: Mapping[str, Axes | None], named: Mapping[str, int]) -> str:
    flags = [f"--size {_bare(symbol)}=N" for symbol in _symbols(unknown) if symbol not in named]
    for name, axes in unknown.items():
        if axes is None or None in axes:
            example = (str(axis) if isinstance(axis, int) else "N" for axis in axes or "NN")
            flags.append(f"--size {_bare(name)}={','.join(example)}")
    name, axes = next(iter(unknown.items()))
    state = "no shape" if axes is None else f"the open shape {_spelt(axes)}"
    return f"input {name!r} has {state}; give {' '.join(flags)}, or the inputs with --input IN.npz"
