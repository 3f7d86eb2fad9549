"""Running a compiled model: from its inputs to a call, and from the call to its outputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cgra.arch.errors import InputError, blaming
from cgra.arch.signatures import MODEL_FUNCTION
from cgra.driver.npz import read_arrays, split_arguments
from cgra.sim.host_call import Argument, Call, Outcome

Arrays = dict[str, NDArray[Any]]
Interface = Mapping[str, Any]  # `cgra.arch.signatures.Model`, as JSON

MADE_UP = "no --input was given, so the model runs on random numbers, and on 0 for integers"


def is_model(inputs: Sequence[Path]) -> bool:
    return any(path.suffix.lower() == ".onnx" for path in inputs)


def interface_of(signatures: Mapping[str, Any]) -> Interface | None:
    """None unless the program is a model."""
    interface: Interface | None = signatures.get(MODEL_FUNCTION, {}).get("model")
    return interface


def named_inputs(
    names: Sequence[str], values: Sequence[Any], named: Mapping[str, Any]
) -> dict[str, Any]:
    """In the order of the model's `names`."""
    takes = f"the model takes {', '.join(map(repr, names)) or 'no input'}"
    given = dict(zip(names, values, strict=False))
    if len(values) > len(names):
        raise InputError(f"{len(values)} inputs are too many; {takes}")
    for name in named:
        if name in given or name not in names:
            problem = "is given twice" if name in given else "is no input"
            raise InputError(f"{name!r} {problem}; {takes}")
    given |= named
    if missing := [name for name in names if name not in given]:
        raise InputError(f"input {missing[0]!r} is missing; {takes}")
    return {name: given[name] for name in names}


def input_array(name: str, value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Python's numbers and lists take the model's type, and an array must have it."""
    if not hasattr(value, "dtype"):
        try:
            exact = np.asarray(value)
            if (
                np.can_cast(exact.dtype, dtype, "same_kind")
                or exact.dtype.kind + dtype.kind == "iu"
            ):
                return np.array(value, dtype)
        except (ValueError, OverflowError) as error:
            raise InputError(f"input {name!r} is no array of {dtype}: {error}") from None
    array = np.asarray(value)
    if array.dtype.name != dtype.name:
        raise InputError(
            f"input {name!r} must be an array of {dtype}, not of {array.dtype.name}; "
            f'convert it with .astype("{dtype}")'
        )
    return np.array(array, dtype, order="C")


def inference_call(
    interface: Interface, weights: bytes, values: Sequence[Any], named: Mapping[str, Any]
) -> Call:
    given = named_inputs([tensor["name"] for tensor in interface["inputs"]], values, named)
    arguments = [Argument("the weights", np.frombuffer(weights, np.uint8))]
    for tensor, (name, value) in zip(interface["inputs"], given.items(), strict=True):
        array = input_array(name, value, np.dtype(tensor["dtype"]))
        if list(array.shape) != tensor["shape"]:
            raise InputError(
                f"input {name!r} has the shape {list(array.shape)}, but the model was compiled "
                f"for {tensor['shape']}"
            )
        arguments.append(Argument(name, array))
    for tensor in interface["outputs"]:
        arguments.append(Argument(tensor["name"], np.zeros(tensor["shape"], tensor["dtype"])))
    return Call(MODEL_FUNCTION, arguments, "int32")


def read_inference(interface: Interface, weights: bytes, path: Path | None) -> Call:
    """The call on the inputs in an .npz file, or without one, on made-up inputs."""
    if path is None:
        return inference_call(interface, weights, _made_up(interface), {})
    values, named = split_arguments(read_arrays(path), path)
    with blaming(path):
        return inference_call(interface, weights, values, named)


def _made_up(interface: Interface) -> list[NDArray[Any]]:
    """0 is an index into any table."""
    random = np.random.default_rng(0)
    return [
        np.array(random.random(tensor["shape"]) * ("float" in tensor["dtype"]), tensor["dtype"])
        for tensor in interface["inputs"]
    ]


def outputs_of(interface: Interface, outcome: Outcome) -> Arrays:
    if outcome.value:
        faults = dict(enumerate(interface["faults"], 1))
        raise InputError(faults.get(int(outcome.value), "the model refuses its inputs"))
    outputs = enumerate(interface["outputs"], 1 + len(interface["inputs"]))
    return {tensor["name"]: outcome.arrays[position] for position, tensor in outputs}
