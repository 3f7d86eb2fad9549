"""A printed LLVM module as lines that can be edited.

llvmlite cannot change instructions, so retargeting and instrumenting work on the text. Only what
LLVM's own printer wrote is read here, never a user's spelling. `cgra.llvm.reader` gives types to
the lines that this finds.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import PurePosixPath

NAME = r'(?:[-\w$.]+|"[^"]*")'
LOCAL = re.compile(rf"%{NAME}")
_ATTRIBUTE = re.compile(r'"[^"]*"(?:="[^"]*")?|[\w=]+(?:\([^)]*\))?')
_BRACKET_OR_COMMA = re.compile(r'"[^"]*"|[][(){}<>,]')
_CALL = re.compile(rf"\s+(?:(%{NAME}) = )?(?:\w*tail )?(?:call|invoke) (?!.*\basm )")
_CALLEE = re.compile(rf"([@%]{NAME})\(")
_FIELD = re.compile(r'(\w+): ("[^"]*"|![A-Za-z]\w*\([^)]*\)|[^,)]+)')
_LABEL = re.compile(rf"({NAME}):")
_DERIVING = ("getelementptr ", "phi ", "select ")
_HARMLESS = re.compile(r"@llvm\.(lifetime|mem(set|cpy|move))\.")
_NO_ATTRIBUTE = '"none"'
_RESULT = re.compile(rf"\s+(%{NAME}) = (.*)")


def split_list(text: str, start: int = 0) -> tuple[list[str], int]:
    """The comma-separated items from `start` up to the bracket that closes them, and its place."""
    items, depth, end = [], 0, len(text)
    for match in _BRACKET_OR_COMMA.finditer(text, start):
        token = match[0]
        if token in "([{<":
            depth += 1
        elif token in ")]}>":
            depth -= 1
            if depth < 0:
                end = match.start()
                break
        elif token == "," and depth == 0:
            items.append(text[start : match.start()].strip())
            start = match.end()
    last = text[start:end].strip()
    return [*items, last] if last else items, end


def unquoted_bytes(name: str) -> bytes:
    """A name or string as LLVM prints it, without its quotes and escapes."""
    return re.sub(
        rb"\\(\\|[0-9A-F]{2})",
        lambda match: b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)]),
        name.strip('"').encode(),
    )


def unquote(name: str) -> str:
    return unquoted_bytes(name).decode(errors="replace")


def split_result(line: str) -> tuple[str | None, str]:
    """The value that an instruction defines, and the rest of it."""
    match = _RESULT.match(line)
    return (match[1], match[2]) if match else (None, line.strip())


def is_translated(text: str) -> bool:
    """Whether IR, or a node of its metadata, says that it was made from machine code."""
    return 'producer: "cgra-translate"' in text


def branch_targets(line: str) -> list[str]:
    return re.findall(f"label (%{NAME})", line)


def attached(line: str, kind: str) -> str | None:
    """The node that an instruction or a header has as its `!kind`."""
    match = re.search(rf"!{re.escape(kind)} (!\d+)", line)
    return match[1] if match else None


@dataclass
class Call:
    """`before @callee(arguments) after`: a call, or the header of a function."""

    before: str
    callee: str
    arguments: list[str]
    after: str

    @staticmethod
    def parse(line: str) -> "Call | None":
        is_call = line.startswith(("define ", "declare ")) or _CALL.match(line)
        match = _CALLEE.search(line) if is_call else None
        if match is None:
            return None
        arguments, end = split_list(line, match.end())
        return Call(line[: match.start()], match[1], arguments, line[end + 1 :])

    def __str__(self) -> str:
        return f"{self.before}{self.callee}({', '.join(self.arguments)}){self.after}"


@dataclass
class Function:
    header: Call
    # Labels and instructions, one a line; none in a declaration.
    body: list[str] = field(default_factory=list)
    # As it was read: the lines from `define` to the closing brace, and where each of `body` began.
    printed: range = range(0)
    starts: list[int] = field(default_factory=list)

    @property
    def name(self) -> str:
        return unquote(self.header.callee[1:])

    @property
    def is_exported(self) -> bool:
        """Whether it must exist, for other modules, even if this one never calls it."""
        return not re.search(r"\b(internal|private|linkonce\w*|available\w+) ", self.header.before)

    def prototype(self) -> str:
        """The types of the result and the parameters, without their attributes."""
        result = re.search(r"(<?[{\[<].*[}\]>]|\S+) $", self.header.before)
        assert result is not None, self.header
        kinds = [re.match(r"<?[{\[<].*[}\]>]|\S+", argument) for argument in self.header.arguments]
        return f"{result[1]} ({', '.join(kind[0] for kind in kinds if kind)})"

    def calls(self) -> Iterator[tuple[int, Call]]:
        for index, line in enumerate(self.body):
            if call := Call.parse(line):
                yield index, call

    def blocks(self) -> dict[str, range]:
        """The lines of each block by its label; an entry block without a label is `%`."""
        starts = {
            f"%{match[1]}": index
            for index, line in enumerate(self.body)
            if (match := _LABEL.match(line))
        }
        if 0 not in starts.values():
            starts = {"%": 0} | starts
        ends = [*list(starts.values())[1:], len(self.body)]
        return {label: range(starts[label], end) for label, end in zip(starts, ends, strict=True)}

    def successors(self) -> dict[str, list[str]]:
        """By label, the entry's first."""
        blocks = self.blocks().items()
        return {label: branch_targets(self.body[lines[-1]]) for label, lines in blocks}

    def derived_pointers(self, root: str) -> tuple[set[str], set[int]]:
        """`root` and the pointers computed from it, and the lines that use any of them."""
        pointers, users = {root}, set()
        pending = [root]
        while pending:
            value = pending.pop()
            for index, line in enumerate(self.body):
                if value not in line:
                    continue
                result, rest = split_result(line)
                if value in LOCAL.findall(rest):
                    users.add(index)
                    if result and result not in pointers and rest.startswith(_DERIVING):
                        pointers.add(result)
                        pending.append(result)
        return pointers, users

    def escapes(self, pointers: set[str], users: set[int]) -> bool:
        """Whether the users do more with the pointers than read and write through them."""
        for index in users:
            rest = split_result(self.body[index])[1]
            if rest.startswith("store "):
                if pointers & set(LOCAL.findall(split_list(rest)[0][0])):
                    return True
            elif not rest.startswith((*_DERIVING, "load ", "icmp ")) and not _HARMLESS.search(rest):
                return True
        return False


