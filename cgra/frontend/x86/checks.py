"""Refuse a lifted function whose meaning would rest on a guess."""

from functools import cache

from cgra.arch.errors import InputError
from cgra.frontend.x86.code import Code
from cgra.frontend.x86.convention import FLOAT_ARGUMENTS, INTEGER_ARGUMENTS
from cgra.frontend.x86.decode import registers
from cgra.frontend.x86.image import Image
from cgra.frontend.x86.layout import Region
from cgra.frontend.x86.pointers import Typed, addresses
from cgra.frontend.x86.segments import compared_regions
from cgra.frontend.x86.tables import terms
from cgra.frontend.x86.values import COMPARISONS, Value, walk

_CARRIERS = ("phi", "select", "concat", "extract", "zext")


def _refuse(code: Code, values: list[Value], culprit: Value, cause: str) -> InputError:
    """The error, placed at an instruction that computes or uses the value, or else something
    made from it."""
    users: dict[Value, list[Value]] = {}
    for value in values:
        for source in code.inputs(value):
            users.setdefault(source, []).append(value)
    reached = set(walk([culprit], lambda value: users.get(value, ())))
    effects = [effect for block in code.blocks for effect in code.effects[block]]
    candidates = [
        *(x.instruction for x in effects if culprit in x.operands),
        *([code.origins[culprit]] if culprit in code.origins else []),
        *(instruction for value, instruction in code.origins.items() if value in reached),
        *(x.instruction for x in effects if not reached.isdisjoint(x.operands)),
        *(x.steps[-1].instruction for x in code.blocks if not reached.isdisjoint(code.endings[x])),
    ]
    return candidates[0].refuse(cause)


def check_arguments(code: Code) -> None:
    """Find the arguments that the code computes with, but the signature does not give.

    Moving an undefined value proves nothing: compilers do it to align the stack, and for
    variables that are set only on some paths.
    """
    names = {registers()[name].offset: name for name in (*INTEGER_ARGUMENTS, *FLOAT_ARGUMENTS)}

    @cache
    def missing(value: Value) -> str | None:
        if value.op == "undefined":
            space, offset = value.data
            if space == "frame" and offset > 0:
                return "an argument on the stack"
            return names[offset].lower() if space == "register" and offset in names else None
        if value.op == "phi":
            found = [missing(source) for source in code.forward_inputs(value)]
            return found[0] if all(found) else None
        is_low = value.op == "zext" or (value.op == "extract" and value.data == 0)
        return missing(value.args[0]) if is_low else None

    values = code.values()
    uses = [(x, arg) for x in values if x.op not in _CARRIERS for arg in x.args]
    for block in code.blocks:
        for effect in code.effects[block]:
            if effect.callee is None and not code.frame:
                uses += [(source, source) for source in effect.operands]
            elif effect.callee is None or effect.callee.kind in ("declared", "unordered"):
                uses += [(source, source) for source in effect.operands[:1]]
        uses += [(source, source) for source in code.endings[block]]
    for user, operand in uses:
        if place := missing(operand):
            cause = f"it uses {place}, which the signature of {code.signature.name} does not set"
            raise _refuse(code, values, user, cause)


def check_addresses(image: Image, typed: Typed, functions: set[int]) -> None:
    code = typed.code
    values = code.values()
    bare = {arg for value in values if value.op != "gep" for arg in code.inputs(value)}
    bare.update(code.roots())
    for value in values:
        if value.op == "thread":
            raise _refuse(code, values, value, "thread-local storage is not translated")
        if value.op == "load" and "function" in (x.op for x in terms(value.args[0])[0]):
            raise _refuse(code, values, value, "it reads data that lies among the code")
        if value.op in ("gep", "region") and value in bare:
            root, offset = value.args or (value, None)
            if root.op == "region" and (cause := _obstacle(image, root.data, offset, functions)):
                raise _refuse(code, values, value, cause)
        if not image.is_object and (regions := compared_regions(value)):
            names = " and ".join(sorted(region.name for region in regions))
            cause = f"it compares addresses in {names}; translate the object file"
            raise _refuse(code, values, value, cause)
    if image.has_fixed_addresses and not image.is_program:
        _check_fixed_addresses(image, typed, values)


def _obstacle(
    image: Image, region: Region, offset: Value | None, functions: set[int]
) -> str | None:
    if region.kind == "unsupported":
        return f"it uses {region.name}, which is not translated"
    if region.name in image.weak_functions and image.function(region.name) not in functions:
        return f"it takes the address of {region.name}; name that function with --function too"
    # A scalar cannot be indexed, so this address was meant to lead to one of its neighbours.
    is_scalar = any(copy is region and len(place) <= 8 for place, copy in image.copies)
    if is_scalar and offset and not offset.is_const:
        return f"it indexes from the file's copy of {region.name}; translate the object file"
    address = region.start + (offset.signed if offset and offset.is_const else 0)
    is_code = (offset is None or offset.is_const) and image.is_code(address)
    if is_code and address not in functions and not image.is_program:
        name = image.name_at(address) or "code"
        return f"it takes the address of {name}; name that function with --function too"
    return None


def _check_fixed_addresses(image: Image, typed: Typed, values: list[Value]) -> None:
    """Refuse a number that is used as an address in the file.

    Without relocations, only its use shows that a number in the file's range is an address.
    """
    code = typed.code
    way_out = "translate the object file, or a position-independent build"

    def bases(value: Value) -> tuple[Value, ...]:
        choices = value.args[1:] if value.op == "select" else code.phis.get(value, ())
        return value.args[:1] if value.op == "gep" else choices

    pointers = set(walk(addresses(code, values), bases))
    compared = {arg for value in values if value.op in COMPARISONS for arg in value.args}
    for value in values:
        is_address = any(root.op == "region" for root in (value, *bases(value)))
        is_bound = value in compared and not pointers.isdisjoint(bases(value) or [value])
        if is_address and value.op != "phi" and value not in pointers and not is_bound:
            cause = f"a constant here may be an address or a number; {way_out}"
            raise _refuse(code, values, value, cause)
    regions = [value.data for value in values if value.op == "region"]
    loaded = [value for value in values if value.op == "load" and value in pointers]
    for value in loaded:
        sources = [x.data for x in walk(value.args, bases) if x.op == "region"]
        if any(_holds_addresses(image, region) for region in sources or regions):
            cause = f"it may follow a pointer that is part of the file's data; {way_out}"
            raise _refuse(code, values, value, cause)


def _holds_addresses(image: Image, region: Region) -> bool:
    for at in range(region.start + -region.start % 8, region.start + len(region.content), 8):
        word = region.content[at - region.start : at - region.start + 8]
        target = image.target(int.from_bytes(word, "little"))
        is_linkers = any(at in span for span in image.dynamic)
        if target and not is_linkers and not image.is_code(target.address):
            return True
    return False
