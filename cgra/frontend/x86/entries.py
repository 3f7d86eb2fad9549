"""Calls through pointers, as IR.

The address of a function is that of its entry, which has one type for the whole program: all the
registers and stack words that hold arguments in the System V convention. So a library can call it
back, and an indirect call can reach a library, whatever the real type is. The rare words that this
type lacks, such as the second half of a structure that is returned, pass through variables.
"""

from collections.abc import Iterator

from cgra.frontend.x86.convention import AREA_BYTES, Cell, word_name, word_of
from cgra.frontend.x86.data import global_name
from cgra.frontend.x86.demand import (
    NATIVE_ARGUMENTS,
    NATIVE_RESULTS,
    NOT_THROUGH_POINTERS,
    Function,
)
from cgra.frontend.x86.emit import result_type
from cgra.frontend.x86.interfaces import Interfaces, word_type
from cgra.frontend.x86.signatures import Signature

_RESULT = "{ i64, double }"
_CASTS = {
    ("i64", "ptr"): [("inttoptr", "ptr")],
    ("i64", "i32"): [("trunc", "i32")],
    ("double", "float"): [("bitcast", "i64"), ("trunc", "i32"), ("bitcast", "float")],
}


def _type(cell: Cell) -> str:
    return word_type(cell, 64).llvm


def _word(cell: Cell) -> str:
    return f"%{word_name(cell)}"


def _variable(cell: Cell, role: str) -> str:
    return f"@{role}.{word_name(cell)}"


class Entries:
    def __init__(self, interfaces: Interfaces) -> None:
        self.interfaces, self.indirect = interfaces, interfaces.demand.indirect
        self.takes, self.gives = interfaces.takes(self.indirect), interfaces.gives(self.indirect)
        self.native = [x for x in self.takes if x in NATIVE_ARGUMENTS or x[0] == "frame"]
        self.parameters = ", ".join(f"{_type(cell)} {_word(cell)}" for cell in self.native)
        self.more_arguments = [cell for cell in self.takes if cell not in self.native]
        self.more_results = [cell for cell in self.gives if cell not in NATIVE_RESULTS]

    def variables(self) -> Iterator[str]:
        for role, cells in (("passed", self.more_arguments), ("returned", self.more_results)):
            for cell in cells:
                head = f"{_variable(cell, role)} = internal thread_local global"
                yield f"{head} {_type(cell)} zeroinitializer"

    def caller(self) -> str:
        """The function that makes an indirect call."""
        signature = self.interfaces.signature(self.indirect)
        type_, whole = result_type(signature), "poison"
        body = [
            f"store {_type(x)} {_word(x)}, ptr {_variable(x, 'passed')}"
            for x in self.more_arguments
        ]
        body.append(f"%both = call {_RESULT} %target({self.parameters})")
        for index, cell in enumerate(self.gives):
            if cell in NATIVE_RESULTS:
                source = f"extractvalue {_RESULT} %both, {NATIVE_RESULTS.index(cell)}"
            else:
                source = f"load {_type(cell)}, ptr {_variable(cell, 'returned')}"
            body.append(f"%part.{index} = {source}")
            body.append(
                f"%all.{index} = insertvalue {type_} {whole}, {_type(cell)} %part.{index}, {index}"
            )
            whole = f"%all.{index}"
        parameters = ", ".join(["ptr %target", *(f"{_type(x)} {_word(x)}" for x in self.takes)])
        head = f"define internal {type_} {global_name(signature.name)}({parameters}) alwaysinline"
        return "\n  ".join([f"{head} {{", *body, f"ret {type_} {whole}"]) + "\n}"

    def entry(self, function: Function, signature: Signature, name: str, linkage: str) -> str:
        body: list[str] = []
        words = zip(self.interfaces.takes(function), signature.parameters, strict=True)
        arguments = [self._argument(cell, type_.llvm, body) for cell, type_ in words]
        type_, whole = result_type(signature), "zeroinitializer"
        call = f"call {type_} {global_name(signature.name)}({', '.join(arguments)})"
        body.append(f"%all = {call}" if signature.result else call)
        for index, cell in enumerate(self.interfaces.gives(function)):
            if cell not in self.gives:
                continue
            part = f"%part.{index}" if signature.more_results else "%all"
            body += [f"{part} = extractvalue {type_} %all, {index}"] * bool(signature.more_results)
            if signature.results[index].kind == "pointer":
                body.append(f"{part}.bits = ptrtoint ptr {part} to i64")
                part += ".bits"
            if cell in NATIVE_RESULTS:
                member = f"{_type(cell)} {part}, {NATIVE_RESULTS.index(cell)}"
                body.append(f"%both.{index} = insertvalue {_RESULT} {whole}, {member}")
                whole = f"%both.{index}"
            else:
                body.append(f"store {_type(cell)} {part}, ptr {_variable(cell, 'returned')}")
        # The lowest bit of a C++ pointer to a member says that it is virtual.
        head = f"define {linkage} {_RESULT} {global_name(name)}({self.parameters}) align 2"
        return "\n  ".join([f"{head} {{", *body, f"ret {_RESULT} {whole}"]) + "\n}"

    def _argument(self, cell: Cell, wanted: str, body: list[str]) -> str:
        if cell in NOT_THROUGH_POINTERS:  # rax may say that all eight registers hold floats
            return (
                f"{wanted} {8 if cell == word_of('RAX') and wanted != 'ptr' else 'zeroinitializer'}"
            )
        type_, name = _type(cell), _word(cell)
        if cell in self.more_arguments:
            body.append(f"{name} = load {type_}, ptr {_variable(cell, 'passed')}")
        if cell == AREA_BYTES:  # a call from a library passes none
            body.append(f"store i64 0, ptr {_variable(cell, 'passed')}")
        for step, (cast, next_type) in enumerate(_CASTS.get((type_, wanted), ())):
            body.append(f"{_word(cell)}.{step} = {cast} {type_} {name} to {next_type}")
            type_, name = next_type, f"{_word(cell)}.{step}"
        return f"{wanted} {name}"
