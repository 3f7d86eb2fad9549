"""Find which integers are pointers, and write each as one root plus an offset.

Every 64-bit value is a linear form: a sum of roots with constant factors, plus a plain integer.
Roots are the pointer parameters, the file's data, the frame, and what is loaded or returned and
then used as an address. The form of an address must be followed through all its terms, because
gcc reaches one array from another as `p + (b - a)`: that is `b` plus an offset, and LLVM may
miscompile it if it is said to be based on `p`. A phi whose inputs have one form is a phi of
offsets; any other is a root itself. An address with no single root stays an `inttoptr`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from cgra.frontend.x86.code import Code
from cgra.frontend.x86.values import STACK, Value, binary, const, displacement, node, select, walk

Form = dict[Value, int]  # the factor of each root
_WORD = 1 << 64


@dataclass(frozen=True)
class Typed:
    code: Code
    pointers: frozenset[Value]  # the roots; a `gep` of one is a pointer too

    def is_pointer(self, value: Value) -> bool:
        return value.op == "gep" or value in self.pointers


def recover_pointers(code: Code) -> Typed:
    values = code.values()
    roots = {value for value in values if _is_declared_pointer(value)}
    differences: set[Value] = set()  # roots that are no pointers
    while True:
        forms = _Forms(code, values, roots, differences)
        found = [x for address in addresses(code, values) for x in forms.missing_roots(address)]
        for load, is_pointer in _reloads(code, values, forms):
            if load not in roots or not (is_pointer or load in differences):
                found.append(load)
                differences.update([] if is_pointer else [load])
        if not found:
            break
        roots.update(found)
    rewriter = _Rewriter(code, forms)
    rewritten = code.rewritten(rewriter.whole, rewriter.inputs)
    rewritten.origins = {
        new: code.origins[old] for old, new in rewriter.wholes.items() if old in code.origins
    }
    pointers = [x for x in values if forms.is_root(x) and forms.is_pointer(x)]
    return Typed(rewritten, frozenset(map(rewriter.whole, pointers)))


def addresses(code: Code, values: list[Value]) -> Iterator[Value]:
    """Every value that is used as a pointer."""
    yield from (value.args[0] for value in values if value.op == "load")
    for block in code.blocks:
        for effect in code.effects[block]:
            if effect.callee is None:
                yield effect.operands[0]
            else:
                pairs = zip(effect.operands, effect.callee.parameters, strict=True)
                yield from (value for value, type_ in pairs if type_.kind == "pointer")
        if not block.successors:
            pairs = zip(code.endings[block], code.signature.results, strict=False)
            yield from (value for value, type_ in pairs if type_.kind == "pointer")


class Starts:
    """The constant part of an offset: what it is when loops begin and indices are zero."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._known: dict[Value, set[int]] = {}

    def of(self, value: Value) -> set[int]:
        """The least and the greatest."""
        if value not in self._known:
            found = {value.signed if value.is_const else 0}
            if value.op == "add":
                found = {a + b for a in self.of(value.args[0]) for b in self.of(value.args[1])}
            elif value.op == "sub":
                found = self.of(value.args[0])
            elif value.op in ("phi", "select"):
                choices = value.args[1:] or self.code.forward_inputs(value)
                found = {start for choice in choices for start in self.of(choice)}
            self._known[value] = {min(found), max(found)}
        return self._known[value]


def _reloads(code: Code, values: list[Value], forms: "_Forms") -> Iterator[tuple[Value, bool]]:
    """The loads from slots of a frame in memory where a form was spilled, and if it was a pointer.

    As a plain integer, `b - a` would make an address in `b` seem to be based on `a`.
    """
    is_pointer: dict[Value, bool] = {}
    for effect in (
        access for found in code.effects.values() for access in found if not access.callee
    ):
        address, stored = effect.operands[:2]
        if displacement(address)[0] is STACK and (form := forms.of(stored)):
            is_whole = _is_single(form) and forms.is_pointer(*form)
            is_pointer[address] = is_whole and is_pointer.get(address, True)
    for value in values:
        if value.op == "load" and value.bits == 64 and value.args[0] in is_pointer:
            yield value, is_pointer[value.args[0]]


def _is_declared_pointer(value: Value) -> bool:
    if value.op in ("parameter", "result"):
        return bool(value.data[1].kind == "pointer")
    return value is STACK or value.op == "region"


def _factors(value: Value) -> tuple[int, ...] | None:
    """What multiplies each operand, if the operation is linear."""
    op, last = value.op, value.args[-1] if value.args else value
    if value.bits != 64:
        return None
    if op in ("add", "sub"):
        return 1, 1 if op == "add" else -1
    if op in ("mul", "shl") and last.is_const:
        return last.data if op == "mul" else 1 << last.data, 0
    return (-1, 0) if op == "xor" and last.equals(-1) else None


def _is_single(form: Form) -> bool:
    return list(form.values()) == [1]


