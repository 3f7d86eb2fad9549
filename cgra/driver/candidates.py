"""The plans for one version of a nest: one in the source's order, and one for each schedule."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

from cgra.analysis.dependence import AliasAssumption
from cgra.analysis.overlap import overlap_checks, source_checks
from cgra.analysis.ranges import Check, NestAnalyses
from cgra.codegen.code import Mailbox
from cgra.irregular.planner import IrregularPlanner
from cgra.model.swaps import unswapped
from cgra.nest.dumps import dump
from cgra.nest.traced import group_arrays
from cgra.nest.tree import Loop, Nest, Unsupported, loops
from cgra.nest.value import Value
from cgra.plan.clamps import split_clamps
from cgra.plan.groups import plan_groups
from cgra.plan.host_cost import host_cycles, launcher_cycles
from cgra.plan.neighbours import MISSES, with_halos
from cgra.plan.packing import plan_packed
from cgra.plan.planner import Planner
from cgra.plan.steps import (
    DOUBT,
    Context,
    Scope,
    Step,
    StepSequence,
    checks_of,
    phases,
    unbuffered_pointers,
)
from cgra.plan.text import plan_text
from cgra.schedule.search import Reordering, reorderings
from cgra.schedule.workspace import place_temporaries

# The array must promise at least this much, since both estimates are rough.
_LEAST_GAIN = 1.15
# And this much if it waits for main memory in each iteration.
_LEAST_GAIN_IN_ORDER = 2
# Host instructions for a launch, and for each check and buffer in it.
_HOST_BASE, _HOST_PER_CHECK, _HOST_PER_BUFFER = 25, 9, 8
# Cycles to fetch a cluster program, and for its first instructions.
_PROGRAM_LOAD = 30
# How much slower a plan is likely to become without an assumption that the program refutes.
_COST_OF_RELAXING = 2
REFUTED = "the array needs that {}, and with this program's sizes that is never so"


@dataclass(frozen=True)
class Version:
    context: Context
    plan: Step
    nest_checks: tuple[Check, ...]  # those that do not depend on the plan
    mailbox: Mailbox
    nest: Nest  # with its loops in the order that the plan runs them
    schedule: str | None = None  # how that differs from the source's order
    runner_up: "Version | None" = None  # for when this one does not map or fit
    source: Nest | None = None  # what the host would run, if that may be far more than `nest`

    @property
    def checks(self) -> list[Check]:
        return list(dict.fromkeys([*self.nest_checks, *checks_of(self.plan)]))

    @property
    def fixed_cycles(self) -> float:
        """What a launch costs before the cluster program starts on its data."""
        machine = self.context.machine
        buffers = sum(len(phase.buffers) for phase in phases(self.plan))
        host = _HOST_BASE + _HOST_PER_CHECK * len(self.checks) + _HOST_PER_BUFFER * buffers
        results = machine.main_memory.latency * bool(self.nest.outputs)
        chip = (
            machine.host.launch_cycles + machine.host.barrier_cycles + machine.main_memory.latency
        )
        return launcher_cycles(host, machine) + chip + _PROGRAM_LOAD + results

    @property
    def cycles(self) -> float:
        return self.fixed_cycles + self.plan.cycles

    @cached_property
    def host_cycles(self) -> float:
        forms = [self.context.facts, *([NestAnalyses(self.source)] if self.source else [])]
        return max(host_cycles(facts.nest.loop, facts, self.context.machine) for facts in forms)

    @property
    def has_fixed_work(self) -> bool:
        """Whether the host would do the same at every launch, so that `pays` has the last word."""
        counts = [loop.count for loop in loops([self.source.loop])] if self.source else [None]
        return all(count and count.is_const for count in counts)

    @property
    def pays(self) -> bool:
        least = _LEAST_GAIN if self.context.policy.trust else _LEAST_GAIN_IN_ORDER
        return self.host_cycles > least * self.cycles

    @property
    def is_refuted(self) -> bool:
        return bool(self.context.facts.refuted(self.checks))

    def verdicts(self) -> dict[Check, bool | None]:
        """How each check will turn out, where the program's own constants tell."""
        estimates = self.context.facts.estimates
        return {check: estimates.verdict(check.condition) for check in self.checks}


def refuse_if_refuted(checks: list[Check], facts: NestAnalyses) -> None:
    if check := facts.refuted(checks):
        raise Unsupported(REFUTED.format(check.reason))


def cheapest_version(raw: Nest, context: Context) -> Version:
    """The cheapest candidate, with the others behind it."""
    found: list[Version] = []
    failure = Unsupported()
    for candidate in _candidates(raw, context):
        if isinstance(candidate, Unsupported):
            failure = candidate if not failure.args else failure
        else:
            # The host steps through idle work-items too, which a nest's bounds leave out.
            found.append(replace(candidate, source=raw) if raw.loop.independent else candidate)
    if not found:
        raise failure
    avoids_source = "source-order" in context.disabled

    def rank(version: Version) -> tuple[bool, float]:
        is_source = version.schedule is None
        doubt = _COST_OF_RELAXING if version.is_refuted else 1 if is_source else DOUBT
        return is_source and avoids_source, version.cycles * doubt

    found.sort(key=rank)
    for version in found:
        subject = f"{raw.loop.location}, {version.schedule or 'as written'}"
        dump("plan", subject, partial(plan_text, version.plan))
    found[1:] = [version for version in found[1:] if not version.is_refuted]
    return reduce(lambda rest, version: replace(version, runner_up=rest), reversed(found))


