"""Compiling an entry and all that it calls as one program.

Left to itself, numba optimises each function and makes machine code of it, together with a copy of
all that it calls, and does so again for each literal argument. Here an inner function is only
translated to LLVM's IR, once. This reaches into numba, whose version is bounded for that reason.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Takes in functions as they are."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_Unoptimised):
    def finalize(self) -> None:
        self._finalized = True


class _EntryLibrary(_Unoptimised):
    def finalize(self) -> None:
        module = self._final_module
        exported = {function.name for function in self.get_defined_functions()}
        reached = list(_libraries_under(self, set()))
        for library in reached:
            if isinstance(library, _InnerLibrary):
                module.link_in(library._final_module, preserve=True)
        # From numba's own functions and other entries, the linker takes only what is called by now.
        for library in reached:
            if not isinstance(library, _InnerLibrary):
                module.link_in(library._get_module_for_linking(), preserve=True)
        for function in self.get_defined_functions():
            if function.name not in exported:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)
        module.verify()
        self._finalize_final_module()


def _libraries_under(library: Any, seen: set[Any]) -> Iterator[Any]:
    for callee in library._linking_libraries:
        if callee not in seen:
            seen.add(callee)
            yield callee
            if isinstance(callee, _InnerLibrary):
                yield from _libraries_under(callee, seen)


class EntryCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _EntryLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _InnerCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.flags.no_compile = True
        key = object()  # by which callers find its library
        result = super().compile_extra(function)._replace(entry_point=key)
        result.target_context.insert_user_function(key, result.fndesc, [result.library])
        return result


class InnerDispatcher(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], options: Mapping[str, object]) -> None:
        super().__init__(function, {}, {**options, "no_cpython_wrapper": True}, _InnerCompiler)

    def __call__(self, *arguments: object) -> NoReturn:
        raise TypeError(f"only compiled code can call {self.__name__}")

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(_widened, arguments)), keywords)


def _widened(kind: Any) -> Any:
    """Arithmetic widens signed integers anyway, so one version serves for them all."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else kind
