"""Deciding, loop by loop, what goes to the array, and compiling it."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from cgra.analysis.repeats import refuse_repeats
from cgra.arch.errors import InputError
from cgra.arch.fabric import Fabric
from cgra.codegen.host.alignment import align_globals
from cgra.codegen.loop_tags import tag_loops
from cgra.codegen.splice import Offload, RegionOffload, splice
from cgra.driver.audits import regroups, with_audit
from cgra.driver.candidates import Version
from cgra.driver.declines import Decline, Declines
from cgra.driver.mappings import FinalMappings
from cgra.driver.offload import Built, Images, build, launcher
from cgra.driver.options import Options
from cgra.driver.regions import can_pass_over, find_regions, gains, reads_ahead
from cgra.driver.remedies import remedy_on_array, remedy_on_host
from cgra.driver.versions import can_roll, plan_versions
from cgra.lift.float_environment import environment_check
from cgra.lift.structure import nest_of
from cgra.llvm.flow import NaturalLoop
from cgra.llvm.module import Module
from cgra.llvm.regions import Region
from cgra.llvm.sites import Site
from cgra.mapper.bounds import bounds
from cgra.mapper.graph import Graph
from cgra.mapper.mapping import Mapping
from cgra.nest.dumps import trial
from cgra.nest.tree import DoesNotFit, Nest, Unsupported
from cgra.nest.value import I64, Value, symbol
from cgra.plan.realise import DoesNotMap, Realiser
from cgra.plan.row_pointers import Spaced, evenly_spaced
from cgra.plan.steps import MappedKernel, Policy, with_kernels
from cgra.progress import stage

# Below this predicted speedup, the loops inside are tried too, in case they do better alone.
_MODEST_SPEEDUP = 3.0
# A graph that does not map is cut into smaller pieces, down to this many nodes.
_SMALLEST_PIECE = 12
_MANY_ORDERS = 40


@dataclass(frozen=True)
class Outcome:
    """What became of one loop nest. With no versions it stays on the host."""

    site: Site
    versions: tuple[Built, ...] = ()
    reason: str | None = None
    notes: tuple[str, ...] = ()  # why a fallback version is missing
    declines: tuple[Decline, ...] = ()
    remedy: str | None = None  # what would take it to the array, or make it faster there
    # If it is in a region. That is the first version of the first of the nests with these numbers.
    region: Region | None = None
    members: Sequence[int] = ()


@dataclass
class NestCompiler:
    fabric: Fabric
    options: Options
    final: FinalMappings
    outcomes: list[Outcome] = field(default_factory=list)
    offloads: list[Offload] = field(default_factory=list)
    launchers: dict[str, str] = field(default_factory=dict)  # by name
    images: Images = field(default_factory=Images)
    mapping_seconds: float = 0.0
    _nests: dict[NaturalLoop, Nest] = field(default_factory=dict)
    # Each writes a nest's launcher again, for when a region's labels come before its own.
    _writers: dict[int, Callable[[Declines], str]] = field(default_factory=dict)
    # Versions of a nest often share a kernel.
    _mappings: dict[tuple[object, ...], Mapping] = field(default_factory=dict)

    @property
    def always(self) -> bool:
        return self.options.offload == "always"

    def compile(self, site: Site) -> None:
        """The nest as a whole if it can be, and otherwise the loops inside it."""
        try:
            if self.options.loops and site.location not in self.options.loops:
                raise Unsupported("--loop does not name it")
            with stage(f"compiling {site.location}"):
                if not self._offload_rows(site):
                    self._offload(site)
                    return
        except Unsupported as error:
            if not site.is_launch:  # which is no loop of the user's, and leaves no work behind
                nest, reason = self._nests.get(site.loop), str(error)
                remedy = remedy_on_host(nest, reason, self.fabric, self.options)
                self.outcomes.append(Outcome(site, reason=reason, remedy=remedy))
        for child in site.children:
            self.compile(child)

    def join_regions(self) -> None:
        """Once every nest is compiled. Each keeps its launch, for when its region's declines."""
        if "regions" in self.options.disabled:
            return
        fastest = {x.number: self.outcomes[x.number].versions[0].version for x in self.offloads}
        for region, members in list(find_regions(self.offloads, fastest)):
            with suppress(Unsupported), stage(f"compiling the region at {region.location}"):
                self._join(region, members, [fastest[number] for number in members])

    def _join(self, region: Region, members: range, alone: list[Version]) -> None:
        raw, number, output = nest_of(region, lanes=False), members[0], symbol(I64, "output")
        if not can_pass_over(region, raw, self.offloads):
            return
        rounding = environment_check(region)
        version = next(plan_versions(raw, self.fabric, self.options))
        if not gains(version, alone) or regroups(raw, version) or reads_ahead(version):
            return
        if not gains(version := self._mapped(version), alone):
            return
        images, declines = Images(self.images.found), Declines(number)
        built = build(self._final(version), number, output, images, self.fabric)
        name = f"__cgra_launch{number}.region"
        self.launchers[name] = launcher(
            name, raw, None, [built], output, self.always, declines, rounding
        )
        images.put_first(len(self.images.found))
        self.images = images
        position = [offload.number for offload in self.offloads].index(number)
        first = replace(self.offloads[position], region=RegionOffload(region, raw, name))
        self.offloads[position] = first
        self.launchers[first.launcher] = self._writers[number](replace(declines, first_version=1))
        own = self.outcomes[number]
        self.outcomes[number] = replace(
            own, versions=(built, *own.versions), declines=tuple(declines.found)
        )
        for member in members:
            self.outcomes[member] = replace(self.outcomes[member], region=region, members=members)

    def host_text(self, module: Module) -> str:
        """The module with the launchers of all the nests compiled so far."""
        tagged = tag_loops(module, [outcome.site for outcome in self.outcomes])
        aligned = align_globals(tagged) if self.offloads else tagged
        return splice(aligned, self.offloads, "\n".join(self.launchers.values()))

    def _offload_rows(self, site: Site) -> bool:
        """With its row pointers taken to be evenly spaced. If they are not, the original loop
        runs, so the loops inside it need launches of their own."""
        spaced = evenly_spaced(self._nest(site)) if site.children else None
        if spaced is None or site.is_left_from_inside:
            return False
        try:
            self._offload(site, spaced)
        except Unsupported:
            return False
        return True

    def _nest(self, site: Site) -> Nest:
        if site.loop not in self._nests:
            environment_check(site)  # its reason comes before the reader's
            nest = nest_of(site, lanes="lanes" not in self.options.disabled)
            refuse_repeats(nest)
            self._nests[site.loop] = nest
        return self._nests[site.loop]

    def _offload(self, site: Site, spaced: Spaced | None = None) -> None:
        raw, number, output = self._nest(site), len(self.outcomes), symbol(I64, "output")
        nest, policy = spaced.nest if spaced else raw, Policy()
        while True:
            try:
                versions, notes = self._versions(site, nest, number, output, policy)
                break
            except DoesNotFit as error:
                policy = self._smaller(nest, policy, error)
        name = f"__cgra_launch{number}"
        declines, rounding = Declines(number), environment_check(site)

        def write(name: str, versions: list[Built], declines: Declines) -> str:
            return launcher(name, raw, spaced, versions, output, self.always, declines, rounding)

        offload, audit = with_audit(Offload(site, raw, name, number), versions, self.options, write)
        self._writers[number] = partial(write, name, versions)
        self.launchers |= {name: write(name, versions, declines), f"{name}.audit": audit}
        self.offloads.append(offload)
        remedy = remedy_on_array(nest, versions[0].version, self.fabric, self.options)
        self.outcomes.append(
            Outcome(site, tuple(versions), None, tuple(notes), tuple(declines.found), remedy)
        )

    def _smaller(self, nest: Nest, policy: Policy, error: DoesNotFit) -> Policy:
        """One that cuts bodies into smaller pieces, or else leaves short loops rolled."""
        if isinstance(error, DoesNotMap) and self.options.ii:
            raise InputError(
                f"--ii {self.options.ii}: {error}; give another --ii or none, "
                "or use --loop to name the nests that it is meant for"
            ) from None
        if isinstance(error, DoesNotMap) and error.nodes >= _SMALLEST_PIECE:
            return replace(policy, largest=min(error.nodes, policy.largest or error.nodes) * 2 // 3)
        if can_roll(nest, self.fabric, self.options, policy):
            return Policy(unrolls=False)
        raise error

    def _versions(
        self, site: Site, raw: Nest, number: int, output: Value, policy: Policy
    ) -> tuple[list[Built], list[str]]:
        """Those that could be built, and why others could not."""
        versions: list[Built] = []
        notes: list[str] = []
        for version in plan_versions(raw, self.fabric, self.options, policy):
            try:
                self._judge(version, site, first=not versions)
                versions.append(self._built(version, site, number, output))
            except Unsupported as reason:
                is_final = not versions and (self.options.ii or not notes)
                rolls = can_roll(raw, self.fabric, self.options, policy)
                if isinstance(reason, DoesNotFit if rolls else DoesNotMap) and is_final:
                    raise
                notes.append(str(reason))
                if isinstance(reason, _NotWorthIt):
                    break
        if not versions:
            raise Unsupported(notes[0])
        return versions, notes

    def _built(self, version: Version, site: Site, number: int, output: Value) -> Built:
        """A plan that does not map, fit or pay once it is mapped gives way to the next."""
        try:
            self._judge(version, site, first=False)
            mapped = self._mapped(version)
            self._judge(mapped, site, first=False)
            return build(self._final(mapped), number, output, self.images, self.fabric)
        except Unsupported:
            if version.runner_up is None or not (self.always or version.runner_up.pays):
                raise
        return self._built(version.runner_up, site, number, output)

    def _mapped(self, version: Version) -> Version:
        realiser = Realiser(version.context, self._map, self._tighten)
        return replace(version, plan=realiser.step(version.plan, {}))

    def _final(self, mapped: Version) -> Version:
        return replace(mapped, plan=with_kernels(mapped.plan, self._finished))

    def _judge(self, version: Version, site: Site, first: bool) -> None:
        if self.always:
            return
        if not version.pays:
            raise _NotWorthIt(
                f"the array would take about {version.cycles:,.0f} cycles and the host "
                f"{version.host_cycles:,.0f}; --offload always overrides this"
            )
        speedup = version.host_cycles / version.cycles
        modest = first and speedup < _MODEST_SPEEDUP
        if modest and min(map(self._speedup, site.children), default=0) > speedup:
            raise _NotWorthIt("the loops inside it run faster when the host launches each")

    @trial()
    def _speedup(self, site: Site) -> float:
        try:
            version = next(plan_versions(self._nest(site), self.fabric, self.options))
        except Unsupported:
            return 0
        # Sizes that the loop around it sets are guessed, and guesses are large.
        count = version.nest.loop.count
        known = count is not None and version.context.facts.estimates.is_exact(count)
        return version.host_cycles / version.cycles if known else 0

    def _finished(self, kernel: MappedKernel) -> MappedKernel:
        return replace(kernel, mapping=self.final.finish(kernel.lowered.graph, kernel.mapping))

    def _map(self, graph: Graph, max_ii: int | None, earlier: Sequence[Mapping]) -> Mapping:
        key = tuple(graph.nodes), tuple(graph.orders), max_ii, len(earlier)
        if key not in self._mappings:
            self._mappings[key] = self._search(graph, max_ii, earlier)
        return self._mappings[key]

    def _tighten(self, graph: Graph, mapping: Mapping) -> Mapping:
        from cgra.mapper.search import tightened

        key, started = (tuple(graph.nodes), tuple(graph.orders), mapping.tiles), time.perf_counter()
        if key not in self._mappings:
            seed, effort = self.options.seed, self.options.effort
            self._mappings[key] = tightened(graph, mapping, self.fabric, seed, effort)
        self.mapping_seconds += time.perf_counter() - started
        return self._mappings[key]

    def _search(self, graph: Graph, max_ii: int | None, earlier: Sequence[Mapping]) -> Mapping:
        from cgra.mapper.search import load_kernels, map_graph

        with stage("loading the mapper, which is compiled on first use"):
            load_kernels()
        options, started = self.options, time.perf_counter()
        ii = options.ii
        if not ii and len(graph.orders) > _MANY_ORDERS and _stalls_on_main_memory(graph):
            # Its II matters little beside the stalls, and the search for a low one is long.
            limits, contexts = bounds(graph, self.fabric), self.fabric.machine.pe.contexts
            ii = min(limits.mii * 3 // 2 + 2, contexts)
            if 4 * ii < 5 * limits.mii:
                raise Unsupported(f"{limits.explain()}, too near pe.contexts, {contexts}, to route")
        seed, max_ii = options.seed + len(earlier), None if ii else max_ii
        best = min(earlier, key=lambda mapping: mapping.ii, default=None)
        try:
            return map_graph(graph, self.fabric, seed, ii, max_ii, options.effort, best)
        finally:
            self.mapping_seconds += time.perf_counter() - started


def _stalls_on_main_memory(graph: Graph) -> bool:
    return any(node.op == "gather_main_now" for node in graph.nodes)


class _NotWorthIt(Unsupported):
    """No later version would be faster."""
