"""The file's data as LLVM globals: one for each region that the code can reach."""

import re
from collections.abc import Collection, Iterator, Mapping

from cgra.arch.errors import InputError
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region, Symbol, Target

# Data may point to code that was not translated. Calling that stops the program.
_UNTRANSLATED = "@untranslated.code"
_MOST_ZEROS = 1 << 20
_TRAP = f"""define internal void {_UNTRANSLATED}() {{
  call void @llvm.trap()
  unreachable
}}"""


def escaped(data: bytes) -> str:
    return re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%02X" % byte[0][0], data).decode()


def global_name(name: str) -> str:
    return (
        f"@{name}"
        if re.fullmatch(r"[A-Za-z_][\w.]*", name, re.A)
        else f'@"{escaped(name.encode())}"'
    )


class Data:
    def __init__(self, image: Image, functions: Mapping[int, str]) -> None:
        self.image, self.functions = image, functions
        self.used: dict[Region, str] = {}
        self.fillers: list[str] = []  # functions that must run before all others
        self._texts: dict[str, str] = {}
        self._aliases: dict[str, str] = {}

    def alias(self, target: Target) -> str:
        """The target's address as a name, which is how a landing pad must give a type."""
        address = self.address(target)
        if address.startswith("@"):
            return address
        return self._aliases.setdefault(address, f"@translation.type.{len(self._aliases)}")

    def text(self, text: str) -> str:
        """The name of a constant string."""
        return self._texts.setdefault(text, f"@translation.text.{len(self._texts)}")

    def name(self, region: Region) -> str:
        if region not in self.used:
            own = f"elf.{region.name.lstrip('.')}.{len(self.used)}"
            is_shared = region.kind == "import" or region.is_weak
            self.used[region] = global_name(region.name if is_shared else own)
        return self.used[region]

    def address(self, target: Target) -> str:
        """The target's address as a constant."""
        if name := self.functions.get(target.address):
            return global_name(name)
        # A whole program's labels are only compared, so they can be places in a copy of its code.
        is_lost = self.image.is_code(target.address) and not self.image.is_program
        return _UNTRANSLATED if is_lost else self.place(target)

    def place(self, target: Target) -> str:
        """The address of the target's bytes, even if they are a function's."""
        region = target.region
        if region.kind == "unsupported":
            return _UNTRANSLATED
        offset = target.address - region.start + _padding(region)
        name = self.name(region)
        return f"getelementptr (i8, ptr {name}, i64 {offset})" if offset else name

    def variables(self) -> list[Symbol]:
        """The variables in the writable regions that are used."""
        regions = [
            region for region in self.used if region.kind == "writable" and not region.is_weak
        ]
        return [
            symbol
            for symbol in self.image.symbols
            if symbol.kind == "OBJECT" and symbol.size
            if self.image.region_at(symbol.address) in regions
            if not any(symbol.address in place for place in self.image.fixed)
            if not any(symbol.address in place for place, _ in self.image.copies)
        ]

    def lines(self, exports: Collection[str], declared: Collection[str]) -> list[str]:
        """The IR of the data in use. `declared` are the functions that the module has already."""
        exported = [self._find(name) for name in exports]
        exported += [symbol for symbol in self.image.exported if self._is_offered(symbol)]
        lines, done = [], 0
        while done < len(self.used):  # a definition may refer to further regions
            region = list(self.used)[done]
            done += 1
            if region.kind != "import":
                lines.append(self._definition(region))
            elif region.name not in declared:
                linkage = "extern_weak" if region.is_weak else "external"
                lines.append(f"{self.used[region]} = {linkage} global i8")
        for text, name in self._texts.items():
            content = text.encode(errors="replace") + b"\0"
            lines.append(f'{name} = private constant [{len(content)} x i8] c"{escaped(content)}"')
        lines += [f"{name} = internal alias i8, ptr {x}" for x, name in self._aliases.items()]
        exported += [x for x in self.variables() if x.is_global and not self.image.is_program]
        for symbol in {export.name: export for export in exported}.values():
            target = self.image.target(symbol.address)
            assert target is not None
            if target.region.is_weak:
                continue
            alias = f"alias [{symbol.size} x i8], ptr {self.address(target)}"
            lines.append(f"{global_name(symbol.name)} = {alias}")
        return lines + [_TRAP] * any(_UNTRANSLATED in line for line in lines)

    def _is_offered(self, symbol: Symbol) -> bool:
        """Whether a program's libraries may use the variable. If so, its region is in use."""
        target = self.image.target(symbol.address)
        is_own = target and target.region.kind != "import" and symbol.name != "_IO_stdin_used"
        return bool(target and is_own and symbol.kind == "OBJECT" and self.name(target.region))

    def _find(self, name: str) -> Symbol:
        found = [x for x in self.image.symbols if x.name == name and x.kind == "OBJECT"]
        region = found and self.image.region_at(found[0].address)
        if not region or len({symbol.address for symbol in found}) > 1:
            count = "several variables" if region else "no variable"
            raise InputError(f"--export: {self.image.path} has {count} named {name}")
        self.name(region)
        return found[0]

    def _definition(self, region: Region) -> str:
        if region.flaw:
            raise InputError(
                f"{self.image.path}: the code uses {region.name}, which holds {region.flaw}; "
                "that is not translated"
            )
        fields = list(self._fields(region))
        types = ", ".join(type_ for type_, _ in fields)
        values = ", ".join(f"{type_} {value}" for type_, value in fields)
        kind = {"writable": "global", "thread": "thread_local global"}.get(region.kind, "constant")
        linkage = "weak" if region.is_weak else "internal"
        head = f"{self.used[region]} = {linkage} {kind} <{{ {types} }}>"
        zeros = region.size - len(region.content)
        if not (self.image.is_program and region.kind == "writable" and zeros > _MOST_ZEROS):
            return f"{head} <{{ {values} }}>, align {region.alignment}"
        # Or else every executable that is made from it would hold all the zeros.
        name, start = self.used[region], f"{self.used[region]}.start"
        given, whole = fields[:-1], f"[{_padding(region) + region.size} x i8]"
        type_ = f"<{{ {', '.join(type_ for type_, _ in given)} }}>"
        size = f"ptrtoint (ptr getelementptr ({type_}, ptr null, i64 1) to i64)"
        self.fillers.append(f"{name[1:]}.fill")
        return f"""{name} = internal global {whole} zeroinitializer, align {region.alignment}
{start} = private constant {type_} <{{ {", ".join(map(" ".join, given))} }}>
define internal void {name}.fill() {{
  call void @llvm.memcpy.p0.p0.i64(ptr {name}, ptr {start}, i64 {size}, i1 false)
  ret void
}}"""

    def _fields(self, region: Region) -> Iterator[tuple[str, str]]:
        def plain(start: int, end: int) -> Iterator[tuple[str, str]]:
            content = bytes(region.content[start:end]).rstrip(b"\0")
            if content:
                yield f"[{len(content)} x i8]", f'c"{escaped(content)}"'
            if end - start > len(content):
                yield f"[{end - start - len(content)} x i8]", "zeroinitializer"

        # Other sections lie at the addresses that a thread's zeros seem to have.
        done, end = 0, len(region.content) if region.kind == "thread" else region.size
        if padding := _padding(region):
            yield f"[{padding} x i8]", "zeroinitializer"
        for place, target in sorted(self.image.pointers.items()):
            offset = place - region.start
            is_linkers = any(place in span for span in self.image.dynamic)
            if done <= offset <= end - 8 and not is_linkers:
                yield from plain(done, offset)
                yield "ptr", self.address(target)
                done = offset + 8
        yield from plain(done, region.size)


def _padding(region: Region) -> int:
    """A segment may start anywhere, but what it holds must stay aligned."""
    return region.start % region.alignment
