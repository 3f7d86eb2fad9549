"""Compiling ONNX models, each for fixed sizes."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cgra.arch.errors import InputError, blaming
from cgra.arch.machine import Machine
from cgra.driver.compile import Compilation, compile_source
from cgra.driver.inference import input_array, is_model, named_inputs
from cgra.driver.npz import read_arrays, split_arguments
from cgra.driver.options import Options
from cgra.frontend.onnx.source import ModelSource
from cgra.progress import stage

Shapes = Mapping[str, tuple[int, ...]]  # by input


class Model:
    """A model's file, which is read once."""

    def __init__(self, inputs: Sequence[Path], options: Options) -> None:
        self.path, self.options = next(path for path in inputs if is_model([path])), options
        if len(inputs) > 1:
            raise InputError(f"{self.path}: a model is compiled by itself, without other files")
        if not (find_spec("onnx") and find_spec("emx_onnx_cgen")):
            raise InputError(f"{self.path}: models need an extra: pip install 'cgra[onnx]'")
        from cgra.frontend.onnx.files import read_model

        with stage("reading the model"):
            self._model = read_model(self.path)

    @property
    def has_open_sizes(self) -> bool:
        from cgra.frontend.onnx.sizes import OpenSize, fix_inputs

        with blaming(self.path):
            try:
                fix_inputs(self._model, self.options.sizes, {})
            except OpenSize:
                return True
        return False

    def shapes(self, values: Sequence[Any], named: Mapping[str, Any]) -> Shapes:
        """Of inputs that fit the model."""
        from cgra.frontend.onnx.sizes import declared_inputs, dtype_of

        declared = declared_inputs(self._model)
        return {
            name: input_array(
                name, value, dtype_of(declared[name].tensor_type.elem_type, name)
            ).shape
            for name, value in named_inputs(list(declared), values, named).items()
        }

    def shapes_in(self, path: Path | None) -> Shapes:
        if path is None:
            return {}
        arguments = split_arguments(read_arrays(path), path)
        with blaming(path):
            return self.shapes(*arguments)

    def source(self, shapes: Shapes) -> ModelSource:
        from cgra.frontend.onnx.front import model_program, model_source

        with blaming(self.path), stage("converting the model"):
            source = model_source(model_program(self._model, self.options.sizes, shapes))
        if self.options.function not in (None, source.function):
            return replace(source, notes=("--function is ignored: a model is measured whole",))
        return source

    def compile(self, machine: Machine, shapes: Shapes) -> tuple[Compilation, ModelSource]:
        started = time.perf_counter()
        source = self.source(shapes)
        compilation = compile_source(source, machine, self.options)
        compilation.report["seconds"]["total"] = time.perf_counter() - started
        return compilation, source
