"""Loop nests in the shapes that people write, and the program around them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from apps.fuzz import arithmetic as c
from apps.fuzz.absent import optional, optional_statement
from apps.fuzz.data import CALLS, Axis, Data, choose_types, whole
from apps.fuzz.expressions import Dice
from apps.fuzz.program import Field, Program
from apps.fuzz.statements import Scope, Writer
from apps.fuzz.syntax import I32, Block, Expr, Statement, literal, named

# Iterations of a nest's innermost loop. The small are enough that a launch does not dominate; the
# large overflow the scratchpads and give every cluster work.
_WORK = {False: (1500, 5000), True: (30_000, 120_000)}


def generate(seed: int, large: bool = False) -> Program:
    dice = Dice(seed)
    data = Data(dice, choose_types(dice), overlap_chance=0.4 * dice.chance(0.2))
    kernel = Scope(data)
    sizes: list[Expr] = []
    for _ in range(dice.weighted({1: 8, 2: 2})):
        if not sizes or dice.chance(0.4):  # or else the second nest can use the first one's arrays
            sizes = _sizes(data, dice.randint(*_WORK[large]))
        dice.weighted({_loop: 12, _time_steps: len(sizes) <= 2, _repeats: 1})(kernel, sizes)

    returned = next((value for value in kernel.results if not value.type.is_float), literal(0))
    for value in kernel.results:
        if value is not returned:
            live_out = data.array("result", whole(value.type), elements=1)
            live_out.written = True
            kernel.add("{0} = {1};", data.element(live_out, literal(0)), value)
    body = Block((*kernel.statements, Statement("return {0};", (returned,))))
    calls = (0, *(call for call in range(1, CALLS) if dice.chance(0.7)))
    order = tuple(dice.sample(calls, len(calls)))
    return Program(body, tuple(data.scalars), tuple(data.arrays), order, dice.chance(0.15))


def _sizes(data: Data, work: int) -> list[Expr]:
    """The loops' trip counts, outermost first: parameters, constants, or equal to another's."""
    dice = data.dice
    levels = dice.weighted({1: 3, 2: 4.5, 3: 2, 4: 0.8})
    fixed = {
        level: dice.choice([2, 3, 3, 4, 5, 8])
        for level in range(levels)
        if levels > 1 and level != levels // 2 - 1 and dice.chance(0.22)
    }
    side = (work / math.prod(fixed.values())) ** (1 / (levels - len(fixed)))
    sizes: list[Expr] = []
    stretch = 1.0
    for level in range(levels):
        free = [size for number, size in enumerate(sizes) if number not in fixed]
        if level in fixed:
            sizes.append(literal(fixed[level]))
        elif free and 0.6 < free[-1].high / side < 1.6 and dice.chance(0.5):
            sizes.append(free[-1])
        else:
            # One level's stretch is taken back by the next.
            stretch = (
                1 / stretch if len(free) % 2 else 2 ** dice.uniform(-1.2, 1.2) if levels > 1 else 1
            )
            trips = max(3, round(side * stretch))
            trips = 1 << round(math.log2(trips)) if dice.chance(0.15) else trips
            sizes.append(literal(trips) if dice.chance(0.15) else data.size(trips))
    return sizes


@dataclass(frozen=True)
class _Loop:
    """In the template, {0} is the body and {1} onward are the parts."""

    template: str
    body: Scope
    parts: tuple[Expr, ...] = ()
    tail: str = ""
    once: str = ""


def _loop(scope: Scope, sizes: list[Expr]) -> None:
    dice, size, innermost = scope.data.dice, sizes[0], len(sizes) == 1
    kinds: dict[Callable[[Scope, Expr], _Loop], float] = {
        _upward: 12,
        _downward: 1.5,
        _while: 1.2,
        _triangular: 9 * any(axis.size == size for axis in scope.axes),
        _geometric: 0.5 * (not innermost),
        _loaded: 1.5 * (innermost and bool(scope.axes)),
        _pointers: 1.5 * innermost,
        _converging: 0.8 * (innermost and bool(scope.axes)),
    }
    loop = dice.weighted(kinds)(scope, size)
    writer = Writer(loop.body)
    if innermost:
        for _ in range(dice.weighted({0: 3, 1: 4, 2: 2.5, 3: 1})):
            writer.statement()
        if dice.chance(0.2):
            optional_statement(loop.body)
        dice.weighted({writer.store: 6, writer.reduction: 4})()
    else:
        if dice.chance(0.3):
            dice.choice([writer.temporary, writer.temporary, writer.statement])()
        for _ in range(dice.weighted({1: 9, 2: 1})):
            if dice.chance(0.08):
                optional(loop.body, lambda inner: _loop(inner, sizes[1:]))
            else:
                _loop(loop.body, sizes[1:])
        if dice.chance(0.12):
            writer.statement()
    body = loop.body.block(loop.tail)
    scope.statements.append(Statement(loop.template, (body, *loop.parts), loop.once))


def _inside(scope: Scope, trips: int, axis: Axis | None, may_continue: bool = True) -> Scope:
    return replace(
        scope.child(),
        outer=(*scope.outer, scope),
        axes=(*scope.axes, axis) if axis else scope.axes,
        trips=scope.trips * max(trips, 1),
        row_trips=trips,
        may_continue=may_continue,
    )


def _axis(scope: Scope, size: Expr, margin: int = 0, signed: bool = False) -> Axis:
    type = I32 if signed or scope.data.dice.chance(0.15) else size.type
    name = scope.data.name("ijklm"[len(scope.outer)])
    return Axis(named(name, type, margin, max(size.high - 1 - margin, margin)), size, margin)


def _counted(scope: Scope, axis: Axis, header: str, *parts: Expr) -> _Loop:
    i = axis.counter
    body = _inside(scope, axis.size.high, axis)
    return _Loop(
        f"for ({i.type} {i} = {header}) {{0}}", body, parts, once=f"{i.type} {i} = {i.low};"
    )


def _margin(scope: Scope, size: Expr) -> int:
    """Room for a stencil."""
    return scope.data.dice.weighted({0: 7, 1: 2.5 * (size.high > 8), 2: 0.6 * (size.high > 16)})


def _upward(scope: Scope, size: Expr) -> _Loop:
    dice, margin = scope.data.dice, _margin(scope, size)
    axis = _axis(scope, size, margin)
    i, signed = axis.counter, c.common_type(axis.counter, size).signed
    if margin:
        test = f"{i} < {size} - {margin}" if signed else f"{i} + {margin} < {size}"
    else:
        test = dice.weighted(
            {f"{i} < {size}": 12, f"{i} != {size}": 1, f"{i} <= {size} - 1": signed}
        )
    may_skip = "!=" not in test and size.high > 16
    step = dice.weighted({f"{i}++": 15, f"{i} += 2": may_skip, f"{i} += 3": 0.4 * may_skip})
    return _counted(scope, axis, f"{margin}; {test}; {step}")


def _downward(scope: Scope, size: Expr) -> _Loop:
    if scope.data.dice.chance(0.3):
        axis = _axis(scope, size)
        return _counted(scope, axis, f"{size}; {axis.counter}-- > 0;")
    axis = _axis(scope, size, _margin(scope, size), signed=True)
    i, start = axis.counter, c.cast(size, I32)
    return _counted(scope, axis, f"{start:bare} - {1 + axis.margin}; {i} >= {axis.margin}; {i}--")


def _triangular(scope: Scope, size: Expr) -> _Loop:
    dice, axis = scope.data.dice, _axis(scope, size)
    i, j = dice.choice([axis for axis in scope.axes if axis.size == size]).counter, axis.counter
    bounds = [f"0; {j} < {i}", f"0; {j} <= {i}", f"{i}; {j} < {size}", f"{i} + 1; {j} < {size}"]
    return _counted(scope, axis, f"{dice.choice(bounds)}; {j}++")


def _geometric(scope: Scope, size: Expr) -> _Loop:
    """The counter halves or doubles, as in a tree reduction or an FFT."""
    axis = _axis(scope, size)
    i = axis.counter
    headers = [f"{size} / 2; {i} > 0; {i} /= 2", f"1; {i} < {size}; {i} *= 2"]
    return _counted(scope, axis, scope.data.dice.choice(headers))


def _loaded(scope: Scope, size: Expr) -> _Loop:
    """Rows whose lengths are data: ragged, or packed as in a sparse matrix."""
    data, row = scope.data, scope.axes[-1].counter
    bounds = data.array("rows", Field("", I32, 0, size.high))
    if data.dice.chance(0.4):
        axis = _axis(scope, literal(size.high), signed=True)
        length = data.element(bounds, row)
        return _counted(scope, axis, f"0; {axis.counter} < {{1}}; {axis.counter}++", length)
    bounds.ascending = True
    axis = _axis(scope, literal(size.high * (row.high + 1)), signed=True)
    ends = [data.element(bounds, index) for index in (row, c.arithmetic("+", row, literal(1)))]
    loop = _counted(scope, axis, f"{{1}}; {axis.counter} < {{2}}; {axis.counter}++", *ends)
    # The counter already tells the rows apart.
    body = replace(_inside(scope, size.high, None), axes=(axis,))
    return replace(loop, body=body)


def _while(scope: Scope, size: Expr) -> _Loop:
    """The counter outlives the loop."""
    dice, axis = scope.data.dice, _axis(scope, size)
    i, body = axis.counter, _inside(scope, size.high, axis, may_continue=False)
    scope.add(f"{i.type} {i} = 0;")
    if dice.chance(0.6):
        scope.results.append(replace(i, high=size.high))
    match dice.choice(["plain", "do", "search"]):
        case "plain":
            return _Loop(f"while ({i} < {size}) {{0}}", body, tail=f"{i}++;")
        case "do":
            return _Loop(f"if ({size} > 0) do {{0}} while (++{i} < {size});", body)
    stop = Writer(body).rare_event()
    return _Loop(f"while ({i} < {size} && !{{1}}) {{0}}", body, (stop,), tail=f"{i}++;")


def _pointer(scope: Scope, size: Expr, writes: bool, step: int) -> tuple[str, Expr]:
    """Declare a pointer to the start of this row. Returns its name and what it points at."""
    data, rows = scope.data, scope.axes[-1:]
    array = data.shared_array(tuple((length,) for length in (*(row.size for row in rows), size)))
    array.extents, array.written = array.extents[:1], writes
    array.variable_length, array.row_pointers = False, ""
    offset = c.arithmetic("*", rows[0].counter, size) if rows else literal(0)
    last = data.element(array, c.arithmetic("+", offset, literal(step * size.high)))
    name, start = data.name("p"), f"{array.name} + {offset:bare}" if rows else array.name
    scope.add(f"{'' if writes else 'const '}{array.element} *{name} = {start};")
    member = last.template.partition(".")[2]
    return name, replace(last, template=f"{name}->{member}" if member else f"*{name}", parts=())


def _pointers(scope: Scope, size: Expr) -> _Loop:
    """No counter: pointers move until one reaches its end, or a count runs out."""
    dice = scope.data.dice
    to_end = dice.chance(0.5)
    body = replace(_inside(scope, size.high, None, may_continue=to_end), axes=())
    out, target = _pointer(scope, size, writes=True, step=1)
    body.targets, steps = [target], f"{out}++"
    for step in dice.choices([1, 1, 1, 2, 3], k=dice.randint(1, 2)):
        name, value = _pointer(scope, size, writes=False, step=step)
        body.values.append(value)
        steps += f", {name}++" if step == 1 else f", {name} += {step}"
    if to_end:
        scope.add(f"const void *{out}_end = {out} + {size};")
        test = f"(const void *){out} {dice.choice(['<', '!='])} {out}_end"
        return _Loop(f"for (; {test}; {steps}) {{0}}", body)
    left = scope.declare("left", size, size)
    return _Loop(f"while ({left}--) {{0}}", body, tail=f"{steps};")


def _converging(scope: Scope, size: Expr) -> _Loop:
    """It runs until a value has shrunk, within a limit on the steps."""
    start = c.within(Writer(scope).leaf(), 0, 0xFFFF)
    value = scope.declare(
        "rest", named("", I32, 0, 0x1FFFF), c.arithmetic("+", start, literal(999))
    )
    axis = _axis(scope, size)
    i, body = axis.counter, _inside(scope, size.high, axis, may_continue=False)
    scope.add(f"{i.type} {i} = 0;")
    scope.results.append(replace(i, high=size.high))
    body.values.append(value)
    shrink = scope.data.dice.choice([f"{value} -= {value} / 8 + 1", f"{value} = {value} * 7 >> 3"])
    return _Loop(f"while ({value} > 0 && {i} < {size}) {{0}}", body, tail=f"{shrink}, {i}++;")


def _repeats(scope: Scope, sizes: list[Expr]) -> None:
    """A benchmark's harness: a nest that does not use the counter around it."""
    repeat, repeats = scope.data.name("repeat"), scope.data.size(scope.data.dice.randint(2, 4))
    body = _inside(scope, repeats.high, None)
    _loop(body, sizes)
    header = f"for ({repeats.type} {repeat} = 0; {repeat} < {repeats}; {repeat}++) {{0}}"
    scope.statements.append(Statement(header, (body.block(),)))


