"""What a nest costs on the host, in the array's cycles, and the work that it is."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import fmean

from cgra.analysis.estimates import LoopStack
from cgra.analysis.ranges import NestAnalyses
from cgra.arch.host_timing import host_timing
from cgra.arch.machine import Machine
from cgra.nest.build import Substitution, op, word
from cgra.nest.defined import packed_lanes
from cgra.nest.poly import Poly
from cgra.nest.tree import Access, Loop, Store, children, loops, varying
from cgra.nest.value import FALSE, TRUE, Value, walk
from cgra.plan.host_stalls import FREE, flush_stalls, miss_stalls, pipeline_stalls

# Beyond this many samples of the outer loops, an inner loop is judged by its middle iteration.
_MOST_SAMPLES = 81
# The chance that an arm runs. LLVM computes short ones either way.
_AN_ARM = 0.6
# RV64GC has no instruction for these: each is a branch or a short sequence.
_COSTLY = {"select": 1.5, "smin": 1.5, "smax": 1.5, "umin": 1.5, "umax": 1.5, "abs": 3.0}
_COSTLY |= {"rotl": 3.0, "rotr": 3.0, "ctlz": 12.0, "cttz": 10.0, "ctpop": 12.0, "bswap": 8.0}
# A comparison is usually the branch that uses it.
_COSTLY |= dict.fromkeys(("eq", "ne", "slt", "sle", "ult", "ule"), 0.6)


def _chance(access: Access) -> float:
    return 1 if access.guard is TRUE else 0.6


def iteration_instructions(loop: Loop) -> float:
    """Of one iteration, without its inner loops."""
    own = varying(loop)
    inner = children(loop)
    accesses = [statement for statement in loop.body if isinstance(statement, Access)]
    # How likely each value is to be needed. The host skips the arms that it does not take.
    needs = defaultdict(float, dict.fromkeys([loop.exit, *(c.next for c in loop.carried)], 1.0))
    pointers = set()
    for access in accesses:
        address = Poly.of(access.address)
        pointers.add(address - address.offset)
        reads = [atom for atom in address.atoms if atom is not loop.counter]
        reads += [access.value] * isinstance(access, Store)
        needs[access.guard] += 1
        for read in reads:
            needs[read] += _chance(access)
    work = 0.0
    for value in reversed(
        [v for v in walk(list(needs), lambda v: v.symbols.isdisjoint(own)) if v.args]
    ):
        need = min(needs[value], 1)
        is_fused = value.op in ("fadd", "fsub") and any(arg.op == "fmul" for arg in value.args)
        work += need * (_COSTLY.get(value.op, value.op not in FREE) - is_fused)
        for position, arg in enumerate(value.args):
            needs[arg] += need * (_AN_ARM if value.op == "select" and position else 1)
    memory = sum(map(_chance, accesses))
    moving = sum(not pointer.symbols.isdisjoint(own) for pointer in pointers)
    # The host runs the source's loop, of which a packed iteration is several.
    lanes = max((packed_lanes(value.op) for value in needs), default=1)
    return lanes * (1 + work + memory + max(min(moving, 4), 1)) + 3 * len(inner)


def iteration_cycles(loop: Loop, machine: Machine) -> float:
    """Of one iteration, without its inner loops and with no cache misses."""
    host = machine.host
    issue = iteration_instructions(loop) * host.cycles_per_instruction
    return (
        issue if host.is_ideal else (issue + pipeline_stalls(loop, issue, host)) / host.clock_ratio
    )


def host_cycles(loop: Loop, facts: NestAnalyses, machine: Machine) -> float:
    """Likely cycles of one run of a nest."""
    if (timing := host_timing(machine)) is None:
        return _total(loop, facts, iteration_instructions) * machine.host.cycles_per_instruction
    misses = miss_stalls(loop, facts, timing) / machine.host.clock_ratio
    return _total(loop, facts, partial(iteration_cycles, machine=machine)) + misses


def instruction_cycles(loop: Loop, facts: NestAnalyses, machine: Machine) -> float:
    """Of a mean instruction of a nest, in a run so short that its data is in the cache."""
    if machine.host.is_ideal or not (instructions := _total(loop, facts, iteration_instructions)):
        return machine.host.cycles_per_instruction
    return _total(loop, facts, partial(iteration_cycles, machine=machine)) / instructions


def launcher_cycles(instructions: int, machine: Machine) -> float:
    """What the host spends on a launch: a launcher of that length, and what the flush costs it."""
    issue = instructions * machine.host.cycles_per_instruction
    timing = host_timing(machine)
    return (issue + flush_stalls(timing)) / machine.host.clock_ratio if timing else issue


def _total(loop: Loop, facts: NestAnalyses, of_iteration: Callable[[Loop], float]) -> float:
    costs = {inner: of_iteration(inner) for inner in loops([loop])}

    def cycles(current: Loop, sample: Substitution, siblings: int) -> float:
        """`siblings` is how many samples are being followed at this level."""
        inner = children(current)
        steps = facts.estimates.steps(current, sample) if inner else []
        steps = steps[:: len(steps) // 9 + 1]
        if siblings > _MOST_SAMPLES:
            steps = steps[len(steps) // 2 :][:1]
        inside = [sum(cycles(child, x, siblings * len(steps)) for child in inner) for x in steps]
        return facts.estimates.trips(current, sample) * (costs[current] + fmean(inside or [0]))

    return cycles(loop, facts.estimates.samples(())[0], 1)


def host_work(loop: Loop, outer: LoopStack, facts: NestAnalyses) -> Value:
    """Its instructions as an expression for the host, with the counts known before the nest."""
    path = (*outer, loop)
    each_time = word(round(iteration_instructions(loop)))
    for inner in children(loop):
        each_time = op("add", each_time, host_work(inner, path, facts))
    known = loop.count and loop.count.symbols.isdisjoint(varying(path[0]))
    if loop.count and known and (loop.exit is FALSE or not outer):
        return op(
            "mul",
            each_time,
            op("smin", loop.count, 1 << 30) if loop.exit is not FALSE else loop.count,
        )
    trips = facts.estimates.mean_trips(loop, outer)
    root = path[0]
    if (
        outer
        and root.count
        and loop.count
        and loop.exit is FALSE
        and root.counter in loop.count.symbols
    ):
        # Triangular: it grows with the outermost loop.
        share = 16 * trips / max(facts.estimates.mean_trips(root, ()), 1)
        return op("mul", each_time, op("ashr", op("mul", root.count, round(share)), 4))
    return op("mul", each_time, max(round(trips), 1))
