"""Finds the nests of a module that threads can share, from the outermost loops in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cgra.analysis.repeats import refuse_repeats
from cgra.lift.float_environment import environment_check
from cgra.lift.structure import nest_of
from cgra.llvm.module import Module
from cgra.llvm.sites import Site, find_sites
from cgra.nest.tree import Nest, Unsupported, loops
from cgra.parallel.orders import Orders
from cgra.parallel.prologue import ParallelNest, plain
from cgra.parallel.sharing import CPU, share
from cgra.parallel.work import is_fixed, is_short
from cgra.plan.row_pointers import Spaced, evenly_spaced
from cgra.progress import track

# The analyses say what would take a loop to the array, which is of no use here.
_ABOUT_THE_ARRAY = re.compile(r"(; only|, (which|and) (the array|no PE)).*")


@dataclass(frozen=True)
class SerialLoop:
    site: Site
    reason: str


def find_nests(module: Module, reassociate: bool, always: bool) -> list[ParallelNest | SerialLoop]:
    """With `always`, also those that are too short to gain."""
    found: list[ParallelNest | SerialLoop] = []

    def visit(site: Site) -> None:
        try:
            nest = _parallel(site, f"cgra_nest_{len(found)}", reassociate, always)
        except Unsupported as reason:
            found.append(SerialLoop(site, plain(_ABOUT_THE_ARRAY.sub("", str(reason)))))
            if isinstance(reason, _Hopeless):
                return
        else:
            found.append(nest)
            # These checks often fail, and the loops inside may need none of them.
            if not nest.spaced and all(check.kind != "apart" for check in nest.threads.checks):
                return
        for child in site.children:
            visit(child)

    for site in track(find_sites(module), "analysing", "nests"):
        visit(site)
    return found


class _Hopeless(Unsupported):
    """No loop inside it would do better alone."""


def _parallel(site: Site, name: str, reassociate: bool, always: bool) -> ParallelNest:
    if environment_check(site):
        raise Unsupported("the program sets the rounding mode")
    raw = nest_of(site)
    refuse_repeats(raw)
    if not always and is_short(raw):
        raise _Hopeless("it is too short to share")
    failure, doubtful = Unsupported(), None
    for spaced in _forms(site, raw):
        for unrolls in (False, True) if _has_short_loops(raw) else (False,):
            try:
                orders = Orders(spaced.nest if spaced else raw, reassociate, unrolls)
                if not (sharing := share(orders, CPU, always)):
                    raise Unsupported(orders.as_written.obstacle())
            except Unsupported as reason:
                failure = failure if unrolls else reason
                continue
            nest = ParallelNest(name, site, raw, spaced, orders, sharing)
            likely = orders.as_written.facts.estimates.number
            if all(likely(check.condition) != 0 for check in sharing.checks):
                return nest
            doubtful = doubtful or nest
        if doubtful:
            return doubtful
    raise failure


def _has_short_loops(raw: Nest) -> bool:
    """Unrolled, they read less well, but the analyses may know more of each copy."""
    return any(is_fixed(loop) for loop in loops(raw.loop.body))


def _forms(site: Site, raw: Nest) -> Iterator[Spaced | None]:
    if site.children and not site.is_left_from_inside and (spaced := evenly_spaced(raw)):
        yield spaced
    yield None
