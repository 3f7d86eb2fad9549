"""Models as files, ONNX Runtime's answers, and the generated C run on this computer."""

import ctypes
import subprocess

import numpy as np
import onnx
import onnxruntime

from cgra.frontend.onnx.front import model_program


def saved(model, folder, name="net.onnx", **how):
    onnx.save(model, folder / name, "protobuf", **how)
    return folder / name


def random(*shape, dtype="float32"):
    return np.random.default_rng(1).standard_normal(shape).astype(dtype)


def assert_agrees(outputs, model, inputs, tolerance=1e-5):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [value.name for value in model.graph.output]
    assert list(outputs) == names
    for name, expected in zip(names, session.run(names, inputs), strict=True):
        np.testing.assert_allclose(
            outputs[name], expected, tolerance, tolerance, err_msg=name, strict=True
        )


def program_for(model, inputs):
    return model_program(model, (), {name: array.shape for name, array in inputs.items()})


def run_natively(program, inputs, folder):
    library = folder / "model.so"
    command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", library, "-lm"]
    subprocess.run(command, input=program.text.encode(), check=True)
    outputs = {x["name"]: np.zeros(x["shape"], x["dtype"]) for x in program.interface["outputs"]}
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (inputs | outputs).values()]
    assert ctypes.CDLL(library).infer(program.weights, *pointers) == 0
    return outputs
