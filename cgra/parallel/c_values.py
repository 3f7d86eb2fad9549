"""The variables and expressions of one C function, which is written from its start to its end."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from cgra.csource.spelling import identifier
from cgra.nest.build import COMPARISONS
from cgra.nest.poly import Poly, is_polynomial
from cgra.nest.tree import Access, Command, Load, Loop, accesses, loops, operands, statements
from cgra.nest.value import I1, I8, I64, Type, Value, symbol, walk
from cgra.parallel.c_operations import (
    ATOM,
    CHOICE,
    PRODUCT,
    SUM,
    UNARY,
    Expression,
    Operations,
    c_type,
    literal,
    unwidened,
    viewed,
)
from cgra.parallel.routine import LOCAL, SHARED, Routine

_LONGEST = 72  # characters of an expression that gets no variable
_ON_SIZES = frozenset({"add", "sub", "mul", "sdiv", "smin", "smax", "select", *COMPARISONS})
_SMALL = 1 << 20


class Values:
    def __init__(self, routine: Routine, operations: Operations) -> None:
        self.operations = operations
        self.lines: list[str] = []
        self._indent = 1
        self._known: dict[Value, Expression] = {}  # what is at hand in this scope
        self._variables: dict[Value, str] = {}
        self._taken: set[str] = set()
        every = list(statements(routine.body))
        arrays = (x.value for x in every if isinstance(x, Command) and x.name in (LOCAL, SHARED))
        self._pointers = routine.pointers.union(filter(None, arrays))
        self._counters = {loop.counter for loop in loops(routine.body)}
        self._elements = self._element_types(accesses(routine.body))
        sizes = [x.address for x in every if isinstance(x, Access)]
        sizes += [x.count for x in every if isinstance(x, Loop) and x.count]
        sizes += [team.work for team in routine.teams.values() if team.work]
        self._sizes = _parts_of_sizes([*sizes, *routine.sizes])
        reads = [
            part
            for statement in every
            for read in operands(statement)
            for part in (Poly.of(read).atoms if read in sizes else [read])
        ]
        self._uses = Counter([*reads, *(arg for value in walk(reads) for arg in value.args)])

    def line(self, text: str) -> None:
        self.lines.append("    " * self._indent + text.strip())

    @contextmanager
    def scope(self, indent: bool = True) -> Iterator[None]:
        outside = dict(self._known), dict(self._variables), set(self._taken)
        self._indent += indent
        yield
        self._indent -= indent
        self._known, self._variables, self._taken = outside

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        """An `if` that only returns does without."""
        self.line(f"{head} {{")
        start = len(self.lines)
        with self.scope():
            yield
        if head.startswith("if") and len(self.lines) == start + 1 and " return " in self.lines[-1]:
            self.lines[-2:] = [self.lines[-2].removesuffix("{") + self.lines[-1].strip()]
        else:
            self.line("}")

    def fresh(self, wish: str) -> str:
        """LLVM's suffixes go, and so does what would hide one of our own functions."""
        stem = re.sub(r"(?i)cgra|(?<=\w\w)\.[^_]*|\.", "", wish)
        self._taken.add(name := identifier(stem, self._taken))
        return name

    def is_pointer(self, value: Value) -> bool:
        return value in self._pointers

    def has(self, value: Value) -> bool:
        return value in self._variables

    def name(self, value: Value, wish: str, is_signed: bool = True) -> str:
        name = self._variables[value] = self.fresh(wish)
        is_signed &= value.type != I1
        self._known[value] = (
            Expression(f"(int64_t){name}", UNARY, I64, True)
            if self.is_pointer(value)
            else Expression(name, ATOM, value.type, is_signed)
        )
        return name

    def alias(self, value: Value, other: Value) -> None:
        self._known[value] = self.of(other)
        if other in self._variables and self._pointer_type(other) == self._pointer_type(value):
            self._variables[value] = self._variables[other]

    def declaration(self, value: Value, is_signed: bool | None = None, wish: str = "") -> str:
        is_signed = value.type == I64 if is_signed is None else is_signed
        name = self.name(value, wish or value.name, is_signed)
        return f"{self._pointer_type(value) or c_type(value.type, is_signed) + ' '}{name}"

    def _pointer_type(self, value: Value) -> str:
        element = c_type(self._elements.get(value, I8), False)
        return f"{element} *" if self.is_pointer(value) else ""

    def declare_array(self, pointer: Value, size: int, qualifier: str) -> None:
        element = self._elements.get(pointer, I8)
        name = self.name(pointer, pointer.name)
        self.line(f"{qualifier} {c_type(element, False)} {name}[{-(-size // element.bytes)}];")

    def define(self, value: Value, given: Expression, is_signed: bool | None = None) -> None:
        """Assigns to a symbol's variable, which is declared here unless it has been."""
        kind = self._pointer_type(value)
        text = f"({kind}){given.at(UNARY)}" if kind else given.text
        if value in self._variables:
            self.line(f"{self._variables[value]} = {text};")
        else:
            self.line(f"{self.declaration(value, is_signed)} = {text};")

    def define_by_text(self, value: Value, text: str) -> None:
        if text.isupper() and text.isidentifier():  # a macro
            self._known[value] = Expression(text, ATOM, value.type, is_signed=True)
        else:
            self.define(value, Expression(text, CHOICE, value.type))

    def inline(self, load: Load) -> None:
        """Makes the load where its value is used."""
        element = self.element(load)
        if self._uses[load.value] > 1 or self.is_pointer(load.value):
            self.define(load.value, element)
        else:
            self._known[load.value] = element

    def kept(self, value: Value, wish: str) -> Value:
        """A symbol for what a value is now."""
        now, copy = self.of(value), symbol(value.type, wish)
        self.define(copy, now, now.is_signed)
        return copy

    def of(self, root: Value) -> Expression:
        """Parts that are used again, or are long, get variables first."""
        pending: dict[Value, Expression] = {}
        for value in walk([root], self._known.__contains__):
            assert value.op != "symbol", f"nothing defines {value.name}"
            args = [self._known.get(arg) or pending[arg] for arg in value.args]
            if value.is_const:
                pending[value] = literal(value)
                continue
            is_size = value in self._sizes or self._is_small(value)
            found = pending[value] = self.operations.apply(value, args, is_size)
            is_trivial = found.level == UNARY and args[0].level == ATOM and not args[0].constant
            is_shared = self._uses[value] > 1 and not (is_trivial and value.args[0].args == ())
            if is_shared or (len(found.text) > _LONGEST and value is not root):
                self.line(f"{self.declaration(value, found.is_signed, 't')} = {found.text};")
        return self._known.get(root) or pending[root]

    def _is_small(self, value: Value) -> bool:
        """Whether it is a sum of counters and narrow numbers, which cannot overflow."""
        if value.type != I64 or not is_polynomial(value) or value.key[1] > 8:
            return False
        poly = Poly.of(value)
        is_narrow = all(x in self._counters or x.op in ("sext", "zext") for x in poly.atoms)
        return is_narrow and poly.degree == 1 and all(abs(x) < _SMALL for x in poly.terms.values())

    def size(self, size: Value | Poly) -> Expression:
        """An address, a count or a part of one, with its highest terms first."""
        if isinstance(size, Value) and (size in self._known or _is_plainer_whole(size)):
            return viewed(self.of(size), True)
        terms = sorted(Poly.of(size).terms.items(), key=lambda x: (x[1] < 0, -len(x[0])))
        text, level, is_wide = "", ATOM, False
        for atoms, factor in terms:
            factors = [viewed(self.of(atom), True) for atom in reversed(atoms)]
            is_added = is_wide and len(atoms) == abs(factor) == 1
            is_wide |= bool(atoms)
            parts = [
                (unwidened(x) if n or is_added else x).at(UNARY) for n, x in enumerate(factors)
            ]
            parts = [str(abs(factor))] * (abs(factor) != 1 or not atoms) + parts
            level = SUM if text else PRODUCT
            text += f" {'-' if factor < 0 else '+'} " if text else "-" * (factor < 0)
            text += " * ".join(parts)
        return Expression(text or "0", level, I64, True)

    def element(self, access: Access) -> Expression:
        type_, (root, offset) = access.value.type, self._split(access.address)
        pointer = f"{c_type(type_, False)} *"
        if root is None or root not in self._variables:
            return Expression(f"*({pointer})({self.size(access.address).text})", UNARY, type_)
        name = self._variables[root]
        if self._elements.get(root, I8) != type_:
            text = f"*({pointer})({name} + {self.size(offset).at(PRODUCT)})"
            return Expression(text, UNARY, type_)
        index = Poly((atoms, factor // type_.bytes) for atoms, factor in offset.terms.items())
        return Expression(f"{name}[{self.size(index).text}]", ATOM, type_)

    def _split(self, address: Value) -> tuple[Value | None, Poly]:
        poly = Poly.of(address)
        roots = [x for x in poly.atoms if self.is_pointer(x) and poly.coefficient(x).constant == 1]
        return (roots[0], poly - roots[0]) if roots else (None, poly)

    def _element_types(self, every: list[Access]) -> dict[Value, Type]:
        """For the pointers that lead to whole elements of one type."""
        types: dict[Value | None, set[Type]] = {}
        for access in every:
            type_, (root, offset) = access.value.type, self._split(access.address)
            is_whole = all(factor % type_.bytes == 0 for factor in offset.terms.values())
            types.setdefault(root, set()).add(type_ if is_whole else I8)
        return {root: found.pop() for root, found in types.items() if root and len(found) == 1}


def _is_plainer_whole(size: Value) -> bool:
    return not is_polynomial(size) or Poly.of(size).degree > 2


def _parts_of_sizes(sizes: list[Value]) -> set[Value]:
    """With the operands of their sums, products and comparisons."""
    parts = list(walk(sizes, lambda x: x.op not in _ON_SIZES and x.type != I1))
    found = [*sizes, *parts, *(arg for part in parts for arg in part.args)]
    return {value for value in found if value.type == I64}
