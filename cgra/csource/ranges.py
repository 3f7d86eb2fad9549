"""The intervals in which counters stay, so that sums and subscripts of them need no casts."""

from cgra.csource.body import Body, incoming
from cgra.csource.counters import Counter
from cgra.csource.expressions import Interval
from cgra.csource.facts import predicate_of
from cgra.csource.induction import step_of
from cgra.csource.integers import limits, view
from cgra.csource.values import Values
from cgra.llvm.module import Instruction

_MAX_TRIPS = 1 << 53  # of one run of a loop: a hundred days at one a nanosecond


def phi_ranges(
    body: Body, phi: Instruction, counter: Counter | None, values: Values
) -> dict[str, Interval]:
    """Of a phi and perhaps its next value, by name. `counter` is that of the phi's block."""
    if phi.type.kind != "int":
        return {}
    ranges = _by_test(counter, values) if counter and counter.phi is phi else {}
    if reach := _by_time(body, phi, values):
        low, high = ranges.get(phi.name, reach)
        ranges[phi.name] = (low, high) if reach[0] <= low and high <= reach[1] else reach
    return ranges


def _by_test(counter: Counter, values: Values) -> dict[str, Interval]:
    """The next value's interval has the start too, since its test will be made of that."""
    predicate, bits, step = predicate_of(counter.test), counter.phi.type.bits, counter.step
    if predicate[1:] != ("lt" if step > 0 else "gt"):
        return {}
    signed, following = predicate[0] == "s", counter.following
    start = view(values.of(incoming(counter.phi, counter.entry)), bits, signed)
    bound = view(values.of(counter.test.operands[1]), bits, signed)
    least, most = limits(bits, signed)
    low, high = (start.low, bound.high - 1) if step > 0 else (bound.low + 1, start.high)
    cannot_wrap = signed and "nsw" in following.flags and following.name in values.trusted
    if low > high or not (cannot_wrap or least <= low + step <= high + step <= most):
        return {}
    ends = (start.low, start.high, max(low + step, least), min(high + step, most))
    return {counter.phi.name: (low, high), following.name: (min(ends), max(ends))}


def _by_time(body: Body, phi: Instruction, values: Values) -> Interval | None:
    """A counter of 64 bits stays near its start, whatever ends its loop."""
    steps = [step_of(body, phi, operand) for operand in phi.operands]
    if phi.type.bits != 64 or sorted(map(abs, steps)) != [0, 1]:
        return None
    source = phi.labels[steps.index(0)]
    if body.flow.rank[source] >= body.flow.rank[phi.block]:
        return None
    start = values.of(incoming(phi, source))
    if not start.fits(-4 * _MAX_TRIPS, 4 * _MAX_TRIPS):
        return None
    return start.low - _MAX_TRIPS * (-1 in steps), start.high + _MAX_TRIPS * (1 in steps)
