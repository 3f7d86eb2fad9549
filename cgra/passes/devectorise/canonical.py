"""A normal form in which values that are equal by algebra are the same value.

It serves only to compare: sums are flattened into polynomials, so it would make poor code.
"""

from collections.abc import Iterable, Mapping

from cgra.nest.build import ASSOCIATIVE, cast, identity, make, op, resize, select
from cgra.nest.poly import Poly, is_polynomial
from cgra.nest.value import I1, Type, Value, const, in_order, intern
from cgra.passes.devectorise.equality import Equality

_BITWISE = ("and", "or", "xor")
# Operations that commute with each cast.
_COMMUTE = {
    "trunc": (*_BITWISE, "select"),
    "zext": (*_BITWISE, "select", "umin", "umax"),
    "sext": (*_BITWISE, "select", "smin", "smax"),
}
# The extension that keeps the order of each.
_EXTENSIONS = {"umin": "zext", "umax": "zext", "smin": "sext", "smax": "sext"}
_MAX_CAST_DEPTH = 24


class Algebra:
    """Builds normal forms from normal operands. With `regroup`, sums of floats have no order."""

    def __init__(self, regroup: bool = False) -> None:
        self.regroup = regroup
        self.equality = Equality()
        self._widths: dict[tuple[str, Value], int] = {}
        self._polys: dict[Value, Poly] = {}
        self._casts: dict[tuple[str, Value, Type], Value] = {}

    def poly(self, value: Value) -> Poly:
        if value not in self._polys:
            self._polys[value] = Poly.of(value)
        return self._polys[value]

    def sum(self, poly: Poly, type_: Type) -> Value:
        terms = ((atoms, const(type_, factor).signed) for atoms, factor in poly.terms.items())
        poly = Poly(terms)
        if not poly.degree:
            return const(type_, poly.offset)
        (atoms, factor), *others = poly.terms.items()
        if not others and factor == 1 and len(atoms) == 1:
            return atoms[0]
        products = (intern("term", type_, m, f) for m, f in poly.terms.items())
        value = intern("sum", type_, tuple(in_order(products)))
        self._polys[value] = poly
        return value

    def terms(self, name: str, value: Value) -> list[Value]:
        """The operands of a flattened operation."""
        if name == "add":
            return [self.sum(Poly([term]), value.type) for term in self.poly(value).terms.items()]
        return list(value.args) if value.op == f"all {name}" else [value]

    def combine(self, name: str, operands: Iterable[Value]) -> Value:
        """An associative operation on one or more operands."""
        first, *rest = operands
        if name in ("add", "mul"):
            total = self.poly(first)
            for operand in rest:
                total = total + self.poly(operand) if name == "add" else total * self.poly(operand)
            return self.sum(total, first.type)
        terms = [term for operand in (first, *rest) for term in self.terms(name, operand)]
        if name == "fadd":
            terms = [x for x in terms if not x.is_const or x.bits << 1 & (1 << x.type.bits) - 1]
            terms = terms or [const(first.type, 0)]
        else:
            terms = _without_repeats(name, terms)
        return (
            terms[0] if len(terms) == 1 else intern(f"all {name}", first.type, (*in_order(terms),))
        )

    def make(self, name: str, type_: Type, args: tuple[Value, ...]) -> Value:
        if name in _COMMUTE:
            return self._cast(name, args[0], type_, _MAX_CAST_DEPTH)
        if name in ("smin", "smax") and all(self._width("zext", x) < type_.bits for x in args):
            name = f"u{name[1:]}"
        if name in ASSOCIATIVE - {"add", "mul"} and type_ != I1:
            return self.combine(name, args)
        if name == "bitcast" and type_.is_float and args[0].op in ("all xor", "all and"):
            return self._signed(args[0], type_)
        if name == "fsub":
            name, args = "fadd", (args[0], _negated(args[1]))
        if name == "fadd" and self.regroup:
            return self.combine(name, args)
        if name == "fneg":
            return _negated(args[0])
        if name in ("fmul", "fdiv"):
            plain = tuple(arg.args[0] if arg.op == "fneg" else arg for arg in args)
            product = make(name, type_, plain)
            return _negated(product) if sum(arg.op == "fneg" for arg in args) == 1 else product
        if name == "select" and not type_.is_float and type_ != I1:
            return self._select(*args)
        return make(name, type_, args)

    def _signed(self, bits: Value, type_: Type) -> Value:
        """A float whose sign was changed as an integer's bit."""
        sign = 1 << type_.bits - 1
        mask = const(bits.type, sign if bits.op == "all xor" else sign - 1)
        if len(bits.args) != 2 or mask not in bits.args:
            return cast("bitcast", bits, type_)
        plain = cast("bitcast", bits.args[bits.args[0] is mask], type_)
        return _negated(plain) if bits.op == "all xor" else op("fabs", plain)

    def _select(self, condition: Value, then: Value, otherwise: Value) -> Value:
        """What both arms add stands outside, as in a vectorised conditional sum."""
        if condition.op == "ne":
            condition, then, otherwise = op("eq", *condition.args), otherwise, then
        a, b = self.poly(then), self.poly(otherwise)
        common = Poly((m, f) for m, f in a.terms.items() if m and b.terms.get(m) == f)
        arms = (self.sum(arm - common, then.type) for arm in (a, b))
        return self.sum(common + self.poly(select(condition, *arms)), then.type)

    def _width(self, extension: str, value: Value) -> int:
        """The fewest bits of which it is known to be an extension."""
        if (extension, value) not in self._widths:
            bits = value.type.bits
            if value.op == extension:
                bits = value.args[0].type.bits
            elif value.is_const and extension == "zext":
                bits = value.bits.bit_length()
            elif value.is_const:
                bits = max(value.signed, ~value.signed).bit_length() + 1
            elif value.op.removeprefix("all ") in _COMMUTE[extension]:
                operands = value.args[1:] if value.op == "select" else value.args
                bits = max(self._width(extension, operand) for operand in operands)
            self._widths[extension, value] = bits
        return self._widths[extension, value]

    def _cast(self, name: str, value: Value, to: Type, depth: int) -> Value:
        if (name, value, to) not in self._casts:
            self._casts[name, value, to] = self._push_cast(name, value, to, depth - 1)
        return self._casts[name, value, to]

    def _push_cast(self, name: str, value: Value, to: Type, depth: int) -> Value:
        inner = value.op.removeprefix("all ")
        if depth <= 0 or I1 in (to, value.type):
            return cast(name, value, to)
        if name == "trunc" and value.op == "sum":
            poly = self.poly(value)
            narrow = {atom: self.poly(self._cast(name, atom, to, depth)) for atom in poly.atoms}
            return self.sum(poly.replace(narrow), to)
        if name == "trunc" and inner in ("sext", "zext"):
            return resize(value.args[0], to, signed=inner == "sext")
        if inner == "select":
            return self._select(
                value.args[0], *(self._cast(name, x, to, depth) for x in value.args[1:])
            )
        extension = _EXTENSIONS.get(inner) if name == "trunc" else None
        if inner in _COMMUTE[name] or (extension and self._width(extension, value) <= to.bits):
            return self.combine(inner, [self._cast(name, arg, to, depth) for arg in value.args])
        return cast(name, value, to)


