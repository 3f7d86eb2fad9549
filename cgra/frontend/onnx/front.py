"""From a model and its sizes to a source like any other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from cgra.arch.errors import blaming
from cgra.arch.signatures import MODEL_FUNCTION
from cgra.frontend.load import as_input
from cgra.frontend.onnx.folding import fold
from cgra.frontend.onnx.network import Shape
from cgra.frontend.onnx.program import CProgram, write_program
from cgra.frontend.onnx.rewrites import rewritten
from cgra.frontend.onnx.sizes import fix_inputs
from cgra.frontend.onnx.source import FILE_NAME, ModelSource
from cgra.frontend.read import read_modules
from cgra.frontend.source import LENIENT_FLAGS, SOURCE_FLAGS
from cgra.frontend.toolchain import run_clang, source_header_flags


def model_program(
    model: onnx.ModelProto, sizes: Sequence[str], shapes: Mapping[str, Shape]
) -> CProgram:
    return write_program(rewritten(fold(model, *fix_inputs(model, sizes, shapes))))


def model_source(program: CProgram) -> ModelSource:
    path, flags = Path(FILE_NAME), [*SOURCE_FLAGS, *LENIENT_FLAGS, *source_header_flags(cxx=False)]
    with blaming("the C that it converts to is faulty"):
        text = f'#line 1 "{FILE_NAME}"\n{program.text}'
        module = run_clang([*flags, "-x", "c", "-", "-S", "-emit-llvm"], text).decode()
        source = read_modules([(path, as_input(path, module))], FILE_NAME, MODEL_FUNCTION)
    signature = source.signatures[MODEL_FUNCTION] | {"model": program.interface}
    source = replace(source, signatures={MODEL_FUNCTION: signature})
    return ModelSource(
        **vars(source), text=program.text, weights=program.weights, layers=program.layers
    )
