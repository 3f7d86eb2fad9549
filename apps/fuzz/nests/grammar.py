"""The productions that make a kernel of nests.

kernel  = region+
region  = nest | for t: nest+ [swap two pointers]
nest    = cover(an array, with no subscript chosen)
cover   = update                                     once every subscript is chosen
        | for k: cover                               a pivot loop
        | (for i: cover | cover at one point)+       the next subscript
        | for d: for i: update of [i][i + d]         by diagonals
        | nest over a scratch row, cover
        | declare a scalar, cover
update  = if (...) update [else update]
        | [store] (for k: accumulate) [store]        into the element or a scalar
        | accumulate | store
"""

from collections.abc import Callable
from dataclasses import replace

from apps.fuzz import arithmetic as c
from apps.fuzz.data import Data, choose_types, whole
from apps.fuzz.expressions import Dice
from apps.fuzz.nests.domain import ZERO, Affine, Range, variable
from apps.fuzz.nests.grids import Grid, Grids
from apps.fuzz.nests.site import Site, Style, Subscripts
from apps.fuzz.nests.values import Values, converted, store
from apps.fuzz.program import Program
from apps.fuzz.syntax import F32, F64, I32, I64, Block, Expr, Statement, Type, literal, named

# The range of the sizes, by the most loops in a nest, time apart: small ones, then large.
# Arrays of three axes always take the last range.
_SIZES = {
    False: {1: (20, 200), 2: (12, 70), 3: (8, 44), 4: (8, 18)},
    True: {1: (8000, 40_000), 2: (130, 300), 3: (48, 90), 4: (20, 30)},
}
# After this many updates only the shortest productions are used, which keeps compilation quick.
_UPDATES = 5

Statements = list[Statement]
Body = Callable[[Site, Affine], Statements]


def generate_nests(seed: int, large: bool = False) -> Program:
    dice = Dice(f"nests {seed}")
    types = [dice.choice([F32, F64])] if dice.chance(0.4) else choose_types(dice)
    return _Kernel(Data(dice, types, overlap_chance=0.5 * dice.chance(0.15)), large).program()


def _block(statements: Statements) -> Block:
    return Block(tuple(statements))


