"""A nest as text, for people."""

from collections import Counter
from collections.abc import Sequence

from cgra.nest.poly import Poly
from cgra.nest.tree import (
    Command,
    Load,
    Loop,
    Nest,
    Require,
    Statement,
    Store,
    operands,
    statements,
)
from cgra.nest.value import FALSE, TRUE, Value, walk

_MAX_INLINE_DEPTH = 4


def nest_text(nest: Nest) -> str:
    printer = _Printer([*nest.setup, nest.loop], [*nest.checks, *nest.outputs])
    printer.lines.append(f"nest in {nest.function}")
    for each in nest.inputs:
        size = "" if each.size is None else f" of {each.size} bytes"
        hint = f", likely {nest.hints[each.value]}" if each.value in nest.hints else ""
        name = printer.value(each.value, 0)
        printer.add(0, f"input {name}: {each.value.type} {each.kind}{size}{hint}")
    printer.body(nest.setup, 0)
    for check in nest.checks:
        printer.add(0, f"check {printer.value(check, 0)}")
    printer.body([nest.loop], 0)
    for output in nest.outputs:
        printer.add(0, f"output {printer.value(output, 0)}")
    return "\n".join(printer.lines)


class _Printer:
    """Values that are used twice, or are deep, get a name where they are first needed."""

    def __init__(self, body: Sequence[Statement], others: list[Value]) -> None:
        roots = [value for each in statements(body) for value in operands(each)] + others
        self.uses = Counter(roots) + Counter(arg for each in walk(roots) for arg in each.args)
        self.lines: list[str] = []
        self.texts: dict[Value, tuple[str, int]] = {}
        self.names: Counter[str] = Counter()

    def add(self, indent: int, line: str) -> None:
        self.lines.append("  " * indent + line)

    def _fresh(self, name: str) -> str:
        self.names[name] += 1
        return name if self.names[name] == 1 else f"{name}'{self.names[name]}"

    def value(self, root: Value, indent: int) -> str:
        for value in walk([root], self.texts.__contains__):
            if not value.args:
                self.texts[value] = repr(value) if value.is_const else self._fresh(value.name), 0
                continue
            args = [self.texts[arg] for arg in value.args]
            text = f"{value.op}.{value.type}({', '.join(text for text, _ in args)})"
            depth = 1 + max(depth for _, depth in args)
            if depth > _MAX_INLINE_DEPTH or (depth > 1 and self.uses[value] > 1):
                self.names["t"] += 1
                self.add(indent, f"t{self.names['t']} = {text}")
                text, depth = f"t{self.names['t']}", 0
            self.texts[value] = text, depth
        return self.texts[root][0]

    def poly(self, value: Value, indent: int) -> str:
        terms = sorted(
            Poly.of(value).terms.items(), key=lambda t: (not t[0], [a.key for a in t[0]])
        )
        parts = (
            "*".join([str(factor)] * (factor != 1 or not m) + [self.value(a, indent) for a in m])
            for m, factor in terms
        )
        return " + ".join(parts).replace("+ -", "- ").replace("- 1*", "- ") or "0"

    def body(self, body: Sequence[Statement], indent: int) -> None:
        for each in body:
            guard = "" if each.guard is TRUE else f" if {self.value(each.guard, indent)}"
            match each:
                case Load() | Store():
                    address, value = self.poly(each.address, indent), self.value(each.value, indent)
                    place = f"{each.value.type}[{address}]"
                    line = f"{value} = {place}" if isinstance(each, Load) else f"{place} = {value}"
                    self.add(indent, line + guard)
                case Require():
                    self.add(indent, f"require {self.poly(each.margin, indent)} >= 0{guard}")
                case Command():
                    args = [self.value(arg, indent) for arg in each.args] + [*map(str, each.fields)]
                    result = "" if each.value is None else f"{self.value(each.value, indent)} = "
                    self.add(indent, f"{result}{each.name}({', '.join(args)}){guard}")
                case Loop():
                    self._loop(each, guard, indent)

    def _loop(self, loop: Loop, guard: str, indent: int) -> None:
        count = "" if loop.count is None else f" < {self.poly(loop.count, indent)}"
        starts = [self.value(each.init, indent) for each in loop.carried]
        self.add(indent, f"for {self.value(loop.counter, indent)}{count}{guard}:")
        indent += 1
        for each, start in zip(loop.carried, starts, strict=True):
            self.add(indent, f"carry {self.value(each.value, indent)} from {start}")
        self.body(loop.body, indent)
        for each in loop.carried:
            value, next_, result = (
                self.value(x, indent) for x in (each.value, each.next, each.result)
            )
            self.add(indent, f"next {value} = {next_}, finally {result}")
        if loop.exit is not FALSE:
            self.add(indent, f"exit if {self.value(loop.exit, indent)}")
