"""Puts a call of each nest's function before its original loop, which runs if that is false."""

from collections.abc import Container, Sequence

from cgra.codegen.lanes import lane_argument, type_of
from cgra.codegen.promises import drop_promises
from cgra.codegen.takeover import pass_over, rename
from cgra.llvm.module import Module
from cgra.nest.value import Value
from cgra.parallel.prologue import ParallelNest

OUT_SLOT = "%cgra.out"  # starts the names of the arrays for outputs


def with_calls(
    module: Module, text: str, nests: Sequence[ParallelNest], certain: Container[str] = ()
) -> str:
    """`text` has the module's lines, as they were before the math library became operations.

    The functions of `certain` nests never decline, and give nothing.
    """
    lines = text.split("\n")
    declarations = [_Caller(nest, lines).insert(nest.name in certain) for nest in nests]
    drop_promises(module, {nest.site.function for nest in nests}, lines)
    return "\n".join([*lines, *declarations, ""])


class _Caller:
    """Edits lines in place. A line may come to hold several, so that numbers stay valid."""

    def __init__(self, nest: ParallelNest, lines: list[str]) -> None:
        self.nest, self.site, self.lines = nest, nest.site, lines
        self.code: list[str] = []

    def emit(self, instruction: str) -> str:
        name = f"%{self.nest.name}.{len(self.code)}"
        self.code.append(f"  {name} = {instruction}")
        return name

    def insert(self, is_certain: bool) -> str:
        """Gives the function's declaration."""
        site, name, outputs = self.site, self.nest.name, self.nest.raw.outputs
        blocks, header = site.owner.blocks, site.loop.header
        (preheader,) = site.flow.entries(site.loop)
        rename(self.lines, blocks[preheader].terminator, f"label {header}", f"label %{name}.try")
        for phi in blocks[header].phis:
            rename(self.lines, phi, f", {preheader} ]", f", %{name}.serial ]")
        self.code.append(f"{name}.try:")
        arguments, out = [self._argument(x) for x in self.nest.parameters], f"{OUT_SLOT}.{name}"
        if outputs:
            first = next(site.owner.instructions()).line
            self.lines[first] = f"  {out} = alloca [{len(outputs)} x i64]\n{self.lines[first]}"
            arguments.append(f"ptr {out}")
        kinds = [_extended(argument.split()[0]) for argument in arguments]
        passed = (f"{kind} {x.split(' ', 1)[1]}" for kind, x in zip(kinds, arguments, strict=True))
        head = f"{'void' if is_certain else 'zeroext i1'} @{name}"
        call = f"call {head}({', '.join(passed)})"
        if is_certain:
            self.code += [f"  {call}", f"  br label %{name}.done"]
        else:
            ran = self.emit(call)
            self.code.append(f"  br i1 {ran}, label %{name}.done, label %{name}.serial")
        self.code += [f"{name}.serial:", f"  br label {header}", f"{name}.done:"]
        slots = (self.emit(f"getelementptr i64, ptr {out}, i64 {n}") for n in range(len(outputs)))
        loaded = [self._load(x, slot) for x, slot in zip(outputs, slots, strict=True)]
        jump = pass_over(site, f"%{name}.done", loaded, self.lines, self.emit)
        self.code.append(f"  {jump}")
        end = site.owner.lines.stop
        self.lines[end] = "\n".join([*self.code, self.lines[end]])
        return f"declare {head}({', '.join(kinds)}) nounwind"

    def _argument(self, value: Value) -> str:
        owner, is_pointer = self.site.owner, value in self.nest.pointers
        if "#" not in value.name and type_of(owner, value.name).text == (
            "ptr" if is_pointer else ""
        ):
            return f"ptr {value.name}"
        argument = lane_argument(owner, value, self.emit)
        return f"ptr {self.emit(f'inttoptr {argument} to ptr')}" if is_pointer else argument

    def _load(self, output: Value, slot: str) -> str:
        if output.type.bits == 1:
            return self.emit(f"trunc i8 {self.emit(f'load i8, ptr {slot}')} to i1")
        return self.emit(f"load {output.type.llvm}, ptr {slot}")


def _extended(kind: str) -> str:
    """As C passes it."""
    return kind + {"i1": " zeroext", "i8": " signext", "i16": " signext"}.get(kind, "")
