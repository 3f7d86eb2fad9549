"""The Python interface: compile a program, then call its functions on numpy arrays or run it."""

import dataclasses
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cgra.arch.errors import InputError, RunError
from cgra.arch.files import write_file
from cgra.arch.loader import load_machine
from cgra.arch.package import Package, read_package, write_package
from cgra.driver.arguments import bind
from cgra.driver.inference import inference_call, interface_of, is_model, outputs_of
from cgra.sim.host_call import Call
from cgra.sim.run import DEFAULT_CYCLE_LIMIT, RunResult, run_package

if TYPE_CHECKING:
    from cgra.arch.machine import Machine
    from cgra.driver.compile import Compilation
    from cgra.driver.kernels import KernelCompiler
    from cgra.driver.mappings import FinalMappings
    from cgra.driver.models import Model, Shapes

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    value: Any  # what the function returned, the program's exit status, or a model's outputs
    report: dict[str, Any] = dataclasses.field(repr=False)
    stdout: bytes = dataclasses.field(repr=False)


class Program:
    """A compiled program. Its attributes say how it is simulated."""

    engine = "compiled"
    cycle_limit = DEFAULT_CYCLE_LIMIT
    allow: Sequence[PathLike] = ()
    allow_read: Sequence[PathLike] = ()

    def __init__(
        self, package: Package, report: dict[str, Any], mappings: "FinalMappings | None" = None
    ) -> None:
        self._compiled = package, report, mappings

    @property
    def report(self) -> dict[str, Any]:
        return self._compiled[1]

    @property
    def _package(self) -> Package:
        return self._compiled[0]

    def call(self, function: str, /, *arguments: Any, **named: Any) -> Result:
        """Call a function in a fresh process. Arrays change in place, once the run is verified."""
        self._refuse_model()
        call = bind(self._package.signatures, function, arguments, named)
        run = self._simulate(call=call)
        _copy_back(call, run)
        return Result(run.outcome.value, self.report | {"run": run.report}, run.stdout)

    def run(self, *argv: PathLike | int | float, stdin: bytes | str = b"") -> Result:
        """Run `main` with these command-line arguments."""
        self._refuse_model()
        text = stdin.encode() if isinstance(stdin, str) else stdin
        run = self._simulate(argv=[str(argument) for argument in argv], stdin=text)
        return Result(run.report["exit_status"], self.report | {"run": run.report}, run.stdout)

    def infer(self, /, *inputs: Any, **named: Any) -> Result:
        """Run an ONNX model. The result's value has its outputs, by name."""
        if (interface := interface_of(self._package.signatures)) is None:
            raise InputError("the program is no ONNX model; use call or run")
        run = self._simulate(call=inference_call(interface, self._package.weights, inputs, named))
        outputs = outputs_of(interface, run.outcome)
        return Result(outputs, self.report | {"run": run.report}, run.stdout)

    def save(self, path: PathLike) -> None:
        """Write the package, for `cgra-sim` or `cgra.load`."""
        write_package(self._package, Path(path))

    def export_mapping(self, path: PathLike) -> None:
        """Write each kernel's graph and mapping, as `--export-mapping` does."""
        if (mappings := self._compiled[2]) is None:
            raise InputError("a package holds no graphs; export the mapping after cgra.compile")
        write_file(Path(path), mappings.to_json())

    def _refuse_model(self) -> None:
        if isinstance(self, _Model) or interface_of(self._package.signatures):
            raise InputError("the program is an ONNX model; run it with infer")

    def _simulate(self, **request: Any) -> RunResult:
        run = run_package(
            self._package,
            engine=self.engine,
            cycle_limit=self.cycle_limit,
            allow=_texts(self.allow),
            allow_read=_texts(self.allow_read),
            stderr=lambda data: sys.stderr.write(data.decode(errors="replace")),
            **request,
        )
        for notice in run.notices:
            warnings.warn(notice, RuntimeWarning, stacklevel=3)
        if not run.verified:
            raise RunError(f"not verified: {run.difference}")
        return run


