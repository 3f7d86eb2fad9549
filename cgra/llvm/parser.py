"""The grammar of one printed line: types, constants and instructions."""

import re
import struct
from collections.abc import Callable
from typing import TypeVar

from cgra.llvm.listing import NAME
from cgra.llvm.module import Instruction, Operand, Parameter
from cgra.llvm.types import POINTER, VOID, IrType, integer, vector

T = TypeVar("T")

_TOKEN = re.compile(rf'[%@!#]{NAME}|c?"[^"]*"|[-+\w.]+|\S')
_FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64, "x86_fp80": 80, "fp128": 128}
_OTHER_TYPES = ("void", "label", "metadata", "token", "opaque", "ppc_fp128")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_CONSTANT_BITS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0}

BINARY = frozenset(
    ("add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "and", "or", "xor", "shl", "lshr", "ashr")
) | {"fadd", "fsub", "fmul", "fdiv", "frem"}
CASTS = frozenset(
    ("trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp")
) | {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast"}
_EXPRESSIONS = BINARY | CASTS | {"getelementptr"}


class UnknownSyntax(Exception):
    pass


class TypeTable:
    """A module's named structs, parsed on first use."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self._parsed: dict[str, IrType] = {}

    def __getitem__(self, name: str) -> IrType:
        if name not in self._parsed:
            body = Parser(self.sources[name].removeprefix("type "), self).type()
            self._parsed[name] = IrType(body.kind, name, 0, body.members, 0, body.packed)
        return self._parsed[name]


class Parser:
    def __init__(self, text: str, types: TypeTable) -> None:
        self.tokens: list[str] = _TOKEN.findall(text)
        self.position = 0
        self.types = types

    def peek(self, ahead: int = 0) -> str:
        position = self.position + ahead
        return self.tokens[position] if position < len(self.tokens) else ""

    def take(self) -> str:
        token = self.peek()
        if not token:
            raise UnknownSyntax
        self.position += 1
        return token

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise UnknownSyntax

    def skip(self) -> str:
        """Pass one token, or one bracketed group."""
        token = self.take()
        while token in _CLOSERS and not self.accept(_CLOSERS[token]):
            self.skip()
        return token

    def until(self, closer: str, item: Callable[[], T]) -> tuple[T, ...]:
        items = []
        while not self.accept(closer):
            items.append(item())
            self.accept(",")
        return tuple(items)

    def at_type(self) -> bool:
        token = self.peek()
        return (
            token in ("ptr", "<", "[", "{", *_FLOAT_BITS, *_OTHER_TYPES)
            or token in self.types.sources
            or bool(re.fullmatch(r"i\d+", token))
        )

    def words(self) -> frozenset[str]:
        """The flags and attributes before a type."""
        words = set()
        while not self.at_type():
            words.add(self.skip())
        return frozenset(words | {"reassoc"} if "fast" in words else words)

    def type(self) -> IrType:
        if not self.at_type():
            raise UnknownSyntax
        token = self.take()
        if token == "ptr":
            if self.accept("addrspace"):
                self.skip()
                return IrType("other", "ptr addrspace")
            return POINTER
        if token == "{" or (token == "<" and self.accept("{")):
            members = self.until("}", self.type)
            text = "{ " + ", ".join(member.text for member in members) + " }"
            packed = token == "<" and self.accept(">")
            return IrType("struct", f"<{text}>" if packed else text, 0, members, packed=packed)
        if token in ("<", "["):
            return self._sequence_type(token)
        if token in _FLOAT_BITS:
            return IrType("float", token, _FLOAT_BITS[token])
        if token in _OTHER_TYPES:
            return IrType("other", token)
        return self.types[token] if token[0] == "%" else integer(int(token[1:]))

    def _sequence_type(self, opener: str) -> IrType:
        if not self.peek().isdigit():
            self.until(_CLOSERS[opener], self.skip)
            return IrType("other", "<vscale x ...>")
        length = int(self.take())
        self.expect("x")
        element = self.type()
        self.expect(_CLOSERS[opener])
        if opener == "<":
            return vector(length, element)
        return IrType("array", f"[{length} x {element.text}]", 0, (element,), length)

    def operand(self) -> Operand:
        return self.value(self.type())

    def value(self, type_: IrType) -> Operand:
        token = self.take()
        if token[0] in "%@":
            return Operand(type_, name=token)
        if token in ("undef", "poison"):
            return Operand(type_)
        if token in _CONSTANT_BITS:
            return Operand(type_, bits=_CONSTANT_BITS[token])
        if token == "splat":
            self.expect("(")
            return Operand(type_, members=self.until(")", self.operand) * type_.length)
        if token in ("<", "[", "{") and not type_.packed:
            return Operand(type_, members=self.until(_CLOSERS[token], self.operand))
        if token in _EXPRESSIONS:
            return Operand(type_, expression=self._expression(token, type_))
        try:
            if type_.kind == "float":
                return Operand(type_, bits=_float_bits(token, type_.bits))
            return Operand(type_, bits=int(token) % (1 << type_.bits))
        except ValueError:
            raise UnknownSyntax from None

    def _expression(self, op: str, type_: IrType) -> Instruction:
        flags = set()
        while not self.accept("("):
            if self.accept("inrange"):
                self.skip()
            else:
                flags.add(self.take())
        result = Instruction(op, type=type_, flags=frozenset(flags))
        if op == "getelementptr":
            result.element = self.type()
            self.expect(",")
        if op in CASTS:
            result.operands = (self.operand(),)
            self.until(")", self.skip)
        else:
            result.operands = self.until(")", self.operand)
        return result

    def _more(self) -> bool:
        """Whether another operand follows, rather than an alignment or metadata."""
        return self.peek() == "," and not self.peek(1).startswith(("!", "align", "addrspace"))

    def _operands(self) -> tuple[Operand, ...]:
        operands = [self.operand()]
        while self._more() and not self.peek(1).isdigit():
            self.take()
            operands.append(self.operand())
        return tuple(operands)

    def instruction(self) -> Instruction:
        op = self.take()
        if op in ("tail", "musttail", "notail"):
            op = self.take()
        if op == "unreachable":
            return Instruction(op)
        result = Instruction(op, flags=self.words())
        if op in BINARY or op in ("icmp", "fcmp"):
            first = self.operand()
            self.expect(",")
            result.operands = (first, self.value(first.type))
            result.type = first.type if op in BINARY else _like(first.type, integer(1))
        elif op in CASTS:
            result.operands = (self.operand(),)
            self.expect("to")
            result.type = self.type()
        elif op in ("load", "alloca", "getelementptr"):
            self._memory(result)
        elif op in ("call", "invoke"):
            self._call(result)
        elif op == "phi":
            self._phi(result)
        elif op == "switch":
            result.operands = (self.operand(),)
            while not self.accept("["):
                self.take()
            result.operands += self.until("]", self.operand)[::2]
        elif op != "ret":
            result.operands = self._operands()
            while self._more():
                self.take()
                result.indices += (int(self.take()),)
            result.type = _result_type(result)
        return result

    def _memory(self, result: Instruction) -> None:
        result.element = self.type()
        if self._more():
            self.take()
            result.operands = self._operands()
        result.type = result.element if result.op == "load" else POINTER
        for operand in result.operands:
            if operand.type.kind == "vector":
                result.type = _like(operand.type, POINTER)

    def _call(self, result: Instruction) -> None:
        result.type = self.type()
        if self.peek() == "(":
            self.skip()
        callee = self.take()
        result.callee = callee[1:].strip('"') if callee[0] == "@" else ""
        self.expect("(")
        result.operands = self.until(")", self._argument)

    def _argument(self) -> Operand:
        type_ = self.type()
        # The value comes last, after any attributes.
        start = self.position
        while self.peek() not in (",", ")"):
            if self.peek() in _EXPRESSIONS or self.peek() == "splat":
                return self.value(type_)
            start = self.position
            self.skip()
        if type_.kind == "other":
            return Operand(type_)
        self.position = start
        return self.value(type_)

    def _phi(self, result: Instruction) -> None:
        result.type = self.type()
        while self.accept("["):
            result.operands += (self.value(result.type),)
            self.expect(",")
            result.labels += (self.take(),)
            self.expect("]")
            self.accept(",")

    def parameters(self) -> list[Parameter]:
        while not self.take().startswith("@"):
            pass
        self.expect("(")
        return [parameter for parameter in self.until(")", self._parameter) if parameter.name]

    def _parameter(self) -> Parameter:
        type_ = self.type() if self.at_type() else VOID
        words = [""]
        while self.peek() not in (",", ")"):
            words.append(self.skip())
        return Parameter(words[-1] if words[-1][:1] == "%" else "", type_, frozenset(words))


def _like(shape: IrType, element: IrType) -> IrType:
    return vector(shape.length, element) if shape.kind == "vector" else element


def _result_type(instruction: Instruction) -> IrType:
    first, last = instruction.operands[0].type, instruction.operands[-1].type
    match instruction.op:
        case "store" | "br":
            return VOID
        case "fneg" | "freeze" | "insertelement" | "insertvalue":
            return first
        case "select":
            return last
        case "extractelement":
            return first.element
        case "shufflevector":
            return vector(last.length, first.element)
        case "extractvalue":
            for index in instruction.indices:
                first = first.member(index)
            return first
    raise UnknownSyntax


def _float_bits(token: str, width: int) -> int:
    """LLVM prints a float as the double of the same value."""
    if token.startswith("0xH"):
        return int(token[3:], 16)
    if width == 16:
        return int.from_bytes(struct.pack("<e", float(token)), "little")
    if token.startswith("0x"):
        bits = int(token, 16)
    else:
        bits = int.from_bytes(struct.pack("<d", float(token)), "little")
    if width != 32:
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # converting would quieten a signalling NaN
        return bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & 0x7FFFFF
    (number,) = struct.unpack("<d", bits.to_bytes(8, "little"))
    return int.from_bytes(struct.pack("<f", number), "little")