class _Forms:
    def __init__(
        self, code: Code, values: list[Value], roots: set[Value], differences: set[Value]
    ) -> None:
        self.code, self.roots, self.differences = code, set(roots), frozenset(differences)
        phis = sorted((x for x in values if x.op == "phi"), key=lambda x: x.data[0].index)
        while True:
            # A loop's phi is taken to keep its first form. Mend the outermost that does not.
            self._known: dict[Value, Form] = {}
            wrong = [x for x in phis if not self.is_root(x) and self._common(x, True) is None]
            if not wrong:
                break
            self.roots.update(x for x in wrong if x.data[0] is wrong[0].data[0])

    def of(self, value: Value) -> Form:
        if value not in self._known:
            self._known[value] = self._form(value)
        return self._known[value]

    def is_root(self, value: Value) -> bool:
        return value in self.of(value)

    def is_pointer(self, root: Value) -> bool:
        """A choice between differences of pointers is a root, but no pointer."""
        if root in self.differences:
            return False
        return all(_is_single(form) or not form for form in map(self.of, self.choices(root)))

    def choices(self, value: Value) -> tuple[Value, ...]:
        return value.args[1:] if value.op == "select" else self.code.phis.get(value, ())

    def _form(self, value: Value) -> Form:
        if value in self.roots:
            return {value: 1}
        if value.op in ("phi", "select") and value.bits == 64:
            common = self._common(value, False)
            return {value: 1} if common is None else common
        form: Form = {}
        for factor, arg in zip(_factors(value) or (), value.args, strict=False):
            for root, inner in self.of(arg).items():
                form[root] = (form.get(root, 0) + factor * inner) % _WORD
        return {root: factor for root, factor in form.items() if factor}

    def _common(self, value: Value, with_back_edges: bool) -> Form | None:
        """The form that all choices have. An undefined one may have any that is known on entry."""
        is_whole = with_back_edges or value.op == "select"
        choices = self.choices(value) if is_whole else self.code.forward_inputs(value)
        forms = [self.of(choice) for choice in choices if choice.op != "undefined"] or [{}]
        if with_back_edges:
            forms.append(self.of(value))
        is_from_entry = all(root.op in ("parameter", "region", "stack") for root in forms[0])
        if not is_from_entry and any(choice.op == "undefined" for choice in choices):
            return None
        return forms[0] if all(form == forms[0] for form in forms) else None

    def missing_roots(self, address: Value) -> Iterator[Value]:
        """The words from memory or from calls that can only be the base of this address."""

        def bases(value: Value) -> list[Value]:
            if _is_single(form := self.of(value)):
                return list(self.choices(*form))
            if value.op == "add":
                possible = [arg for arg in value.args if self._may_be_base(arg)]
                return possible if len(possible) == 1 else []
            return [value.args[0]] if value.op == "sub" else list(self.choices(value))

        for value in walk([address], bases):
            if self._is_unknown_word(value):
                yield value

    def _may_be_base(self, value: Value) -> bool:
        def terms(part: Value) -> tuple[Value, ...]:
            return {"add": part.args, "sub": part.args[:1]}.get(part.op, self.choices(part))

        return any(map(self._is_unknown_word, walk([value], terms)))

    def _is_unknown_word(self, value: Value) -> bool:
        is_word = value.op in ("load", "result", "parameter") and value.bits == 64
        return is_word and value not in self.roots


class _Rewriter:
    def __init__(self, code: Code, forms: _Forms) -> None:
        self.code, self.forms = code, forms
        self.wholes: dict[Value, Value] = {}
        self._offsets: dict[Value, Value] = {}

    def whole(self, value: Value) -> Value:
        if value not in self.wholes:
            self.wholes[value] = self._whole(value)
        return self.wholes[value]

    def _whole(self, value: Value) -> Value:
        form = self.forms.of(value)
        if value in form:
            return self._rebuilt(value)
        total = self._offset(value)
        if _is_single(form) and self.forms.is_pointer(*form):
            root = self.whole(*form)
            return root if total.equals(0) else node("gep", 64, root, total)
        for root, factor in form.items():
            total = binary("add", total, binary("mul", self.whole(root), factor))
        return total

    def _rebuilt(self, value: Value) -> Value:
        args = value.args
        # Only equality is the same for offsets: an order would differ if an address wrapped.
        if value.op == "eq" and self.forms.of(args[0]) == self.forms.of(args[1]):
            return node(value.op, 1, *[self._offset(arg) for arg in args])
        return node(value.op, value.bits, *[self.whole(arg) for arg in args], data=value.data)

    def _offset(self, value: Value) -> Value:
        """What remains when every root of its form is zero."""
        if value not in self._offsets:
            if self.forms.is_root(value):
                offset = const(0, 64)
            elif value.op == "select":
                condition, then, otherwise = value.args
                offset = select(self.whole(condition), self._offset(then), self._offset(otherwise))
            elif _factors(value):
                a, b = self._offset(value.args[0]), self._offset(value.args[1])
                offset = node("shl", 64, a, b) if value.op == "shl" else binary(value.op, a, b)
            else:
                offset = self._rebuilt(value)
            self._offsets[value] = offset
        return self._offsets[value]

    def inputs(self, phi: Value) -> tuple[Value, ...]:
        change = self.whole if self.forms.is_root(phi) else self._offset
        return tuple(change(source) for source in self.code.phis[phi])
