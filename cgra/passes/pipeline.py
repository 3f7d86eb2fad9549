"""The passes, their names and their order.

Together they bring a nest as near as they can to a chain of rectangular loops. Each keeps its
inputs, and its outputs in their order.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from cgra.analysis.conditions import is_rounded
from cgra.analysis.slots import Units, default_units
from cgra.arch.ops import Op
from cgra.nest.dumps import dump, once_for
from cgra.nest.edit import renumber, with_loops
from cgra.nest.text import nest_text
from cgra.nest.ties import without_ties
from cgra.nest.tree import Load, Nest, Store, accesses, loops
from cgra.passes.borders import split_borders
from cgra.passes.constants import fold_tables
from cgra.passes.devectorise.leftovers import without_leftovers
from cgra.passes.devectorise.long_sums import roll_long_sums
from cgra.passes.devectorise.search import devectorise
from cgra.passes.factor import factor
from cgra.passes.forward import forward
from cgra.passes.long_words import split_long_words
from cgra.passes.narrow import narrow
from cgra.passes.pack import pack_loops
from cgra.passes.parity import split_parity
from cgra.passes.promote import lift_to_setup, promote
from cgra.passes.roles import split_roles
from cgra.passes.short_loops import bound_short_loops
from cgra.passes.simplify.pointers import settle_pointers
from cgra.passes.simplify.prune import fingerprint
from cgra.passes.simplify.scalar_evolution import scalar_evolution
from cgra.passes.totals import plain_totals
from cgra.passes.unchanged import drop_unchanged
from cgra.passes.unflatten import unflatten
from cgra.passes.uniform_loads import hoist_uniform_loads
from cgra.passes.unroll import unroll, unwrap
from cgra.passes.unswitch import assume_no_overflow, assume_reloads, assume_work, sink_flags

_MAX_ROUNDS = 16


class Assumptions(NamedTuple):
    # Accesses through different pointers never overlap where one of them writes.
    optimistic: bool = True
    units: Units | None = None  # of the machine, if it is known
    word_bits: int = 64
    lanewise: tuple[Op, ...] = ()  # the operations on lanes that it offers


class Pass(NamedTuple):
    rewrite: Callable[[Nest, Assumptions], Nest]
    switch: str | None = None  # the name by which `--disable` leaves it out


def _has_split_recurrence(nest: Nest) -> bool:
    return any(
        carried.next is store.value
        for loop in loops(nest.loop.body)
        if loop.count is not None and is_rounded(loop.count)
        for carried in loop.carried
        for store in accesses(loop.body)
    )


def _devectorise(nest: Nest, given: Assumptions) -> Nest:
    """What was promised of a loop's iterations need not hold of their parts."""
    promised = accesses([loop for loop in loops([nest.loop]) if loop.promise])
    loaded = {load.value for load in promised if isinstance(load, Load)} - nest.pointers
    if any(isinstance(x, Store) and loaded & x.address.symbols for x in promised):
        return nest
    # It follows the lanes by itself, and leaves no vectors where it succeeds.
    plain = without_ties(nest)
    plain = nest if plain is nest else scalar_evolution(plain)
    changed = roll_long_sums(devectorise(plain, given.optimistic))
    if given.optimistic and _has_split_recurrence(changed):
        # Its pieces pass the recurrence on through memory. Once they are one, `promote` ends that.
        reloaded = scalar_evolution(forward(changed, optimistic=True, reloads_stores=True))
        fused = devectorise(reloaded, optimistic=True)
        changed = fused if len(loops([fused.loop])) < len(loops([reloaded.loop])) else changed
    if fingerprint(changed) == fingerprint(plain):
        return nest
    changed = without_leftovers(changed)
    return replace(changed, loop=with_loops(changed.loop, partial(replace, promise="", fresh=())))


PASSES = {
    "no-overflow": Pass(lambda nest, _: assume_no_overflow(nest), "reroll"),
    "setup": Pass(lambda nest, given: lift_to_setup(nest, given.optimistic)),
    "forward": Pass(lambda nest, given: forward(nest, given.optimistic)),
    "devectorise": Pass(_devectorise, "reroll"),
    "promote": Pass(lambda nest, given: promote(nest, given.optimistic)),
    "guards": Pass(lambda nest, _: assume_work(nest)),
    "reloads": Pass(lambda nest, given: assume_reloads(nest) if given.optimistic else nest),
    "short-loops": Pass(lambda nest, _: bound_short_loops(nest)),
    "pack": Pass(
        lambda nest, given: pack_loops(nest, given.lanewise) if given.optimistic else nest, "pack"
    ),
    "unroll": Pass(lambda nest, _: unroll(nest), "unroll"),
    "tables": Pass(lambda nest, _: fold_tables(nest)),
    "unwrap": Pass(lambda nest, _: unwrap(nest)),
    "idle-stores": Pass(lambda nest, _: drop_unchanged(nest), "lanes"),
    "unflatten": Pass(lambda nest, _: unflatten(nest), "borders"),
    "totals": Pass(lambda nest, _: plain_totals(nest), "ragged"),
    "parity": Pass(lambda nest, _: split_parity(nest), "borders"),
    "borders": Pass(lambda nest, _: split_borders(nest), "borders"),
    "narrow": Pass(lambda nest, _: narrow(nest), "hoist"),
    "roles": Pass(lambda nest, _: split_roles(nest), "hoist"),
    "uniform-loads": Pass(lambda nest, _: hoist_uniform_loads(nest), "hoist"),
    "factor": Pass(
        lambda nest, given: factor(nest, given.optimistic, given.units or default_units()), "factor"
    ),
    "long-words": Pass(
        lambda nest, given: split_long_words(nest) if given.word_bits == 32 else nest
    ),
    "sink-flags": Pass(lambda nest, _: sink_flags(nest)),
}


