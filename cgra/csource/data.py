"""Global variables and aliases."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from cgra.csource.addresses import Address
from cgra.csource.body import refusing
from cgra.csource.expressions import Expr, assignment, cast
from cgra.csource.guesses import Accesses
from cgra.csource.linkage import assembler_name, attributes, label
from cgra.csource.spelling import string_literal
from cgra.csource.storage import Storage, blank_storage, initialiser, is_blank, storage
from cgra.csource.strings import MAX_STRING_BYTES
from cgra.csource.types import ADDRESS, CHAR, CType, pointer
from cgra.csource.unit import Unit, is_static
from cgra.csource.values import Values
from cgra.llvm.module import Operand
from cgra.llvm.types import integer
from cgra.llvm.whole import Symbol
from cgra.nest.tree import Unsupported

_SEGMENT_BYTES = 256  # from which a variable of mixed contents gets names for its parts
_LINKED_OPS = ("getelementptr", "ptrtoint", "inttoptr", "blockaddress")


def names_in(operands: Iterable[Operand]) -> Iterator[str]:
    """The global ones."""
    for operand in operands:
        if operand.name.startswith("@"):
            yield operand.name
        elif operand.members or operand.expression:
            yield from names_in(
                operand.expression.operands if operand.expression else operand.members
            )


class Data:
    def __init__(self, unit: Unit, symbols: Sequence[Symbol], accesses: Mapping[str, Accesses]):
        self.unit, self.values = unit, Values(unit)
        self.late: list[str] = []  # assignments of what C cannot compute before the program starts
        self.aliases = [symbol for symbol in symbols if "alias" in symbol.words]
        self.kept: dict[Symbol, Storage] = {}
        tables = [x for x in symbols if x.name.endswith(".used") and x.name.startswith("@llvm.")]
        exported = [symbol for symbol in self.aliases if not is_static(symbol)]
        self.used = set(names_in(x.initial for x in (*tables, *exported) if x.initial))
        for symbol in symbols:
            if not symbol.name.startswith("@llvm.") and symbol not in self.aliases:
                with refusing(symbol):
                    self._place(symbol, accesses[symbol.name])

    def _place(self, symbol: Symbol, accesses: Accesses) -> None:
        if "ifunc" in symbol.words:
            raise Unsupported("it is picked by processor (ifunc)")
        if (text := _as_string(symbol)) and symbol.name not in self.used:
            self.unit.addresses[symbol.name] = Expr(text, pointer(CHAR), op="string")
            return
        has_contents = symbol.is_defined and symbol.initial and not is_blank(symbol.initial)
        kept = (storage if has_contents else blank_storage)(self.unit, symbol.type, accesses)
        if not symbol.is_defined and symbol.type.text in ("i8", "[0 x i8]"):  # of any size
            element = (accesses.commonest() or (integer(8),))[0]
            kept = Storage(accesses.held(element), 0)
        self.kept[symbol] = kept
        address = kept.address(self.unit.names[symbol.name], _is_const(symbol))
        self.unit.addresses[symbol.name] = address
        is_mixed = kept.element.kind == "other" or len({x for x, _ in accesses.counts}) > 1
        if symbol.is_defined and is_mixed and symbol.type.size >= _SEGMENT_BYTES:
            self.unit.segments[address.text] = self.unit.names[symbol.name]

    def definitions(self) -> list[str]:
        lines, declared = [], set()
        symbols = self.unit.module.symbols
        for symbol in sorted(self.kept, key=lambda symbol: symbol.is_defined):
            declared.add(symbol)
            if not symbol.is_defined:
                lines.append(self._head(symbol, True) + ";")
                continue
            assert symbol.initial is not None
            for other in map(symbols.__getitem__, self._named(symbol.initial)):
                if other in self.kept and other not in declared:
                    declared.add(other)
                    lines.append(self._head(other, True) + ";")
            text = self._head(symbol, False)
            if not is_blank(symbol.initial):
                write = partial(self._scalar, symbol)
                with refusing(symbol):
                    text += f" = {initialiser(self.unit, symbol.initial, self.kept[symbol], write)}"
            lines.append(text + ";")
        return lines + [self._alias(symbol) for symbol in self.aliases if not is_static(symbol)]

    def _named(self, value: Operand) -> Iterator[str]:
        for name in dict.fromkeys(names_in([value])):
            symbol = self.unit.module.symbols[name]
            is_alias = "alias" in symbol.words
            yield from self._named(symbol.initial) if is_alias and symbol.initial else [name]

    def _head(self, symbol: Symbol, only_declares: bool) -> str:
        kept, is_own = self.kept[symbol], is_static(symbol)
        text = "static " if is_own else "extern " * only_declares
        text += "_Thread_local " * ("thread_local" in symbol.words)
        # The ABI aligns a global array of 16 bytes or more to 16.
        given = 16 if (kept.count or 0) * kept.element.size >= 16 else 1
        alignment = symbol.alignment if symbol.is_defined and symbol.alignment > given else 0
        text += kept.declare(self.unit.names[symbol.name], alignment, _is_const(symbol))
        if not symbol.is_defined:  # it may be larger than this module says
            text = text.replace(f"[{kept.count}]", "[]")
        used = ["used"] * (symbol.name in self.used and is_own)
        return attributes(symbol, *used) + text + label(self.unit, symbol)

    def _scalar(self, symbol: Symbol, value: Operand, type_: CType, offset: int) -> str:
        written = self.values.held(value, type_)
        if _is_linked(value):
            return written.text
        if "thread_local" in symbol.words:
            raise Unsupported("its first value is no constant in C")
        start = cast(self.unit.addresses[symbol.name], ADDRESS)
        place = Address(start, offset=offset).element(self.unit.unaligned(type_))
        self.late.append(assignment(place, written) + ";")
        return "0"

    def _alias(self, symbol: Symbol) -> str:
        """C has aliases only for whole objects. Uses within the file go straight to the object."""
        assert symbol.initial is not None
        offset = self.values.address(symbol.initial).offset
        with refusing(symbol):
            targets = list(self._named(symbol.initial))
            if len(targets) != 1:
                raise Unsupported("it is an alias of no one symbol")
        target = self.unit.module.symbols[targets[0]]
        base = self.unit.names[target.name] if is_static(target) else assembler_name(target)
        name, kind = assembler_name(symbol), "weak" if attributes(symbol) else "globl"
        return f"__asm__({string_literal(f'.{kind} {name}; .set {name}, {base} + {offset}')});"


def _as_string(symbol: Symbol) -> str | None:
    """The literal that can stand for it."""
    contents = symbol.initial.string if symbol.initial else None
    if symbol.type.text == "[1 x i8]" and symbol.initial and is_blank(symbol.initial):
        contents = b"\0"
    is_plain = {"constant", "unnamed_addr"} <= symbol.words and is_static(symbol)
    if not (contents and is_plain) or symbol.alignment > 1 or symbol.section:
        return None
    is_text = len(contents) <= MAX_STRING_BYTES and contents.find(0) == len(contents) - 1
    return string_literal(contents[:-1]) if is_text else None


def _is_const(symbol: Symbol) -> bool:
    initial = symbol.initial
    return "constant" in symbol.words and initial is not None and _is_linked(initial)


def _is_linked(value: Operand) -> bool:
    """Whether it is made of numbers and addresses alone, which C lets the linker fill in."""
    if step := value.expression:
        is_whole = all(operand.type.bits == 64 for operand in (value, *step.operands[:1]))
        is_fixed = not any(operand.expression for operand in step.operands[1:])
        return (
            step.op in _LINKED_OPS and is_whole and is_fixed and all(map(_is_linked, step.operands))
        )
    return all(map(_is_linked, value.members))
