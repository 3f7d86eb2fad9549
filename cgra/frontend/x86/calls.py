"""The System V calling convention: where arguments and results are, on entry and at calls."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cgra.frontend.x86.code import Effect
from cgra.frontend.x86.decode import Instruction
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.machine import Machine, target_of
from cgra.frontend.x86.signatures import (
    DOUBLE,
    INT,
    LONG,
    POINTER,
    CType,
    Signature,
    library_signature,
    recorded_signature,
)
from cgra.frontend.x86.values import STACK, Value, binary, concat, extract, lanes, node, sext, zext

INTEGER_ARGUMENTS = ("RDI", "RSI", "RDX", "RCX", "R8", "R9")
FLOAT_ARGUMENTS = tuple(f"XMM{number}" for number in range(8))
# A function of unknown type takes and returns all of these, in words.
_PASSED = (*INTEGER_ARGUMENTS, "RAX", *FLOAT_ARGUMENTS)
_WORDS = len(_PASSED) + len(FLOAT_ARGUMENTS)
_UNTYPED = "registers."
_CONVERSION = re.compile(rb"%([-+ #'\d.*$]*)([hlLqjzt]*)(.)", re.DOTALL)
_LONGEST_FORMAT = 1 << 16


def is_untyped(signature: Signature) -> bool:
    return signature.name.startswith(_UNTYPED)


class Callees:
    """The signatures of the functions that stay calls."""

    def __init__(
        self, image: Image, named: Mapping[int, Signature], declared: Mapping[str, Signature]
    ) -> None:
        self.image, self.named = image, named
        self.defined = dict(named)  # grows as calls are found
        self._imported = {**declared, **{signature.name: signature for signature in named.values()}}

    def signature(self, callee: Region | int, call: Instruction) -> Signature:
        if isinstance(callee, int):
            name = f"{_UNTYPED}{self.image.name_at(callee) or 'at'}.{callee:x}"
            untyped = Signature(name, None, (LONG,) * _WORDS, (None,) * _WORDS)
            return self.defined.setdefault(callee, untyped)
        name = callee.name
        if name == "__tls_get_addr":
            raise call.refuse("thread-local storage is not translated")
        if name in self.image.weak_functions and name not in self._imported:
            raise call.refuse(
                f"it calls {name}, which is weak, so that another file may replace it; "
                "name it with --function too"
            )
        found = (
            self._imported.get(name)
            or recorded_signature(self.image, name, None)
            or library_signature(name)
        )
        if found is None or re.search("setjmp|fork$", name):
            cause = "returns twice" if found else "has no known type; give it with --signature"
            raise call.refuse(f"it calls {name}, which {cause}")
        if obstacle := found.obstacle():
            raise call.refuse(obstacle)
        self._imported[name] = found
        return found


def _places(types: Sequence[CType]) -> Iterator[str | int]:
    """A register, or an offset from the stack pointer on entry."""
    integers, floats, offset = iter(INTEGER_ARGUMENTS), iter(FLOAT_ARGUMENTS), 0
    for type_ in types:
        register = next(floats if type_.kind == "float" else integers, None)
        offset += 0 if register else 8
        yield register or offset


def frame_top(signature: Signature) -> int:
    """The end of the return address and the arguments on the stack."""
    places = () if is_untyped(signature) else _places(signature.parameters)
    return 8 + 8 * sum(isinstance(place, int) for place in places)


def _incoming(op: str, type_: CType, data: object) -> Value:
    """An incoming value in a whole word.

    Narrow integers are extended to 32 bits, as clang's code expects.
    """
    value = node(op, 1 if type_.kind == "boolean" else type_.bits, data=(data, type_))
    return zext(sext(value, 32) if type_.kind == "signed" and value.bits < 32 else value, 64)


def _outgoing(word: Value, type_: CType) -> Value:
    return extract(word, 0, 1 if type_.kind == "boolean" else type_.bits)


def _result_register(type_: CType) -> str:
    return "XMM0" if type_.kind == "float" else "RAX"


def _get_words(machine: Machine) -> tuple[Value, ...]:
    return tuple(word for name in _PASSED for word in lanes(machine.get(name), 64))


def _set_words(machine: Machine, words: Sequence[Value]) -> None:
    remaining = iter(words)
    for name in _PASSED:
        machine.set(name, concat(*(next(remaining) for _ in lanes(machine.get(name), 64))))


def receive_arguments(machine: Machine, signature: Signature) -> None:
    words = [_incoming("parameter", x, index) for index, x in enumerate(signature.parameters)]
    if is_untyped(signature):
        _set_words(machine, words)
        return
    for word, place in zip(words, _places(signature.parameters), strict=True):
        if isinstance(place, str):
            machine.set(place, word)
        else:
            machine.store(binary("add", STACK, place), word)


def results(machine: Machine, signature: Signature) -> tuple[Value, ...]:
    if is_untyped(signature):
        return _get_words(machine)
    type_ = signature.result
    return (_outgoing(machine.get(_result_register(type_)), type_),) if type_ else ()


def call(machine: Machine, signature: Signature) -> None:
    """Execute a call.

    Other registers keep their values: gcc relies on those that it knows a callee spares.
    """
    position = machine.position
    if is_untyped(signature):
        arguments = _get_words(machine)
        returned = tuple(_incoming("result", LONG, (position, at)) for at in range(_WORDS))
        _set_words(machine, returned)
    else:
        arguments = tuple(_arguments(machine, signature))
        type_ = signature.result
        if _serves_only_streams(signature, arguments):
            return
        if signature.name in ("sqrt", "sqrtf") and type_:
            # The call beside each `sqrtsd` only sets errno, which the host's library does not.
            machine.set("XMM0", node("sqrt", type_.bits, *arguments))
            return
        word = type_ and _incoming("result", type_, (position, 0))
        if type_ and word:
            machine.set(_result_register(type_), word)
        returned = (_outgoing(word, type_),) if type_ and word else ()
    if signature.is_variadic:
        signature = _with_format(machine, signature, arguments)
        arguments = tuple(_arguments(machine, signature))
    effect = Effect(position.epoch, machine.instruction, arguments, signature, returned)
    machine.effects.append(effect)
    machine.recent = {}


def _serves_only_streams(signature: Signature, arguments: Sequence[Value]) -> bool:
    """Whether a call only starts or ends the C++ streams.

    Every file that includes <iostream> starts libstdc++'s streams, which the host lacks.
    """
    handler = target_of(arguments[0]) if signature.name == "__cxa_atexit" else None
    return (handler.region.name if handler else signature.name).startswith("_ZNSt8ios_base4Init")


def _arguments(machine: Machine, signature: Signature) -> Iterator[Value]:
    for type_, place in zip(signature.parameters, _places(signature.parameters), strict=True):
        if isinstance(place, str):
            yield _outgoing(machine.get(place), type_)
        else:
            yield _outgoing(machine.load(binary("add", machine.get("RSP"), place), 8), type_)


def _with_format(machine: Machine, signature: Signature, fixed: Sequence[Value]) -> Signature:
    """The signature with the parameters that the format asks for. They have no entry in `names`."""
    name = signature.name
    target = target_of(fixed[-1]) if fixed else None
    if target and not machine.image.is_object:  # the large code model reaches it from the code
        target = machine.image.target(target.address)
    if not re.search(r"(?<!w)(printf|scanf)(_chk)?$", name):
        machine.doubt(f"it calls {name}, whose variable arguments are not known")
        return signature
    if target is None or not machine.image.is_constant(target, 1):
        machine.doubt(f"it calls {name} with a format that is not a constant")
        return signature
    text = machine.image.read(target, _LONGEST_FORMAT).split(b"\0")[0]
    extra: list[CType] = []
    for flags, length, letter in _CONVERSION.findall(text):
        if b"$" in flags or b"L" in length or letter == b"[":
            machine.doubt(f"it calls {name} with a long double, a set or numbered arguments")
        elif "scanf" in name:
            extra += [POINTER] * (letter != b"%" and b"*" not in flags)
        else:
            extra += [INT] * flags.count(b"*")
            if letter in b"aAeEfFgG":
                extra.append(DOUBLE)
            elif letter in b"spnS":
                extra.append(POINTER)
            elif letter not in b"%m":
                extra.append(LONG if length.strip(b"h") and letter != b"c" else INT)
    return replace(signature, parameters=(*signature.parameters, *extra))
