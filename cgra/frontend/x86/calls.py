"""Arguments and results, on entry to a function and at its calls."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cgra.frontend.x86.code import Effect
from cgra.frontend.x86.convention import (
    AREA,
    AREA_BYTES,
    INTEGER_ARGUMENTS,
    Cell,
    places,
    result_registers,
)
from cgra.frontend.x86.decode import Instruction
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.library import fills_vectors, library_signatures, returns_twice, vector_form
from cgra.frontend.x86.machine import Machine, cell_value, target_of
from cgra.frontend.x86.signatures import (
    BOOL,
    DOUBLE,
    INT,
    LONG,
    POINTER,
    CType,
    Signature,
    recorded_signature,
)
from cgra.frontend.x86.unwinding import Landing
from cgra.frontend.x86.values import (
    STACK,
    Value,
    binary,
    concat,
    const,
    displacement,
    extract,
    lanes,
    node,
    sext,
    zext,
)
from cgra.frontend.x86.variadic import CLOBBERED, outgoing_bytes, with_all_arguments

# The callee of an effect until it is known which words that takes and gives.
OPEN = Signature("", None, (), (), kind="inferred")
THREW, EXCEPTION, SELECTOR = (("thrown", number) for number in range(3))
_THROWN = {THREW: BOOL, EXCEPTION: POINTER, SELECTOR: INT}
_SPARE_BYTES = 256  # for arguments that a compiler keeps above the arrays of variable length


class Callees:
    """The signatures of the functions that have one."""

    def __init__(
        self, image: Image, named: Mapping[int, Signature], declared: Mapping[str, Signature]
    ) -> None:
        self.image, self.named = image, named
        self._imported = {**declared, **{signature.name: signature for signature in named.values()}}

    @cached_property
    def library(self) -> dict[str, Signature]:
        """For a program, also those of its own functions that have a name from the C library."""
        own = [x.name for x in self.image.symbols if x.kind == "FUNC" and self.image.is_program]
        scalar = [form[0] for form in map(vector_form, self.image.outside) if form]
        return library_signatures((*self.image.outside, *own, *scalar))

    def known(self, name: str) -> Signature | None:
        if name in self._imported:
            return self._imported[name]
        if self.image.is_program:  # its debug information describes C++ only roughly
            return self.library.get(name)
        return recorded_signature(self.image, name, None) or self.library.get(name)

    def imported(self, name: str, call: Instruction) -> Signature:
        if name == "__tls_get_addr":
            raise call.refuse("thread-local storage is not translated")
        if name in self.image.weak_functions and name not in self._imported:
            raise call.refuse(
                f"it calls {name}, which is weak, so that another file may replace it; "
                "name it with --function too"
            )
        found = self.known(name)
        if found is None and fills_vectors(name):
            raise call.refuse(f"it calls {name}, which passes a vector or a __float128")
        if found is None and self.image.is_program:
            return Signature(name, LONG, (), (), True, (LONG, DOUBLE, DOUBLE), "unknown")
        if found is None:
            raise call.refuse(f"it calls {name}, which has no known type; give it with --signature")
        if obstacle := found.obstacle():
            raise call.refuse(obstacle)
        self._imported[name] = found
        return found


@dataclass(frozen=True, eq=False)
class OpenCall:
    """A call of a function that has no signature. Any word of the machine may be an argument."""

    callee: int
    machine: Machine  # as it was at the call
    target: Value | None  # of an indirect call

    @property
    def is_tail(self) -> bool:
        return self.machine.stack_pointer is STACK

    def argument(self, cell: Cell) -> Value:
        machine = self.machine
        if cell == AREA_BYTES:
            passes_on = self.is_tail and machine.is_inferred
            return cell_value(machine.state, cell) if passes_on else const(self.area_bytes(), 64)
        if cell == AREA:
            is_empty = self.argument(AREA_BYTES).equals(0)
            return const(0, 64) if is_empty else binary("add", machine.stack_pointer, 8)
        if cell[0] == "frame":
            return machine.load(binary("add", machine.stack_pointer, cell[1]), 8)
        return cell_value(machine.state, cell)

    def area_bytes(self) -> int:
        """A bound on the arguments on the stack. Those that a loop or a call copied have none."""
        machine = self.machine
        (base, depth), written = displacement(machine.stack_pointer), outgoing_bytes(machine)
        if self.is_tail:
            return 0 if machine.is_inferred else machine.findings.highest_stack - 8
        # A vector fills more than the word where it starts.
        whole = max(-depth - 8, 0) + _SPARE_BYTES * (base is not STACK)
        ends = (binary("add", machine.stack_pointer, 8 + written + at) for at in (0, 8))
        if machine.findings.pointed.isdisjoint(ends):
            return min(written + 32 * bool(written), whole)
        return whole


def frame_top(signature: Signature) -> int:
    """The end of the return address and the arguments on the stack."""
    return 8 + 8 * sum(isinstance(place, int) for place in places(signature.parameters))


def incoming(op: str, type_: CType, data: object) -> Value:
    """A parameter or a result."""
    return node(op, 1 if type_.kind == "boolean" else type_.bits, data=(data, type_))


def _in_word(value: Value) -> Value:
    """Narrow integers are extended to 32 bits, as clang's code expects."""
    is_signed = value.data[1].kind == "signed" and value.bits < 32
    return zext(sext(value, 32) if is_signed else value, 64)


def _outgoing(word: Value, type_: CType) -> Value:
    return extract(word, 0, 1 if type_.kind == "boolean" else type_.bits)


