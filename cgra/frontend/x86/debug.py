"""Debug information for the output: C types for calls from Python, and addresses as lines."""

from collections.abc import Sequence

from cgra.frontend.x86.data import escaped
from cgra.frontend.x86.signatures import CType, Signature


class DebugInfo:
    def __init__(self, file_name: str) -> None:
        self._nodes: dict[str, str] = {}
        self._file = self._add(f'!DIFile(filename: "{_text(file_name)}", directory: ".")')
        self._unit = self._add(
            f"distinct !DICompileUnit(language: DW_LANG_C11, file: {self._file}, "
            'producer: "cgra-translate", isOptimized: true, emissionKind: FullDebug)'
        )
        self._version = self._add('!{i32 2, !"Debug Info Version", i32 3}')

    def subprogram(self, signature: Signature, line: int) -> str:
        types = ", ".join(map(self._type, (signature.result, *signature.parameters)))
        type_ = self._add(f"!DISubroutineType(types: {self._add(f'!{{{types}}}')})")
        return self._add(
            f'distinct !DISubprogram(name: "{_text(signature.name)}", scope: {self._file}, '
            f"file: {self._file}, line: {line}, type: {type_}, spFlags: DISPFlagDefinition, "
            f"unit: {self._unit})"
        )

    def location(self, subprogram: str, line: int) -> str:
        return self._add(f"!DILocation(line: {line}, scope: {subprogram})")

    def lines(self, libraries: Sequence[str]) -> list[str]:
        """The module's metadata, with the libraries that the file needs."""
        heads = [f"!llvm.dbg.cu = !{{{self._unit}}}", f"!llvm.module.flags = !{{{self._version}}}"]
        if needed := [self._add(f'!{{!"{_text(name)}"}}') for name in libraries]:
            heads.append(f"!llvm.dependent-libraries = !{{{', '.join(needed)}}}")
        return heads + [f"{key} = {text}" for text, key in self._nodes.items()]

    def _add(self, text: str) -> str:
        return self._nodes.setdefault(text, f"!{len(self._nodes)}")

    def _type(self, type_: CType | None) -> str:
        """An aggregate is described by its elements, if they are all alike."""
        if type_ is None:
            return "null"
        if type_.kind == "other":
            return self._type(type_.element)
        if type_.kind == "pointer":
            base = self._type(type_.element)
            return self._add(
                f"!DIDerivedType(tag: DW_TAG_pointer_type, baseType: {base}, size: 64)"
            )
        return self._add(
            f'!DIBasicType(name: "{_text(type_.name)}", size: {type_.bits}, '
            f"encoding: DW_ATE_{type_.kind})"
        )


def _text(name: str) -> str:
    return escaped(name.encode(errors="replace"))
