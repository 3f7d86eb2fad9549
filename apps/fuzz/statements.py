"""What a loop's body does: stores, reductions, recurrences, branches and exits."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from apps.fuzz import arithmetic as c
from apps.fuzz.data import CALLS, Axis, Data, whole
from apps.fuzz.expressions import Expressions
from apps.fuzz.program import Field
from apps.fuzz.syntax import F64, I32, I64, U32, U64, Block, Expr, Statement, literal, named, real


@dataclass
class Scope:
    """A block being written. A statement joins it when complete, so code inside a loop can still
    declare a variable before that loop."""

    data: Data
    outer: tuple["Scope", ...] = ()  # the block around each enclosing loop, outermost first
    axes: tuple[Axis, ...] = ()
    trips: int = 1  # at most this many executions in a call
    row_trips: int = 1  # of the innermost loop
    may_continue: bool = False
    values: list[Expr] = field(default_factory=list)
    targets: list[Expr] = field(default_factory=list)  # pointers that the loop moves along
    statements: list[Statement] = field(default_factory=list)
    results: list[Expr] = field(default_factory=list)  # computed here and not yet used

    def child(self) -> "Scope":
        return replace(self, values=list(self.values), statements=[], results=[])

    def add(self, template: str, *parts: Expr | Block) -> None:
        self.statements.append(Statement(template, parts))

    def declare(self, stem: str, like: Expr, initial: Expr) -> Expr:
        """A variable with the type and range of `like`."""
        name = self.data.name(stem)
        self.add(f"{like.type} {name} = {{0:bare}};", initial)
        return named(name, like.type, like.low, like.high)

    def block(self, tail: str = "") -> Block:
        """The finished block, in which every result has an effect."""
        Writer(self).use_results()
        return Block(tuple(self.statements), tail)


class Writer:
    def __init__(self, scope: Scope) -> None:
        self.scope, self.data, self.dice = scope, scope.data, scope.data.dice
        self.expressions = Expressions(self.dice, self.leaf)

    # Values

    def value(self) -> Expr:
        return self.expressions.value(self.dice.choice([1, 1, 2, 2, 3]))

    def leaf(self) -> Expr:
        scope = self.scope
        weights = {
            self._load: 10.0 * bool(scope.axes),
            lambda: self.dice.choice(scope.values[-4:]): 7.0 * bool(scope.values),
            lambda: self.dice.choice(scope.axes).counter: 0.8 * bool(scope.axes),
            self.data.coefficient: 0.7,
            self._lookup: 0.6 * bool(scope.axes),
            self._guarded_load: 0.4 * bool(scope.axes),
        }
        return self.dice.weighted(weights)()

    def _load(self) -> Expr:
        return self.data.access(self.scope.axes, writing=False)

    def column(self, stem: str, low: int, high: int) -> Expr:
        """An input with a value in [low, high] for each iteration."""
        type = self.dice.choice(
            [t for t in (I32, I32, I64, *self.data.types) if not t.is_float and t.holds(low, high)]
        )
        array = self.data.array(stem, Field("", type, low, high))
        return self.data.element(array, self.data.position(self.scope.axes[-2:]))

    def _slot(self) -> Expr:
        """An index that depends on data. The largest tables fit no scratchpad."""
        slots = self.dice.weighted({4: 1, 16: 3, 37: 2, 256: 4, 1000: 2, 40_000: 0.5})
        if self.scope.axes and self.dice.chance(0.5):
            return self.column("index", 0, slots - 1)
        if self.scope.axes and self.dice.chance(0.2):
            return self._hashed(slots.bit_length() - 1)
        key = c.integer(self.leaf())
        if key.low >= 0 and self.dice.chance(0.4):
            return c.divide("%", key, literal(slots))
        return c.within(key, 0, slots - 1, saturate=self.dice.chance(0.2))

    def _hashed(self, bits: int) -> Expr:
        """The high bits of a product that wraps."""
        key = self.dice.choice([self.scope.axes[-1].counter, c.integer(self.leaf())])
        type = self.dice.choice([U32, U64])
        factor = literal(self.dice.getrandbits(type.bits) | 1)
        template = f"({type})({{0}} * {{1}}) >> {type.bits - bits}"
        return Expr(template, (c.cast(key, type), factor), type, 0, (1 << bits) - 1)

    def _table(self, slot: Expr, member: Field, written: bool = False) -> Expr:
        table = self.data.array("table", member, elements=slot.high + 1)
        table.written = written
        return self.data.element(table, slot)

    def _lookup(self) -> Expr:
        return self._table(self._slot(), self.data.field())

    def _guarded_load(self) -> Expr:
        """A load that would be out of bounds, or through NULL, without its test."""
        data, zero = self.data, literal(0)
        match self.dice.choice(["range", "edge", "optional"]):
            case "range":
                index, slots = self.column("index", -400, 900), self.dice.choice([100, 500])
                element = self._table(replace(index, low=0, high=slots - 1), data.field())
                guard = c.truth(f"{{0}} >= 0 && {{0}} < {slots}", index)
            case "edge":
                i = self.scope.axes[-1].counter
                before = Expr("{0} - 1", (i,), i.type, 0, max(i.high - 1, 0))
                element, guard = self._table(before, data.field()), c.truth("{0} > 0", i)
            case _:
                array = data.array("optional", data.field())
                array.storage, array.absent = "heap", (self.dice.randrange(CALLS), "NULL")
                element = data.element(array, self.scope.axes[-1].counter)
                guard = named(array.name, I32)
        return c.either("{2} ? {0} : {1}", element, zero, guard)

    def _fitted(self, value: Expr, place: Expr) -> Expr:
        """The value, changed so that `place` stays in its range."""
        if place.type.is_float:
            return value
        if (place.low, place.high) == (place.type.low, place.type.high) and self.dice.chance(0.85):
            return c.integer(value)
        return c.within(value, place.low, place.high, saturate=self.dice.chance(0.5))

    # Statements

    def statement(self, depth: int = 0) -> None:
        scope = self.scope
        in_loop, may_branch = bool(scope.outer), depth < 2
        weights: dict[Callable[[], None], float] = {
            self.temporary: 4,
            self.store: 5,
            self._update: 2,
            self.reduction: 4 * in_loop,
            self._extreme: 1.2 * in_loop,
            self._recurrence: 1.2 * in_loop,
            self._carried_in_memory: 1 * bool(scope.axes),
            self.histogram: 2,
            self._compaction: 0.4 * in_loop,
            self._private_array: 0.3,
            self._exchange: 0.3 * bool(scope.axes),
            self._exit: 1.2 * (in_loop and depth == 0),
            lambda: self._branch(depth): 3 * may_branch,
            lambda: self._switch(depth): 0.5 * (depth == 0),
        }
        self.dice.weighted(weights)()

    def use_results(self) -> None:
        results = self.scope.results
        while results:
            value = results.pop()
            if self.dice.chance(0.4):
                value = c.arithmetic(self.dice.choice("+-*"), value, self.leaf())
            self.store(value)

    def temporary(self) -> None:
        value = self.value()
        if not value.type.is_float and self.dice.chance(0.25):
            value = c.cast(value, self.dice.choice(self.data.types))
        variable = self.scope.declare("t", value, value)
        self.scope.values.append(variable)
        self.scope.results.append(variable)

    def _target(self) -> Expr:
        if self.scope.targets:
            return self.dice.choice(self.scope.targets)
        if self.scope.axes:
            return self.data.access(self.scope.axes, writing=True)
        return self._table(literal(0), self.data.field(), written=True)

    def store(self, value: Expr | None = None) -> None:
        value, place = value or self._next_value(), self._target()
        self.scope.add("{0} = {1:bare};", place, self._fitted(value, place))

    def _next_value(self) -> Expr:
        """A new value, which takes in a result that is waiting for a use."""
        if not self.scope.results:
            return self.value()
        waiting = self.scope.results.pop()
        return c.arithmetic(self.dice.choice("++-*"), waiting, self.expressions.value(1))

    def _update(self) -> None:
        place = self._target()
        self._assign(place, c.arithmetic(self.dice.choice("++-"), place, self._next_value()))

    def _assign(self, place: Expr, value: Expr) -> None:
        value = self._fitted(value, place)
        if value.template in ("{0} + {1}", "{0} - {1}", "{0} ^ {1}") and value.parts[0] == place:
            self.scope.add(f"{{0}} {value.template[4]}= {{1:bare}};", place, value.parts[1])
        else:
            self.scope.add("{0} = {1:bare};", place, value)

    def _accumulate(self, place: Expr, value: Expr) -> None:
        """A signed sum that nothing else writes cannot overflow: each term is small enough."""
        if not place.type.is_float:
            value = c.integer(value)
            if c.common_type(place, value).signed:
                limit = c.common_type(place).high // (2 * CALLS * self.scope.trips)
                value = c.within(value, -limit, limit)
        symbol = self.dice.weighted(
            {"+": 8, "-": 1, "^": 1.5 * (not place.type.is_float and not place.type.signed)}
        )
        self.scope.add(f"{{0}} {symbol}= {{1:bare}};", place, value)

    def _sum_field(self, value: Expr) -> Field:
        type = self.dice.choice([c.common_type(value)] * 3 + [*self.data.types])
        type = self.dice.choice([type, type, type, F64 if type.is_float else I64])
        return Field("", type, 0, 100)

    def _home(self) -> Scope:
        """The block that holds a variable which lives across iterations."""
        outer = self.scope.outer
        return outer[-1] if self.dice.chance(0.6) else self.dice.choice(outer)

    def _across(self, home: Scope, stem: str, like: Expr, initial: Expr) -> Expr:
        variable = home.declare(stem, like, initial)
        home.results.append(variable)
        return variable

    def reduction(self) -> None:
        value, home = self._next_value(), self._home()
        member = self._sum_field(value)
        start = c.constant(self.dice.choice([0, 0, 0, 1, 7]), member.type)
        if self.dice.chance(0.3):
            sums = self.data.array("sums", member)
            sums.written = True
            total = self.data.element(
                sums, self.data.position(home.axes) if home.axes else literal(0)
            )
            if self.dice.chance(0.5):
                home.add("{0} = {1:bare};", total, start)
        else:
            total = self._across(home, "sum", named("", member.type), start)
        self._accumulate(total, value)
        if self.dice.chance(0.12):  # a running sum
            self.store(replace(total, low=member.type.low, high=member.type.high))

    def _extreme(self) -> None:
        scope, home, first = self.scope, self._home(), self._next_value()
        value = scope.declare("t", first, first)
        sign, macro, end = self.dice.choice([("<", "MIN", value.high), (">", "MAX", value.low)])
        if value.type.is_float:
            start = real(1e9 if sign == "<" else -1e9, value.type)
        else:
            start = literal(max(end, 1 - 2**63))
        best = self._across(home, "best", value, start)
        if scope.axes and self.dice.chance(0.4):
            i = scope.axes[-1].counter
            where = self._across(home, "where", named("", I32, -1, i.high), literal(-1))
            scope.add(
                f"if ({{0}} {sign} {{1}}) {{{{ {{1}} = {{0}}; {{2}} = {{3}}; }}}}",
                value,
                best,
                where,
                i,
            )
        elif self.dice.chance(0.5):
            scope.add(f"if ({{0}} {sign} {{1}}) {{1}} = {{0}};", value, best)
        else:
            scope.add(f"{{1}} = {macro}({{1}}, {{0}});", value, best)

    def _feedback(self, old: Expr) -> Expr:
        """A step of a filter or a hash. Floats are damped, since NaNs would hide faults."""
        if old.type.is_float:
            damped = c.arithmetic("*", old, real(self.dice.choice([0.5, -0.25, 0.9]), old.type))
            return c.arithmetic("+", damped, self._next_value())
        fresh = c.integer(self._next_value())
        match self.dice.choice(["hash", "add", "mix", "max"]):
            case "hash":
                return c.arithmetic("+", c.arithmetic("*", old, literal(31)), fresh)
            case "add":
                return c.arithmetic("+", old, fresh)
            case "mix":
                return c.bitwise("^", c.shift(">>", old, literal(1)), fresh)
        return c.either(
            "MAX({0:bare}, {1:bare})", c.arithmetic("-", old, literal(1)), fresh, tight=True
        )

    def _recurrence(self) -> None:
        member, home = self.data.field(), self._home()
        like = named("", member.type, member.low, member.high)
        state = self._across(home, "state", like, c.constant(self.dice.randint(0, 9), member.type))
        if self.dice.chance(0.35):  # a delay line
            older = self._across(home, "older", like, c.constant(1, member.type))
            self.store(c.arithmetic("-", older, self.leaf()))
            self.scope.add("{0} = {1};", older, state)
            self._assign(state, self._next_value())
        else:
            self._assign(state, self._feedback(state))
        self.scope.values.append(state)

    def _two_elements(self) -> tuple[Expr, Expr]:
        """Of one array, a fixed, run-time or whole row's distance apart."""
        data, dice, axes = self.data, self.dice, self.scope.axes[-2:]
        match dice.weighted({"fixed": 5, "run-time": 2, "row": 3 * (len(axes) == 2)}):
            case "fixed":
                distance = literal(dice.choice([1, 1, 1, 2, 3, 4, 8, 17]))
            case "run-time":
                choices = [dice.choice([0, 1, 2, 5, 33, 200]) for _ in range(CALLS)]
                distance = data.parameter("distance", I32, choices)
            case _:
                distance = c.arithmetic("+", axes[-1].size, literal(dice.randint(0, 1)))
        array, here = data.array("a", data.field()), data.position(axes)
        array.written = True
        data.shared.append((array, tuple((axis.size,) for axis in axes)))
        return data.element(array, here), data.element(array, c.arithmetic("+", here, distance))

    def _carried_in_memory(self) -> None:
        source, target = self._two_elements()[:: 1 if self.dice.chance(0.75) else -1]
        self._assign(target, self._feedback(source))

    def _exchange(self) -> None:
        a, b = self._two_elements()
        swap = f"{a.type} kept = {{0}}; {{0}} = {{1}}; {{1}} = kept;"
        self.scope.add(f"if ({{0}} > {{1}}) {{{{ {swap} }}}}", a, b)

    def histogram(self) -> None:
        slot = self._slot()
        match self.dice.weighted({"count": 4, "weigh": 3, "extreme": 4, "scatter": 2}):
            case "count":
                type = self.dice.choice([I32, U32, *self.data.types])
                self.scope.add("{0}++;", self._table(slot, Field("", type, 0, 3), written=True))
            case "weigh":
                value = self._next_value()
                self._accumulate(self._table(slot, self._sum_field(value), written=True), value)
            case "extreme":
                entry = self._table(slot, whole(self.dice.choice(self.data.types)), written=True)
                value = c.cast(self._fitted(self._next_value(), entry), entry.type)
                updates = ["{0} = MIN({0}, {1});", "{0} = MAX({0}, {1});"]
                updates += [] if entry.type.is_float else ["{0} &= {1};", "{0} |= {1};"]
                self.scope.add(self.dice.choice(updates), entry, value)
            case _:
                self._assign(self._table(slot, self.data.field(), written=True), self._next_value())

    def _compaction(self) -> None:
        like = named("", I32, 0, self.scope.trips)
        count = self._across(self._home(), "count", like, literal(0))
        place = self._table(replace(count, template=f"{count}++"), self.data.field(), written=True)
        value = self._fitted(self._next_value(), place)
        self.scope.add("if ({0:bare}) {1} = {2:bare};", self.expressions.condition(), place, value)

    def _private_array(self) -> None:
        like, name = whole(self.dice.choice(self.data.types)), self.data.name("window")
        place = named(name, like.type)
        items = [self._fitted(self.expressions.value(1), place) for _ in range(2)]
        self.scope.add(f"{like.type} {name}[4] = {{{{{{0:bare}}, 1, {{1:bare}}}}}};", *items)
        index = c.within(self.leaf(), 0, 3)
        self.scope.results.append(replace(place, template=f"{name}[{{0:bare}}]", parts=(index,)))

    def rare_event(self) -> Expr:
        """A condition that lets much of a row run, and sometimes all of it."""
        odds = max(2, int(self.scope.row_trips * self.dice.choice([0.5, 1, 2])))
        if self.scope.axes and self.dice.chance(0.7):
            return c.truth("{0} == 0", self.column("flag", 0, odds))
        mixed = c.arithmetic("*", c.cast(c.integer(self.leaf()), U32), literal(0x9E3779B9))
        return c.truth("{0} == 1", c.divide("%", c.shift(">>", mixed, literal(8)), literal(odds)))

    def _exit(self) -> None:
        scope = self.scope
        weights = {
            "break;": 5,
            "continue;": 4 * scope.may_continue,
            "return 7;": len(scope.outer) == 1,
        }
        jump = self.dice.weighted(weights)
        if jump == "continue;":
            scope.add("if ({0:bare}) continue;", self.expressions.condition())
            return
        condition, leaving = self.rare_event(), scope.child()
        if scope.axes and self.dice.chance(0.5):
            i = scope.axes[-1].counter
            found = self._across(scope.outer[-1], "found", named("", I32, -1, i.high), literal(-1))
            leaving.add("{0} = {1};", found, i)
        scope.add("if ({0:bare}) {1}", condition, leaving.block(jump))

    def _arms(self, count: int, depth: int) -> list[Block]:
        """Blocks that either all set one variable, or each do their own thing."""
        arms = [self.scope.child() for _ in range(count)]
        if self.dice.chance(0.45):
            member = self.data.field()
            like = named("", member.type, member.low, member.high)
            chosen = self.scope.declare("t", like, c.constant(0, member.type))
            for arm in map(Writer, arms):
                arm._assign(chosen, arm.value())
            self.scope.values.append(chosen)
            self.scope.results.append(chosen)
        else:
            for arm in map(Writer, arms):
                arm.statement(depth + 1)
        return [arm.block() for arm in arms]

    def _branch(self, depth: int) -> None:
        conditions = [self.expressions.condition()]
        match self.dice.weighted({"if": 4, "else": 5, "chain": 1}):
            case "if":
                template, arms = "if ({0:bare}) {1}", 1
            case "else":
                template, arms = "if ({0:bare}) {1} else {2}", 2
            case _:
                conditions.append(self.expressions.condition(0))
                template, arms = "if ({0:bare}) {2} else if ({1:bare}) {3} else {4}", 3
        self.scope.add(template, *conditions, *self._arms(arms, depth))

    def _switch(self, depth: int) -> None:
        selector = c.within(self.leaf(), 0, 7)
        labels = [
            f"case {number}:" for number in self.dice.sample(range(8), self.dice.randint(2, 3))
        ]
        labels += ["default:"] * self.dice.chance(0.7)
        lines = [
            f"{label} {{{number}}}{' break;' * self.dice.chance(0.85)}"
            for number, label in enumerate(labels, 1)
        ]
        template = "\n".join(["switch ({0:bare}) {{", *lines, "}}"])
        self.scope.add(template, selector, *self._arms(len(labels), depth + 1))