class _Kernel:
    def __init__(self, data: Data, large: bool) -> None:
        dice = self.dice = data.dice
        self.data, self.values = data, Values(dice)
        self.levels = dice.weighted({1: 0.6, 2: 4.5, 3: 6, 4: 0.7})
        rank = min(self.levels, 3 if dice.chance(0.2 if self.levels < 4 else 0.7) else 2)
        self.grids = Grids(data, *_SIZES[large][4 if rank == 3 else self.levels])
        self.counter_type = dice.weighted({I32: 6, I64: 1})
        self.declarations: Statements = []
        self.live_out: list[Expr] = []
        self.updates = 0
        ranks = [rank, *dice.choices([rank, max(rank - 1, 1)], k=dice.randint(0, 2))]
        if rank == self.levels > 1 and dice.chance(0.5):
            ranks.insert(0, rank - 1)  # which leaves a level for a pivot
        self.targets = [self.grids.make(self.grids.shape(rank)) for rank in ranks]
        self.inputs = [
            self.grids.make(self.grids.shape(rank), written=False)
            for rank in (rank, 1)[: dice.randint(0, 2)]
        ]

    def program(self) -> Program:
        dice, data = self.dice, self.data
        site = Site(dice, self.grids.domain, self.levels, (*self.targets, *self.inputs))
        if dice.chance(0.15):
            site = replace(site, variables=(self._lasting_scalar(self.targets[0].field.type),))
        regions: Statements = []
        latest = dice.choice(site.grids)
        for _ in range(dice.weighted({1: 5, 2: 3, 3: 2})):
            target = self.targets[0] if dice.chance(0.5) else dice.choice(self.targets)
            if self.levels == 1 or dice.chance(0.6 if target.rank == self.levels else 0.12):
                regions += self._time_loop(site, target)
            else:
                style = self._style(target, self.levels > target.rank and dice.chance(0.85))
                in_place = 30.0 if style.triangular else 6.0
                sources = dice.weighted({(latest,): 2, (latest, target): 3, (target,): in_place})
                regions += self._cover(replace(site, style=style, sources=sources), target, ())
            latest = target
            if not self._has_room():
                break
        for scalar in self.live_out:
            result = data.array("result", whole(scalar.type), elements=1)
            result.written = True
            regions.append(store(data.element(result, literal(0)), scalar))
        body = _block([*self.declarations, *regions, Statement("return 0;")])
        calls = range(len(site.domain.calls))
        order = tuple(dice.sample(calls, len(calls)))
        return Program(body, tuple(data.scalars), tuple(data.arrays), order, dice.chance(0.25))

    def _has_room(self) -> bool:
        return self.updates < _UPDATES

    def _style(self, target: Grid, has_pivot: bool, stencil_chance: float = 0.6) -> Style:
        dice, axes = self.dice, range(-target.rank, 0)
        triangular = dice.chance(0.7 if has_pivot else 0.2)
        style = Style(
            triangular=0.95 * triangular,
            downward=0.55 if dice.chance(0.4 if triangular else 0.2) else 0.02,
            transposed=dice.choice([0.02, 0.02, 0.4]),
        )
        if has_pivot:
            depth = dice.choice([0, target.rank, target.rank, dice.randint(0, target.rank)])
            return replace(style, pivot_depth=depth)
        if not dice.chance(stencil_chance):
            return style
        shifted = tuple(axes) if dice.chance(0.7) else (dice.choice([*axes, -1]),)
        return replace(style, margin=dice.weighted({0: 1, 1: 8, 2: 1.5}), shifted_axes=shifted)

    def _time_loop(self, site: Site, first: Grid) -> Statements:
        """Each nest reads what the one before it wrote, and the first what the last wrote."""
        dice, name = self.dice, self.data.name
        steps = self.grids.size(name("steps"), dice.randint(2, 5 if self.levels > 2 else 12))
        style = self._style(first, self.levels > first.rank and dice.chance(0.3), 0.9)
        kind = dice.weighted({"in place": 3, "in turn": 4, "swapped": 2})
        cycle = [first] if kind == "in place" else [first, self.grids.twin(first)]
        pointers: Statements = []
        swap = ""
        if kind == "swapped":
            old, new, pointer = name("old"), name("new"), f"__typeof__(&{first.name}[0])"
            pointers = [Statement(f"{pointer} {old} = {first.name}, {new} = {cycle[1].name};")]
            swap = f"{pointer} kept = {old}; {old} = {new}; {new} = kept;"
            cycle = [replace(first, name=old), replace(first, name=new)]
            site = replace(site, grids=(*cycle, *self.inputs))
        passes = {
            "in place": [(first, first)] * dice.randint(1, 2),
            "in turn": [(cycle[0], cycle[-1]), (cycle[-1], cycle[0])],
            "swapped": [(cycle[0], cycle[-1])],
        }[kind]
        nests: Statements = []
        for source, target in passes:
            sources = (source, target) if dice.chance(0.2) else (source,)
            others = tuple(grid for grid in site.grids if grid != target)
            inner = replace(site, style=style, sources=sources, grids=(source, *others))
            nests += self._cover(inner, target, ())
            style = self._style(first, False, 0.6) if dice.chance(0.3) else style
        header = f"for ({self.counter_type} t = 0; t < {steps}; t++) {{0}}"
        return [*pointers, Statement(header, (Block(tuple(nests), swap),))]

    def _loop(
        self, site: Site, names: str, values: Range, body: Body, downward: bool | None = None
    ) -> Statements:
        dice, taken = self.dice, dict(site.domain.loops)
        name = next(name for name in names if name not in taken)
        downward = dice.chance(site.style.downward) if downward is None else downward
        counter, by_two = variable(name), dice.chance(0.05)
        if downward:
            start, test = values.last, f">= {values.first}"
            step = " -= 2" if by_two else "--"
        else:
            inclusive = values.last.constant >= 0 and values.last.terms
            start, test = values.first, f"<= {values.last}" if inclusive else f"< {values.last + 1}"
            step = " += 2" if by_two else "++"
        inner = replace(
            site,
            domain=site.domain.inside(name, values),
            levels=site.levels - 1,
            anchors=(*site.anchors, counter),
            descending=site.descending + (counter,) * downward,
        )
        opening = f"{self.counter_type} {name} = {start};"
        header = f"for ({opening} {name} {test}; {name}{step}) {{0}}"
        return [Statement(header, (_block(body(inner, counter)),), opening)]

    def _pivot_loop(self, site: Site, grid: Grid, body: Callable[[Site], Statements]) -> Statements:
        extent = self.dice.choice([*grid.shape, *self.dice.choice(site.sources).shape])
        values = site.range(extent, for_pivot=True)
        return self._loop(site, "kpqr", values, lambda inner, k: body(replace(inner, pivot=k)))

    def _cover(self, site: Site, grid: Grid, chosen: Subscripts) -> Statements:
        dice, free = self.dice, grid.rank - len(chosen)
        if not free:
            return self._update(site, grid, chosen)
        if site.style.pivot_depth == len(chosen) and site.levels > free and not site.pivot:
            return self._pivot_loop(site, grid, lambda inner: self._cover(inner, grid, chosen))
        square = grid.rank == 2 and grid.shape[0] == grid.shape[1]
        if square and not site.anchors and dice.chance(0.15 * site.style.triangular):
            return self._by_diagonals(site, grid)
        before: Statements = []
        if site.anchors and not grid.scratch and self._has_room():
            if dice.chance(0.12):
                site, before = self._scratch_row(site, grid)
            elif dice.chance(0.1):
                site, before = self._with_scalar(site, grid, chosen or site.anchors)
        return before + self._pieces(site, grid, chosen)

    def _pieces(self, site: Site, grid: Grid, chosen: Subscripts) -> Statements:
        """The next axis, as loops (-) and points (.)."""
        dice, style, extent = self.dice, site.style, grid.shape[len(chosen)]
        margin = style.margin * (len(chosen) - grid.rank in style.shifted_axes)
        imperfect = self._has_room() * (2.5 if style.triangular and site.anchors else 0.7)
        weights = {".-": imperfect, "-.": imperfect, "--": imperfect, ".-.": imperfect / 2}
        if style.shifted_axes == (len(chosen) - grid.rank,):  # a line, to sweep there and back
            weights |= {"--": 8.0, ".-.-": 5.0}
        statements: Statements = []
        downward = dice.chance(style.downward)

        def rest(inner: Site, subscript: Affine) -> Statements:
            return self._cover(inner, grid, (*chosen, subscript))

        for piece in dice.weighted({"-": 8.0} | weights):
            if piece == "-":
                statements += self._loop(site, "ijhg", site.range(extent, margin), rest, downward)
                downward ^= dice.chance(0.1 if style.triangular else 0.8)
                # What is only overwritten could be wrong unseen.
                site = site if grid.scratch else replace(site, sources=(grid, *site.sources))
            elif point := site.point(extent, extent - 1 if statements else ZERO):
                statements += rest(site, point)
        return statements

    def _by_diagonals(self, site: Site, grid: Grid) -> Statements:
        last = grid.shape[0] - 1

        def diagonal(outer: Site, distance: Affine) -> Statements:
            def interval(inner: Site, i: Affine) -> Statements:
                ends = (i, i + distance)
                style = replace(inner.style, pivot_depth=2, shifted_axes=(-2, -1))
                return self._update(replace(inner, anchors=ends, style=style), grid, ends)

            return self._loop(outer, "i", Range(ZERO, last - distance), interval)

        return self._loop(site, "d", Range(ZERO + 1, last), diagonal, downward=False)

    def _scratch_row(self, site: Site, grid: Grid) -> tuple[Site, Statements]:
        """Fill a row, of the caller's or the kernel's own, for the statements after it to read."""
        dice, shape = self.dice, grid.shape[-1:]
        if dice.chance(0.3):
            row = Grid(self.data.name("row"), grid.field, shape)
            length = site.domain.largest(shape[0])
            self.declarations.append(
                Statement(f"{row.field.type} {row.name}[{length}] = {{{{0}}}};")
            )
        else:
            row = self.grids.make(shape)
        row = replace(row, scratch=True)
        style = Style(site.style.triangular / 3, pivot_depth=dice.choice([None, 1]))
        filling = self._cover(replace(site, style=style, pivot=None), row, ())
        return replace(site, sources=(row, *site.sources)), filling

    def _with_scalar(self, site: Site, grid: Grid, near: Subscripts) -> tuple[Site, Statements]:
        scalar = named(self.data.name("s"), grid.field.type)
        declaration = self._declaration(scalar, site.neighbour(near, scalar.type))
        return replace(site, variables=(*site.variables, scalar)), [declaration]

    def _lasting_scalar(self, type: Type) -> Expr:
        """A variable of the whole kernel, whose last value is a result."""
        scalar = named(self.data.name("w"), type)
        self.declarations.append(self._declaration(scalar, self.values.constant(type)))
        self.live_out.append(scalar)
        return scalar

    def _declaration(self, scalar: Expr, value: Expr) -> Statement:
        return Statement(f"{scalar.type} {scalar} = {{0:bare}};", (value,))

    def _update(self, site: Site, grid: Grid, at: Subscripts) -> Statements:
        dice, style = self.dice, site.style
        if dice.chance(0.5 if style.shifted_axes and not style.margin else 0.1):
            return self._guarded(site, grid, at)
        self.updates += 1
        target = grid.element(at)
        wants_pivot = style.pivot_depth is not None and not site.pivot
        if site.levels and dice.chance(0.9 if wants_pivot else 0.15):
            statements = self._reduction(site, grid, at)
        elif site.pivot in at and dice.chance(0.7):
            statements = [store(target, self.values.scaled(target, site.diagonal(at, target.type)))]
        elif site.pivot and site.pivot not in at:
            statements = [self._accumulation(site, at, target)]
        else:
            statements = [store(target, self._blend(site, at, target.type))]
        mirrors = len(at) == 2 and at[0] != at[1] and dice.chance(style.transposed / 2)
        if mirrors and grid.reaches(site.domain, at[::-1]):
            statements.append(store(grid.element(at[::-1]), target))
        if site.variables and dice.chance(0.6):
            scalar = dice.choice(site.variables)
            latest = converted(target, scalar.type)
            factor = site.focused().neighbour(at, scalar.type)
            total = self.values.accumulated(scalar, latest, factor)
            statements.append(store(scalar, dice.choice([latest, total])))
        return statements

    def _guarded(self, site: Site, grid: Grid, at: Subscripts) -> Statements:
        dice, target = self.dice, grid.element(at)
        if dice.chance(0.65):
            text, domain = site.affine_guard(grid, at)
            test = c.truth(text)
        else:
            other = site.factor(at, -1, target.type) if site.pivot else None
            other = other or site.neighbour(at, target.type)
            other = self.values.constant(target.type) if other == target else other
            test, domain = c.truth(f"{{0}} {dice.choice('<>')} {{1}}", other, target), site.domain
        arms = [_block(self._update(replace(site, domain=domain), grid, at))]
        if self._has_room() and dice.chance(0.3):
            arms.append(_block(self._update(site, grid, at)))
        return [Statement("if ({0:bare}) {1}" + " else {2}" * (len(arms) - 1), (test, *arms))]

    def _blend(self, site: Site, at: Subscripts, type: Type) -> Expr:
        count = self.dice.randint(2, 5) if site.style.shifted_axes else self.dice.randint(1, 2)
        places = [site.focused(), *[site] * count]
        operands = dict.fromkeys(place.neighbour(at, type) for place in places)
        return self.values.blended(list(operands))

    def _accumulation(self, site: Site, at: Subscripts, total: Expr) -> Statement:
        factors = site.factor(at, -1, total.type), site.focused().factor(at, -2, total.type)
        return store(total, self.values.accumulated(total, *factors))

    def _reduction(self, site: Site, grid: Grid, at: Subscripts) -> Statements:
        dice, values = self.dice, self.values
        target = total = grid.element(at)
        starts = {values.constant(target.type): 3.0, self._blend(site, at, target.type): 2.0}
        start = dice.weighted(starts | {target: 6.0 * (not grid.scratch)})
        home = dice.weighted({"element": 5, "local": 4, "kernel": 1.2})
        if home == "local":
            total = named(self.data.name("sum"), target.type)
            opening = [self._declaration(total, start)]
        else:
            total = self._lasting_scalar(target.type) if home == "kernel" else target
            opening = [store(total, start)] if start != total else []
        loop = self._pivot_loop(site, grid, lambda inner: [self._accumulation(inner, at, total)])
        result = total
        if dice.chance(0.5 if site.style.triangular else 0.15):
            result = values.scaled(total, site.diagonal(at, target.type))
        return opening + loop + ([store(target, result)] if result != target else [])