class Listing:
    def __init__(self, text: str) -> None:
        self.top: list[str] = []  # target, types, globals and named metadata
        self.functions: dict[str, Function] = {}  # by name with its @
        self.attributes: dict[str, list[str]] = {}  # by number with its #
        self.metadata: dict[str, str] = {}  # by number with its !
        lines = enumerate(text.split("\n"))
        for number, line in lines:
            if line.startswith(("define ", "declare ")):
                self._read_function(number, line, lines)
            elif match := re.match(r"attributes (#\d+) = \{(.*)\}", line):
                self.attributes[match[1]] = _ATTRIBUTE.findall(match[2])
            elif match := re.match(r"(!\d+) = (.*)", line):
                self.metadata[match[1]] = match[2]
            elif line and not line.startswith(";"):
                self.top.append(line)
        self._next_metadata = 1 + max((int(key[1:]) for key in self.metadata), default=0)

    def _read_function(self, start: int, first: str, lines: Iterator[tuple[int, str]]) -> None:
        header = Call.parse(first.removesuffix(" {"))
        assert header is not None, first
        function = self.functions[header.callee] = Function(header)
        if first.startswith("declare "):
            return
        for number, line in lines:
            if line == "}":
                function.printed = range(start, number)
                break
            if line.lstrip().startswith("#dbg_"):
                continue  # where variables live: only the places of instructions are of use
            if line.startswith(("    ", "  ]")):
                function.body[-1] += " " + line.strip()
            elif line:
                function.body.append(line)
                function.starts.append(number)

    def __str__(self) -> str:
        lines = list(self.top)
        for function in self.functions.values():
            if function.body:
                lines += [f"{function.header} {{", *function.body, "}"]
            else:
                lines.append(str(function.header))
        for key, attributes in self.attributes.items():
            # LLVM refuses an empty group.
            lines.append(f"attributes {key} = {{ {' '.join(attributes) or _NO_ATTRIBUTE} }}")
        lines += [f"{key} = {node}" for key, node in self.metadata.items()]
        return "\n".join(lines) + "\n"

    def definitions(self) -> list[Function]:
        return [function for function in self.functions.values() if function.body]

    def declarations(self) -> list[Function]:
        return [function for function in self.functions.values() if not function.body]

    def add_functions(self, text: str) -> None:
        """Add the functions in `text`, unless they are known already."""
        for name, function in Listing(text).functions.items():
            self.functions.setdefault(name, function)

    def attributes_of(self, call: Call) -> list[str]:
        match = re.search(r"#\d+", call.after)
        return self.attributes.get(match[0], []) if match else []

    def set_attributes(self, call: Call, attributes: Iterable[str]) -> None:
        wanted = list(attributes)
        key = next((key for key, known in self.attributes.items() if known == wanted), None)
        if key is None:
            key = f"#{1 + max((int(key[1:]) for key in self.attributes), default=0)}"
            self.attributes[key] = wanted
        pattern = r"^((?: (?:local_)?unnamed_addr)?)(?: #\d+)?"
        call.after = re.sub(pattern, rf"\1 {key}", call.after, count=1)

    def add_metadata(self, node: str) -> str:
        """Add a node, in which `!self` stands for itself, and return its number."""
        key = f"!{self._next_metadata}"
        self._next_metadata += 1
        self.metadata[key] = node.replace("!self", key)
        return key

    def fields(self, key: str | None) -> dict[str, str]:
        """The fields of a debug-information node; none for `null` or a node that is absent."""
        return dict(_FIELD.findall(self.metadata.get(key or "", "")))

    def elements(self, key: str | None) -> list[str]:
        node = self.metadata.get(key or "", "")
        return split_list(node, node.find("{") + 1)[0] if "!{" in node else []

    def debug_fields(self, line: str) -> dict[str, str]:
        return self.fields(attached(line, "dbg"))

    def chain(self, key: str | None, link: str) -> Iterator[str]:
        """The node, then each that the field `link` leads on to."""
        seen = set()
        while key and key in self.metadata and key not in seen:
            seen.add(key)
            yield key
            key = self.fields(key).get(link)

    def file_of(self, key: str | None) -> str | None:
        """The DIFile of a node, or else of the nearest scope around it that has one."""
        files = (self.fields(scope).get("file") for scope in self.chain(key, "scope"))
        return next(filter(None, files), None)

    def location(self, key: str | None, with_folder: bool = False) -> str:
        """The "file:line" of a DILocation, or nothing."""
        line = re.search(r"DILocation\(line: ([1-9][0-9]*)", self.metadata.get(key or "", ""))
        if not line or not (name := self.fields(self.file_of(key)).get("filename")):
            return ""
        return f"{unquote(name) if with_folder else PurePosixPath(unquote(name)).name}:{line[1]}"

    def place(self, function: Function, line: str) -> str:
        """Where an instruction came from, as well as the debug information tells."""
        location = self.location(attached(line, "dbg"), with_folder=True)
        return f"in {function.name} ({location})" if location else f"in {function.name}"
