"""The versions of a nest: the fastest first, then slower ones for when its checks fail."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from cgra.analysis.dependence import Trust
from cgra.analysis.estimates import Estimates
from cgra.analysis.overlap import entry_checks, overlap_checks, source_checks
from cgra.analysis.ranges import Check, Facts
from cgra.arch.fabric import Fabric
from cgra.codegen.code import Mailbox
from cgra.driver.options import Options
from cgra.nest.tree import Loop, Nest, Unsupported, accesses, undefined
from cgra.nest.value import I64, Value, symbol
from cgra.plan.clamps import split_clamps
from cgra.plan.distribution import plan_distributed
from cgra.plan.groups import plan_groups
from cgra.plan.hoisting import plan_hoisted
from cgra.plan.host_cost import host_cycles
from cgra.plan.packing import plan_packed
from cgra.plan.planner import Planner, cheapest
from cgra.plan.resident import plan_resident
from cgra.plan.steps import Context, Policy, Scope, Step, checks_of, phases, unbuffered_pointers
from cgra.plan.tables import plan_private_tables
from cgra.transform.normalize import normalize
from cgra.transform.traced import group_arrays

# The array must promise at least this much, since both estimates are rough.
_LEAST_GAIN = 1.15
# Fallbacks seldom run, so they are kept quick to compile.
_FALLBACK_NODES = 96
# The last one orders every pair of accesses, and long vector bodies have too many pairs.
_FALLBACK_ACCESSES = 256
# Host instructions for a launch, and for each check and buffer in it.
_HOST_BASE, _HOST_PER_CHECK, _HOST_PER_BUFFER = 25, 9, 8
# Cycles to fetch a cluster program, and for its first instructions.
_PROGRAM_LOAD = 30
_REFUTED = "the array needs that {}, and with this program's sizes that is never so"

# A nest is planned again when it does not map, and when its parent is compared with it.
_normalized = lru_cache(maxsize=16)(normalize)


@dataclass(frozen=True)
class Version:
    context: Context
    plan: Step
    nest_checks: tuple[Check, ...]  # those that do not depend on the plan
    mailbox: Mailbox
    cluster: Value  # the symbol for a cluster's number

    @property
    def nest(self) -> Nest:
        return self.context.facts.nest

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
        return host * machine.host.cycles_per_instruction + chip + _PROGRAM_LOAD + results

    @property
    def cycles(self) -> float:
        return self.fixed_cycles + self.plan.cycles

    @cached_property
    def host_cycles(self) -> float:
        instructions = host_cycles(self.nest.loop, self.context.facts)
        return instructions * self.context.machine.host.cycles_per_instruction

    @property
    def pays(self) -> bool:
        return self.host_cycles > _LEAST_GAIN * self.cycles

    def verdicts(self) -> dict[Check, bool | None]:
        """How each check will turn out, where the program's own constants tell."""
        estimates = self.context.facts.estimates
        return {check: estimates.verdict(check.condition) for check in self.checks}


def plan_versions(
    raw: Nest, fabric: Fabric, options: Options, largest: int | None = None
) -> Iterator[Version]:
    """Planned but not mapped. Raises `Unsupported` if there is none."""
    _refuse_if_refuted(entry_checks(raw), Estimates(raw))
    policy: Policy | None = Policy(largest=largest)
    facts: dict[bool, Facts] = {}
    failures: list[Unsupported] = []
    found: list[set[Value]] = []
    # What the host has scanned holds only behind the checks for overlap.
    while policy and (policy.trust or not raw.scanned):
        optimistic = policy.trust > Trust.NOTHING
        if found and not optimistic and len(accesses([raw.loop])) > _FALLBACK_ACCESSES:
            return
        try:
            if not optimistic and group_arrays(raw):
                raise Unsupported("work-groups run side by side only if their buffers are apart")
            if optimistic not in facts:
                facts[optimistic] = Facts(_normalized(raw, optimistic, options.disabled))
                assert not undefined(facts[optimistic].nest), raw.loop.location
            context = Context(
                facts[optimistic], fabric, policy, options.disabled, options.reassociate
            )
            version = _plan(raw, context)
        except Unsupported as failure:
            failures.append(failure)
            policy = _cautious(policy)
            continue
        verdicts = version.verdicts()
        conditions = {check.condition for check in verdicts}
        if False not in verdicts.values():
            # One that asks all that an earlier one does would never run.
            if not any(earlier <= conditions for earlier in found):
                found.append(conditions)
                yield version
            policy = replace(policy, most_nodes=_FALLBACK_NODES)
        else:
            refuted = next(check for check, verdict in verdicts.items() if verdict is False)
            failures.append(Unsupported(_REFUTED.format(refuted.reason)))
        policy = _relaxed(policy, {c.kind for c, verdict in verdicts.items() if not verdict})
    if not found:
        raise failures[-1]


def _refuse_if_refuted(checks: list[Check], estimates: Estimates) -> None:
    for check in checks:
        if estimates.verdict(check.condition) is False:
            raise Unsupported(_REFUTED.format(check.reason))


def _cautious(policy: Policy) -> Policy | None:
    """The policy that assumes nothing, if this is not it."""
    nothing = replace(policy, trust=Trust.NOTHING, limits=False, tables=False, resident=False)
    return nothing if policy.trust else None


def _relaxed(policy: Policy, doubtful: set[str]) -> Policy | None:
    """The next policy: one that does without a kind of check that may fail."""
    if "resident" in doubtful:
        return replace(policy, resident=False)
    if "table" in doubtful and policy.tables:
        return replace(policy, tables=False)
    if "fit" in doubtful and policy.limits:
        return replace(policy, limits=False)
    if doubtful & {"apart", "far"}:
        trust = Trust.ROWS if "apart" in doubtful else Trust.POINTERS
        return replace(policy, trust=trust, limits=True)
    return _cautious(policy) if doubtful else None


def _plan(raw: Nest, context: Context) -> Version:
    facts, machine = context.facts, context.machine
    loop, planner = facts.nest.loop, Planner(context)
    mailbox, cluster = Mailbox.for_loop(loop, machine), symbol(I64, "cluster")
    scope = Scope((), mailbox.clusters, mailbox.end, machine.scratchpad.size)
    checks = source_checks(facts)
    _refuse_if_refuted(checks, facts.estimates)

    def overlap(unbuffered: frozenset[Value]) -> list[Check]:
        if not context.policy.trust:
            return []
        return overlap_checks(facts, planner.dependences(loop, scope), raw, unbuffered)

    def best_way(root: Loop, planner: Planner) -> Step:
        if group_arrays(facts.nest):
            return plan_groups(root, scope, planner)
        ways = (
            lambda: planner.plan(root, scope),
            lambda: plan_private_tables(root, scope, cluster, planner),
            lambda: plan_distributed(root, scope, planner),
            lambda: plan_hoisted(root, scope, planner),
            lambda: plan_resident(root, scope, cluster, planner),
        )
        return cheapest(ways)

    apart = overlap(frozenset())  # first, as it may show that there is no use in planning
    # The checks keep the clamps, from which they get tighter ranges.
    root, unwrapped = split_clamps(facts) if context.policy.trust else (loop, [])
    own = planner if root is loop else planner.for_nests([root], frozenset())
    plan, aligned = plan_packed(root, own, best_way)
    if len(unbuffered := unbuffered_pointers(plan) & facts.nest.pointers) > 1:
        apart = overlap(unbuffered)
    return Version(context, plan, (*checks, *apart, *unwrapped, *aligned), mailbox, cluster)