def _negated(value: Value) -> Value:
    if value.is_const:
        return const(value.type, value.bits ^ 1 << (value.type.bits - 1))
    return value.args[0] if value.op == "fneg" else op("fneg", value)


def _without_repeats(name: str, terms: list[Value]) -> list[Value]:
    neutral = constant = identity(name, terms[0].type)
    kept: dict[Value, None] = {}
    for term in terms:
        if term.is_const:
            constant = op(name, constant, term)
        elif name == "xor" and term in kept:
            del kept[term]
        else:
            kept[term] = None
    return [*kept, constant] if constant is not neutral or not kept else list(kept)


class Canonical:
    """A substitution whose results are in normal form, as the replacements must be."""

    def __init__(self, algebra: Algebra, known: Mapping[Value, Value] | None = None) -> None:
        self.algebra = algebra
        self.known = dict(known or {})

    def __call__(self, root: Value) -> Value:
        known, algebra = self.known, self.algebra
        stack = [root]
        while stack:
            value = stack[-1]
            if value in known or not value.args:
                known.setdefault(value, stack.pop())
                continue
            poly = algebra.poly(value) if is_polynomial(value) else None
            parts = list(value.args) if poly is None or value in poly.atoms else poly.atoms
            if missing := [part for part in parts if part not in known]:
                stack += missing
            elif poly is None or value in poly.atoms:
                args = tuple(known[arg] for arg in value.args)
                is_product = poly is not None  # too large to expand
                known[value] = (
                    intern("product", value.type, (*in_order(args),))
                    if is_product
                    else algebra.make(value.op, value.type, args)
                )
            else:
                changed = {x: algebra.poly(known[x]) for x in parts if known[x] is not x}
                known[value] = algebra.sum(poly.replace(changed), value.type)
        return known[root]