def _candidates(raw: Nest, context: Context) -> Iterator[Version | Unsupported]:
    facts, machine = context.facts, context.machine
    planner = IrregularPlanner(context)
    mailbox = Mailbox.for_loop(facts.nest.loop, machine)
    scope = Scope((), mailbox.clusters, mailbox.end, max(machine.scratchpad.size, mailbox.end))
    checks = source_checks(facts)
    refuse_if_refuted(checks, facts)

    def overlap(unbuffered: frozenset[Value]) -> list[Check]:
        if not context.policy.trust:
            return []
        unbuffered = unbuffered if context.policy.in_place else facts.nest.pointers
        return overlap_checks(facts, planner.dependences(facts.nest.loop, ()), raw, unbuffered)

    apart = overlap(frozenset())  # first, as it may show that there is no use in planning
    try:
        plan, needed = _in_source_order(scope, planner)
    except Unsupported as refusal:
        yield refusal
    else:
        unbuffered = unbuffered_pointers(plan) & facts.nest.pointers
        own = overlap(unbuffered) if len(unbuffered) > 1 else apart
        yield Version(context, plan, (*checks, *own, *needed), mailbox, facts.nest)
        is_kept = planner.is_good(plan, scope) or facts.estimates.expects_nothing_of(
            facts.nest.loop
        )
        if planner.has_left_order or (is_kept and "source-order" not in context.disabled):
            return
    policy = context.policy
    is_wanted = policy.reorder and "reorder" not in context.disabled
    if policy.trust < AliasAssumption.PARTS or not is_wanted or group_arrays(facts.nest):
        return
    if (nest := unswapped(facts.nest)) is not facts.nest:
        facts = facts.extended([nest.loop], frozenset())
        facts.nest = nest
        planner = IrregularPlanner(context := replace(context, facts=facts))
    # The model takes different pointers for different arrays, even in a call that works in place.
    try:
        strict = [c if c in apart else replace(c, kind="order") for c in overlap(nest.pointers)]
    except Unsupported as refusal:
        yield refusal
        return
    for found in reorderings(facts, scope.clusters, scope.clusters * (scope.end - scope.start)):
        mailbox = Mailbox.for_loop(found.nest.loop, machine)
        try:
            plan = _in_order(
                found, replace(scope, clusters=mailbox.clusters, start=mailbox.end), context
            )
        except Unsupported as refusal:
            yield refusal
            continue
        version = Version(context, plan, (*checks, *strict), mailbox, found.nest, str(found.style))
        if not version.is_refuted:
            yield version


def _in_source_order(scope: Scope, planner: Planner) -> tuple[Step, list[Check]]:
    facts = planner.facts

    def planned(root: Loop, planner: Planner) -> Step:
        if group_arrays(facts.nest):
            return plan_groups(root, scope, planner)
        plain = planner.outermost(root, scope)
        return _with_halos(root, scope, planner, plain) or plain

    # The checks keep the clamps, from which they get tighter ranges.
    root, unwrapped = split_clamps(facts) if planner.context.policy.trust else (facts.nest.loop, [])
    own = planner if root is facts.nest.loop else planner.for_nests([root], frozenset())
    plan, aligned = plan_packed(root, own, planned)
    return plan, [*unwrapped, *aligned]


def _with_halos(root: Loop, scope: Scope, planner: Planner, plain: Step) -> Step | None:
    """If it promises to be faster than the plain one."""
    if planner.context.policy.trust < AliasAssumption.PARTS or not planner.context.policy.tables:
        return None
    changed, outside = with_halos(root, planner.facts, scope.end - scope.start)
    scope = replace(scope, direct=frozenset(outside), chances=dict.fromkeys(outside, MISSES))
    with suppress(Unsupported):
        step = planner.for_nests([changed], frozenset()).kernel(changed, scope) if outside else None
        return step if step and DOUBT * step.cycles < plain.cycles else None
    return None


def _in_order(found: Reordering, scope: Scope, context: Context) -> Step:
    """A generated nest needs no trust beyond its pointers', and its sums keep their order."""
    policy = replace(context.policy, trust=AliasAssumption.POINTERS)
    facts = context.facts.reordered(found.nest)
    planner = IrregularPlanner(replace(context, facts=facts, policy=policy, reassociate=False))
    bindings, fit, free = place_temporaries(found.temporaries)
    steps = planner.sequence(found.nest.loop, replace(scope, workspace=free))
    cycles = sum(step.cycles for step in steps)
    return StepSequence(steps, None, bindings, (*found.checks, *fit), cycles)