def _time_steps(scope: Scope, sizes: list[Expr]) -> None:
    """A serial loop over two grids, which it sweeps back and forth or swaps."""
    data, member = scope.data, scope.data.field()
    grids = [data.array("grid", member) for _ in range(2)]
    swaps = data.dice.chance(0.5)
    names = [data.name("side") if swaps else grid.name for grid in grids]
    for grid, name in zip(grids, names, strict=True):
        grid.written, grid.extents = True, [math.prod(size.high for size in sizes)]
        if swaps:
            scope.add(f"{member.type} *{name} = {grid.name};")
    step, steps = data.name("step"), data.size(data.dice.randint(2, 5))
    body = _inside(scope, 2 * steps.high, None)
    for source, target in [names] if swaps else [names, names[::-1]]:
        _sweep(body, sizes, source, target, member)
    a, b = names
    tail = f"{member.type} *kept = {a}; {a} = {b}; {b} = kept;" if swaps else ""
    header = f"for ({steps.type} {step} = 0; {step} < {steps}; {step}++) {{0}}"
    scope.statements.append(Statement(header, (body.block(tail),)))


def _sweep(scope: Scope, sizes: list[Expr], source: str, target: str, member: Field) -> None:
    """A stencil over the inner points of a grid."""
    dice, axis = scope.data.dice, _axis(scope, sizes[0], margin=1)
    i = axis.counter
    loop = _counted(scope, axis, f"1; {i} + 1 < {sizes[0]}; {i}++")
    body, axes = loop.body, loop.body.axes

    def point(grid: str, reach: int) -> Expr:
        moved = [
            replace(x, counter=c.arithmetic("+", x.counter, literal(dice.randint(-reach, reach))))
            for x in axes
        ]
        text = f"{grid}[{scope.data.position(moved):bare}]"
        return named(text, member.type, member.low, member.high)

    if sizes[1:]:
        _sweep(body, sizes[1:], source, target, member)
    else:
        body.targets = [point(target, 0)]
        body.values += [point(source, 1) for _ in range(4)]
        body.results += body.values[-2:]
        body.axes = axes if dice.chance(0.4) else ()
        Writer(body).store()
    scope.statements.append(Statement(loop.template, (body.block(),), loop.once))
