"""All of a module, for those that write it out again: linkage, initialisers, calling conventions.

To the loop analysis, "not understood" means that an instruction cannot leave the host. So the
grammar of atomics, exceptions and the like is in a subclass that it does not use.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from cgra.arch.errors import InputError
from cgra.llvm.listing import Function, Listing, unquote, unquoted_bytes
from cgra.llvm.module import Block, Callee, Instruction, Operand, Passed, Prototype
from cgra.llvm.parser import BINARY, CASTS, Parser, TypeTable, UnknownSyntax
from cgra.llvm.reader import read_function, read_top
from cgra.llvm.types import POINTER, VOID, IrType, integer

_ORDERINGS = ("unordered", "monotonic", "acquire", "release", "acq_rel", "seq_cst")
_KINDS = ("global", "constant", "alias", "ifunc")
_VALUE_WORDS = {
    *("true", "false", "null", "none", "zeroinitializer", "undef", "poison", "splat"),
    *("getelementptr", "blockaddress", "dso_local_equivalent", "no_cfi", *BINARY, *CASTS),
}


@dataclass(eq=False)
class Symbol:
    name: str  # as printed, with its @
    words: frozenset[str]  # its linkage, its kind, and a function's attributes
    type: IrType = VOID
    initial: Operand | None = None  # a variable's value, or what an alias stands for
    prototype: Prototype | None = None
    read_blocks: Callable[[], dict[str, Block]] | None = None
    alignment: int = 0
    section: bytes = b""

    @property
    def is_defined(self) -> bool:
        has_body = self.initial is not None or self.read_blocks is not None
        return has_body and "available_externally" not in self.words


@dataclass
class WholeModule:
    symbols: dict[str, Symbol] = field(default_factory=dict)
    assembly: list[bytes] = field(default_factory=list)


def read_whole(text: str) -> WholeModule:
    listing, module = Listing(text), WholeModule()
    types, variables = read_top(listing)
    name = ""
    try:
        for name, definition in variables.items():
            module.symbols[name] = WholeParser(definition, types).variable(name)
        for name, function in listing.functions.items():
            symbol = module.symbols[name] = WholeParser(str(function.header), types).function()
            symbol.words |= set(listing.attributes_of(function.header))
            symbol.read_blocks = partial(_blocks, function, types) if function.body else None
    except UnknownSyntax:
        raise InputError(f"{unquote(name[1:])}: its type or value is of an unknown kind") from None
    lines = (re.match(r'module asm (".*")', line) for line in listing.top)
    module.assembly = [unquoted_bytes(line[1]) for line in lines if line]
    return module


def _blocks(function: Function, types: TypeTable) -> dict[str, Block]:
    return read_function(function, types, WholeParser)[1]


class WholeParser(Parser):
    def variable(self, name: str) -> Symbol:
        words = {self.skip()}
        while words.isdisjoint(_KINDS):
            words.add(self.skip())
        symbol = Symbol(name, frozenset(words), self.type())
        if words & {"alias", "ifunc"}:
            while self.skip() != ",":
                pass
            symbol.initial = self.operand() if self.at_type() else self.value(POINTER)
        elif not words & {"external", "extern_weak"}:
            symbol.initial = self.value(symbol.type)
        return self._placed(symbol)

    def function(self) -> Symbol:
        while self.take() and self.peek().startswith("!"):  # a declaration's metadata
            pass
        result = Passed(attributes=self.words(), type=self.type())
        name = self.take()
        return self._placed(Symbol(name, result.attributes, prototype=self._prototype(result)))

    def _placed(self, symbol: Symbol) -> Symbol:
        symbol.alignment = int(self._after("align") or 0)
        symbol.section = unquoted_bytes(self._after("section"))
        return symbol

    def _after(self, word: str) -> str:
        rest = self.tokens[self.position :]
        return rest[rest.index(word) + 1] if word in rest else ""

    def _prototype(self, result: Passed) -> Prototype:
        self.expect("(")
        parameters = self.until(")", lambda: None if self.accept("...") else self._passed(True))
        return Prototype(result, tuple(filter(None, parameters)), None in parameters)

    def _passed(self, is_parameter: bool) -> Passed:
        type_, words, copied, alignment = self.type(), set(), None, 0
        while self.peek().isidentifier() and self.peek() not in _VALUE_WORDS:
            if type_.text == "metadata":
                break
            words.add(word := self.take())
            if word == "align":
                alignment = int(self.take())
            elif word == "byval":
                self.expect("(")
                (copied,) = self.until(")", self.type)
            elif self.peek() == "(":
                self.skip()
        name = ""
        while is_parameter and self.peek() not in (",", ")"):
            name = self.skip()
        return Passed(type_, name, frozenset(words), copied, alignment)

    def value(self, type_: IrType) -> Operand:
        token = self.peek()
        if token.startswith('c"'):
            return Operand(type_, string=unquoted_bytes(self.take()[1:]))
        if token in ("dso_local_equivalent", "no_cfi"):
            self.take()
        elif token == "blockaddress":
            self.position += 2
            function, label = self.until(")", self.take)
            return Operand(type_, expression=Instruction(token, callee=function, labels=(label,)))
        elif token == "<" and type_.packed:
            self.position += 2
            members = self.until("}", self.operand)
            self.expect(">")
            return Operand(type_, members=members)
        elif token.startswith("0xK"):
            return Operand(type_, bits=int(self.take()[3:], 16))
        elif token.startswith("0xL"):  # the low half comes first
            return Operand(type_, bits=int(self.take()[19:] + token[3:19], 16))
        return super().value(type_)

    def instruction(self) -> Instruction:
        op = self.peek()
        if op in ("fence", "landingpad", "resume"):
            result = Instruction(self.take(), flags=frozenset(self.tokens))
        elif op in ("ret", "indirectbr", "va_arg", "atomicrmw", "cmpxchg"):
            result = Instruction(self.take(), flags=self.words())
            self._rest(result)
        else:
            result = super().instruction()
        if result.called is None:
            result.alignment = int(self._after("align") or 0)
            result.orderings = tuple(x for x in self.tokens[self.position :] if x in _ORDERINGS)
        return result

    def _rest(self, result: Instruction) -> None:
        if result.op in ("atomicrmw", "cmpxchg"):
            result.operands = self._operands()
            result.type = held = result.operands[1].type
            if result.op == "cmpxchg":
                result.type = IrType("struct", f"{{ {held.text}, i1 }}", 0, (held, integer(1)))
        elif not self.accept("void"):
            result.operands = (self.operand(),)
            if result.op == "va_arg":
                self.expect(",")
                result.type = self.type()

    def _call(self, result: Instruction) -> None:
        result.type = self.type()
        returned = Passed(result.type, attributes=result.flags)
        stated = self._prototype(returned) if self.peek() == "(" else None
        target, assembly = None, []
        if self.accept("asm"):
            while self.peek() != "(":
                assembly += [unquote(token)] if (token := self.take())[0] == '"' else []
        else:
            target = self.value(POINTER)
            result.callee = target.name[1:].strip('"') if target.name[:1] == "@" else ""
        self.expect("(")
        pairs = self.until(")", self._passed_argument)
        arguments = tuple(passed for passed, _ in pairs)
        result.operands = tuple(operand for _, operand in pairs)
        fixed = arguments[: len(stated.parameters)] if stated else arguments
        prototype = Prototype(returned, fixed, stated is not None and stated.is_variadic)
        result.called = Callee(target, prototype, arguments, tuple(assembly))

    def _passed_argument(self) -> tuple[Passed, Operand]:
        passed = self._passed(False)
        if passed.type.kind != "other":
            return passed, self.value(passed.type)
        start = self.position
        while self.peek() not in (",", ")"):
            self.skip()
        return passed, Operand(passed.type, string=self.tokens[start].strip('!"').encode())