@dataclass(frozen=True)
class Group:
    """Passes that run in turn, and again while any of them changes the nest."""

    names: tuple[str, ...]
    rounds: int = _MAX_ROUNDS
    switch: str | None = None  # leaves out the whole group
    only_optimistic: bool = False
    if_changed: "Group | None" = None


_TIDY = Group(
    (
        *("guards", "setup", "forward", "reloads", "short-loops", "pack", "unroll"),
        *("tables", "promote", "unwrap", "idle-stores"),
    )
)
PIPELINE = (
    Group(("no-overflow", "setup", "forward", "devectorise", "promote"), switch="reroll"),
    Group(("roles", "uniform-loads"), only_optimistic=True),
    _TIDY,
    # A peeled iteration fits only once the loop after it is known to run.
    Group(("devectorise",), rounds=1, only_optimistic=True, if_changed=_TIDY),
    Group(("unflatten",), only_optimistic=True, if_changed=_TIDY),
    Group(("totals",), only_optimistic=True),
    Group(("parity",), rounds=8, only_optimistic=True, if_changed=_TIDY),
    Group(("narrow", "unroll"), switch="hoist"),
    Group(("borders",), rounds=1, only_optimistic=True, if_changed=Group(("forward",))),
)
# Added passes run once between the two: these only fit the nest to the machine.
_LAST = Group(("factor", "long-words", "sink-flags"), rounds=1)

# For `--disable`, beside the planner's and the mapper's.
SWITCHES = tuple(dict.fromkeys(entry.switch for entry in PASSES.values() if entry.switch))
# For `--print-after`, in order. Each has a call of `dump`.
STAGES = ("lift", *PASSES, "normalize", "model", "schedule", "plan")


def normalize(
    nest: Nest,
    optimistic: bool,
    disabled: frozenset[str] = frozenset(),
    units: Units | None = None,
    word_bits: int = 64,
    lanewise: tuple[Op, ...] = (),
    added: tuple[tuple[str, Pass], ...] = (),
) -> Nest:
    """The nest after the whole pipeline, with the passes that plug-ins have `added`."""
    pointers = "pointers apart" if optimistic else "pointers may overlap"
    run = _Run(
        Assumptions(optimistic, units, word_bits, lanewise),
        disabled,
        f"{nest.loop.location}, {pointers}",
        PASSES | dict(added),
    )
    with once_for((nest, run.assumptions, disabled)):
        for group in (*PIPELINE, Group(tuple(dict(added)), rounds=1), _LAST):
            nest = run.group(nest, group)
        nest = scalar_evolution(renumber(nest))
        for name in run.passes:
            if name not in run.effective:
                dump(name, f"{run.subject}: no change")
        dump("normalize", run.subject, partial(nest_text, nest))
    return nest


def run_pass(name: str, nest: Nest, assumptions: Assumptions) -> Nest:
    """The nest after one pass and the clean-up that follows each; itself if nothing changed."""
    return _after(PASSES[name], nest, assumptions)


def _after(rewriting: Pass, nest: Nest, assumptions: Assumptions) -> Nest:
    changed = rewriting.rewrite(nest, assumptions)
    if fingerprint(changed) == fingerprint(nest):
        return nest
    return scalar_evolution(settle_pointers(changed))


def with_setup(nest: Nest) -> Nest:
    """The nest with only its invariant loads lifted, optimistically."""
    run = _Run(Assumptions(), frozenset(), f"{nest.loop.location}, to find its row pointers")
    return run.group(nest, Group(("setup",)))


@dataclass
class _Run:
    assumptions: Assumptions
    disabled: frozenset[str]
    subject: str  # of its dumps
    passes: dict[str, Pass] = field(default_factory=PASSES.copy)
    effective: set[str] = field(default_factory=set)  # the passes that have changed the nest

    def group(self, nest: Nest, group: Group) -> Nest:
        if group.switch in self.disabled or group.only_optimistic > self.assumptions.optimistic:
            return nest
        start, names = nest, [x for x in group.names if self.passes[x].switch not in self.disabled]
        for _ in range(group.rounds):
            before = nest
            for name in names:
                nest = self._pass(name, nest)
            if nest is before:
                break
        if group.if_changed and nest is not start:
            return self.group(nest, group.if_changed)
        return nest

    def _pass(self, name: str, nest: Nest) -> Nest:
        changed = _after(self.passes[name], nest, self.assumptions)
        if changed is not nest:
            self.effective.add(name)
            dump(name, self.subject, partial(nest_text, changed))
        return changed