def receive_arguments(machine: Machine, signature: Signature) -> None:
    parameters = signature.parameters
    words = [_in_word(incoming("parameter", x, index)) for index, x in enumerate(parameters)]
    for word, place in zip(words, places(parameters), strict=True):
        if isinstance(place, str):
            machine.set(place, word)
        else:
            machine.store(binary("add", STACK, place), word)


def results(machine: Machine, signature: Signature) -> tuple[Value, ...]:
    pairs = zip(result_registers(signature.results), signature.results, strict=True)
    return tuple(_outgoing(machine.get(register), type_) for register, type_ in pairs)


def call_open(
    machine: Machine,
    callee: int,
    target: Value | None,
    written: Sequence[Cell],
    landing: Landing | None,
) -> OpenCall:
    """Execute a call of a function that has no signature.

    Other registers keep their values: gcc relies on those that it knows a callee spares.
    """
    before = copy.copy(machine)
    before.state, before.effects = dict(machine.state), list(machine.effects)
    for cell in written:
        machine.state[cell] = incoming("result", LONG, (machine.position, cell))
    _add_call(machine, OPEN, (), (), landing)
    return OpenCall(callee, before, target)


def call(machine: Machine, signature: Signature, landing: Landing | None) -> None:
    arguments = tuple(_arguments(machine, signature))
    if not landing and _is_replaced(machine, signature, arguments):
        return
    if signature.is_variadic:
        signature = with_all_arguments(machine, signature, arguments)
        arguments = tuple(_arguments(machine, signature))
    machine.findings.returns_twice |= returns_twice(signature.name)
    if signature.name in machine.image.outside:
        for register in INTEGER_ARGUMENTS:
            machine.set(register, CLOBBERED)
    returned = _call(machine, signature, arguments, landing)
    for register, value in zip(result_registers(signature.results), returned, strict=True):
        machine.set(register, _in_word(value))


def call_on_lanes(machine: Machine, scalar: Signature, count: int) -> None:
    """Execute a call of libmvec as calls of libm, which the compiler knows."""
    bits = scalar.parameters[0].bits
    prefix = "YMM" if count * bits > 128 else "XMM"
    vectors = [lanes(machine.get(f"{prefix}{at}"), bits) for at in range(len(scalar.parameters))]
    found = [call_own(machine, scalar, *operands)[0] for operands in zip(*vectors, strict=True)]
    machine.set(f"{prefix}0", concat(*found))


def _call(
    machine: Machine, signature: Signature, arguments: tuple[Value, ...], landing: Landing | None
) -> tuple[Value, ...]:
    types = enumerate(signature.results)
    returned = tuple(incoming("result", type_, (machine.position, at)) for at, type_ in types)
    _add_call(machine, signature, arguments, returned, landing)
    return returned


def call_own(machine: Machine, signature: Signature, *arguments: Value) -> tuple[Value, ...]:
    """Call a function that the machine code does not, and which touches no register."""
    return _call(machine, signature, arguments, None)


def _add_call(
    machine: Machine,
    callee: Signature,
    arguments: tuple[Value, ...],
    returned: tuple[Value, ...],
    landing: Landing | None,
) -> None:
    position, cells = machine.position, _THROWN if landing else {}
    thrown = tuple(incoming("result", type_, (position, cell)) for cell, type_ in cells.items())
    machine.state.update(zip(cells, map(_in_word, thrown), strict=True))
    effect = Effect(
        position.epoch, machine.instruction, arguments, callee, returned, landing, thrown
    )
    machine.effects.append(effect)
    machine.recent, machine.fresh = {}, set()


def _is_replaced(machine: Machine, signature: Signature, arguments: Sequence[Value]) -> bool:
    """Do without a call that the compiler added, and that would hide a loop from the analysis."""
    name = signature.name
    if name in ("sqrt", "sqrtf") and signature.result:
        # The call beside each `sqrtsd` only sets errno, which the host's library does not.
        machine.set("XMM0", node("sqrt", signature.result.bits, *arguments))
        return True
    if name in ("sincos", "sincosf") and len(arguments) == 3 and name in machine.image.outside:
        # Its two results would keep the whole frame in memory.
        angle, type_, kept = arguments[0], signature.parameters[0], machine.recent
        for part, address in zip(("sin", "cos"), arguments[1:], strict=True):
            single = replace(signature, name=part + name[6:], parameters=(type_,), names=(None,))
            (value,) = call_own(machine, replace(single, result=type_), angle)
            machine.recent = kept
            machine.store(address, value)
            kept = machine.recent
        return True
    return not machine.image.is_program and _serves_only_streams(signature, arguments)


def _serves_only_streams(signature: Signature, arguments: Sequence[Value]) -> bool:
    """Whether a call only starts or ends the C++ streams.

    Every file that includes <iostream> does, and its functions are to work without libstdc++.
    """
    handler = target_of(arguments[0]) if signature.name == "__cxa_atexit" else None
    return (handler.region.name if handler else signature.name).startswith("_ZNSt8ios_base4Init")


def _arguments(machine: Machine, signature: Signature) -> Iterator[Value]:
    for type_, place in zip(signature.parameters, places(signature.parameters), strict=True):
        if isinstance(place, str):
            yield _outgoing(machine.get(place), type_)
        else:
            yield _outgoing(machine.load(binary("add", machine.stack_pointer, place), 8), type_)


def imported_callee(target: Value) -> Region | None:
    """The import that an indirect call is known to reach."""
    found = target_of(target)
    is_import = found and found.region.kind == "import" and found.address == found.region.start
    return found.region if found and is_import else None