class _Kernels(Program):
    """OpenCL kernels are compiled when launched. The report and the package are those of the
    latest launch, or before the first those for any launch."""

    def __init__(self, compiler: "KernelCompiler") -> None:
        self._compiler = compiler

    @cached_property
    def _compiled(self) -> tuple[Package, dict[str, Any], "FinalMappings"]:  # type: ignore[override]
        compilation = self._compiler.for_file(None, None, {})
        return compilation.package, compilation.report, compilation.mappings

    def call(self, function: str, /, *arguments: Any, **named: Any) -> Result:
        compilation = self._compiler.for_call(function, arguments, named)
        self._compiled = compilation.package, compilation.report, compilation.mappings
        return super().call(function, *arguments, **named)

    def run(self, *argv: PathLike | int | float, stdin: bytes | str = b"") -> Result:
        raise InputError("OpenCL kernels have no main; launch one with call")


class _Model(Program):
    """A model with open sizes is compiled for each set of shapes that it is given. The report and
    the package are those of the latest."""

    def __init__(self, model: "Model", machine: "Machine") -> None:
        self._model, self._machine = model, machine
        self._by_shapes: dict[object, Compilation] = {}

    @cached_property
    def _compiled(self) -> tuple[Package, dict[str, Any], "FinalMappings"]:  # type: ignore[override]
        return self._compiled_for({})  # which says how to fix the sizes

    def infer(self, /, *inputs: Any, **named: Any) -> Result:
        self._compiled = self._compiled_for(self._model.shapes(inputs, named))
        return super().infer(*inputs, **named)

    def _compiled_for(self, shapes: "Shapes") -> tuple[Package, dict[str, Any], "FinalMappings"]:
        key = tuple(shapes.values())
        if key not in self._by_shapes:
            self._by_shapes[key], _ = self._model.compile(self._machine, shapes)
        compilation = self._by_shapes[key]
        return compilation.package, compilation.report, compilation.mappings


def compile(
    inputs: PathLike | Sequence[PathLike],
    arch: PathLike = "1024pe",
    *,
    overrides: str | Sequence[str] | Mapping[str, object] = (),
    **options: Any,
) -> Program:
    """Compile C, C++, OpenCL, IR or an ONNX model for a machine, with `cgra-compile`'s options."""
    from cgra.driver.compile import are_kernels, compile_program
    from cgra.driver.models import Model
    from cgra.driver.options import Options

    known = [field.name for field in dataclasses.fields(Options)]
    for name in options:
        if name not in known:
            raise InputError(f"there is no option {name}; choose from {', '.join(known)}")
    for name in {"includes", "defines", "loops", "plugins", "sizes"} & options.keys():
        options[name] = _texts(options[name])
    machine = load_machine(os.fspath(arch), _texts(overrides))
    paths = [Path(text) for text in _texts(inputs)]
    if is_model(paths):
        model = Model(paths, Options(**options))
        if model.has_open_sizes:
            return _Model(model, machine)
        compilation, _ = model.compile(machine, {})
        return Program(compilation.package, compilation.report, compilation.mappings)
    if options.get("sizes"):
        raise InputError("sizes: only an ONNX model has sizes to fix")
    if are_kernels(paths):
        from cgra.driver.kernels import KernelCompiler

        return _Kernels(KernelCompiler(paths, machine, Options(**options)))
    compilation = compile_program(paths, machine, Options(**options))
    return Program(compilation.package, compilation.report, compilation.mappings)


def load(path: PathLike) -> Program:
    """The program in a package that `cgra-compile` or `Program.save` wrote."""
    package = read_package(Path(path))
    return Program(package, stored_report(package))


def stored_report(package: Package) -> dict[str, Any]:
    """The report of a package that was compiled earlier, and so took no time now."""
    return {"schema": 1, "seconds": {"total": 0.0, "mapping": 0.0}} | package.report


def _texts(texts: PathLike | Sequence[PathLike] | Mapping[str, object]) -> list[str]:
    """One name may stand for a list of one, and a mapping for a list of `key=value`."""
    if isinstance(texts, Mapping):
        return [f"{key}={value}" for key, value in texts.items()]
    several = [texts] if isinstance(texts, str | os.PathLike) else texts
    return [os.fspath(text) for text in several]


def _copy_back(call: Call, run: RunResult) -> None:
    changed = []
    for position, after in run.outcome.arrays.items():
        argument = call.arguments[position]
        assert isinstance(argument.value, np.ndarray)
        if argument.value.flags.writeable:
            changed.append((argument.value, after))
        elif after.tobytes() != argument.value.tobytes():
            raise InputError(f"the function changed {argument.name}, which is read-only")
    for array, after in changed:
        array[...] = after
