"""A routine as C text. Guards become `if` statements again, and addresses become subscripts."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import takewhile

from cgra.csource.spelling import comment
from cgra.nest.build import Substitution, all_of, conjuncts, negate, op, word
from cgra.nest.edit import read_by, with_loops
from cgra.nest.tree import (
    Command,
    Load,
    Loop,
    Require,
    Statement,
    Store,
    children,
    defined,
    rewrite_loop,
)
from cgra.nest.value import FALSE, I1, I64, TRUE, Value, symbols_of
from cgra.parallel.c_operations import SHIFT, Operations, unwidened, viewed
from cgra.parallel.c_values import Values
from cgra.parallel.omp_pragmas import parallel_for, total_is_signed
from cgra.parallel.routine import LOCAL, SHARED, Routine

_COUNTERS = "ijklmn"
_EXTENTS = {"object_start": "cgra_object_start({})", "object_end": "cgra_object_end({})"}


def routine_text(routine: Routine, operations: Operations, typed_pointers: bool = False) -> str:
    """Its pointer parameters are `void *`, unless they are to be `typed_pointers`."""
    body = [
        with_loops(x, _without_lone_counter) if isinstance(x, Loop) else x for x in routine.body
    ]
    writer = _Writer(replace(routine, body=body), operations)
    values, parameters = writer.values, []
    for given in routine.parameters:
        declaration = values.declaration(given, is_signed=True)
        if values.is_pointer(given) and not typed_pointers:
            name = values.fresh(f"{given.name}_in")
            values.line(f"{declaration} = {name};")
            declaration = f"void *{name}"
        parameters.append(declaration)
    writer.block(body, frozenset())
    head = f"{routine.head}({', '.join(parameters) or 'void'}) {{"
    return "\n".join(
        [*[comment(routine.remark)] * bool(routine.remark), head, *values.lines, "}\n"]
    )


def _without_lone_counter(loop: Loop) -> Loop:
    return rewrite_loop(loop, Substitution({loop.counter: word(0)})) if loop.runs_once else loop


class _Writer:
    def __init__(self, routine: Routine, operations: Operations) -> None:
        self.routine, self.values = routine, Values(routine, operations)
        self.depth = 0

    def block(
        self, body: Sequence[Statement], later: Set[Value], ends: Sequence[Value] = ()
    ) -> None:
        """`later` are the symbols that are read after it, and `ends` the values read at its end."""
        body = [statement for statement in body if not isinstance(statement, Require)]
        after = [frozenset(later) | symbols_of(ends)]
        for statement in reversed(body):
            after.insert(0, after[0] | read_by([statement]))
        start = 0
        while start < len(body):
            run, condition = _guarded_run(body[start:], after[start + 1 :])
            first, start = run[0], start + len(run)
            if condition is not TRUE:
                self._conditional(run, condition, after[start])
            elif isinstance(first, Load) and _has_one_reader(first, body[start:], later, ends):
                self.values.inline(first)
            else:
                self._statement(first)

    def _conditional(self, run: Sequence[Statement], condition: Value, later: Set[Value]) -> None:
        values, known = self.values, set(conjuncts(condition))
        test = values.of(condition).text
        for statement in run:
            for escaping in (x for x in defined(statement) if x in later and not values.has(x)):
                values.line(f"{values.declaration(escaping)} = 0;")
        rests = (all_of(*(x for x in conjuncts(s.guard) if x not in known)) for s in run)
        with self.values.braces(f"if ({test})"):
            self.block([replace(s, guard=x) for s, x in zip(run, rests, strict=True)], later)

    def _statement(self, statement: Statement) -> None:
        values = self.values
        match statement:
            case Load(value):
                values.define(value, values.element(statement))
            case Store(value):
                stored = values.of(value).text
                values.line(f"{values.element(statement).text} = {stored};")
            case Loop():
                self._loop(statement)
            case Command(kind, fields=(size,), value=Value() as pointer) if kind in (LOCAL, SHARED):
                values.declare_array(
                    pointer, size, "CGRA_SHARED" if kind == SHARED else "_Alignas(32)"
                )
            case Command(name, args, value=result):
                texts = (viewed(values.of(arg), arg.type != I1).text for arg in args)
                text = _EXTENTS.get(name, name).format(*texts)
                if result is None:
                    values.line(text if text.endswith("*/") else f"{text};")
                else:
                    values.define_by_text(result, text)

    def _loop(self, loop: Loop) -> None:
        values, team = self.values, self.routine.teams.get(loop.counter)
        for carried in loop.carried:
            first = values.of(carried.init)
            is_signed = bool(team and total_is_signed(team.totals[carried.value]))
            values.define(
                carried.value, first, is_signed or (carried.value.type == I64 and not team)
            )
            values.alias(carried.result, carried.value)
        if _runs_anyway(loop):
            self._for(loop)
        else:
            with self.values.braces(f"if ({values.of(loop.guard).text})"):
                self._for(loop)

    def _for(self, loop: Loop) -> None:
        values, team = self.values, self.routine.teams.get(loop.counter)
        if loop.runs_once:
            with self.values.braces(""):
                self._iteration(loop)
            return
        count = loop.count and unwidened(values.size(loop.count)).at(SHIFT)
        is_vector = loop.independent and not (loop.carried or children(loop))
        if team:
            test = (
                f"{viewed(values.of(team.work), True).at(SHIFT)} >= CGRA_LEAST_WORK"
                if team.work
                else ""
            )
            totals = {values.of(total): name for total, name in team.totals.items()}
            values.line(parallel_for(values.operations, totals, test, team.is_uneven, is_vector))
        elif is_vector:
            values.line("#pragma omp simd")
        with values.scope(indent=False):
            counter = values.name(loop.counter, _COUNTERS[self.depth % len(_COUNTERS)])
            test = f"{counter} < {count}" if count else ""
            self.depth += 1
            with self.values.braces(f"for (int64_t {counter} = 0; {test}; {counter}++)"):
                self._iteration(loop)
            self.depth -= 1

    def _iteration(self, loop: Loop) -> None:
        values = self.values
        changing = [carried for carried in loop.carried if carried.next is not carried.value]
        self.block(loop.body, frozenset(), [loop.exit, *(carried.next for carried in changing)])
        # All are computed from the values that the iteration began with.
        stop = loop.exit if loop.exit is FALSE or loop.runs_once else values.kept(loop.exit, "stop")
        for position, carried in enumerate(changing):
            stale = {earlier.value for earlier in changing[:position]}
            stale.update(*(defined(x) for x in loop.body if stale & read_by([x])))
            if stale & carried.next.symbols:
                changing[position] = replace(carried, next=values.kept(carried.next, "next"))
        for carried, new in [(carried, values.of(carried.next)) for carried in changing]:
            values.define(carried.value, new)
        if stop is not FALSE and not loop.runs_once:
            values.line(f"if ({values.of(stop).text}) break;")


def _guarded_run(
    body: Sequence[Statement], after: Sequence[Set[Value]]
) -> tuple[Sequence[Statement], Value]:
    """The first statements that share a condition, with all that they share."""

    def sharing(test: Value) -> int:
        length = len(list(takewhile(lambda x: test in conjuncts(x.guard), body)))
        # Results that are read later have a value even where the condition fails.
        while length and any(
            isinstance(x, Loop) and not after[length - 1].isdisjoint(defined(x))
            for x in body[:length]
        ):
            length -= 1
        return length

    length = max(map(sharing, conjuncts(body[0].guard)), default=0)
    if not length or (length == 1 and isinstance(body[0], Loop)):
        return body[:1], TRUE
    counts = Counter(test for statement in body[:length] for test in conjuncts(statement.guard))
    return body[:length], all_of(*(test for test, count in counts.items() if count == length))


def _has_one_reader(
    load: Load, rest: Sequence[Statement], later: Set[Value], ends: Sequence[Value]
) -> bool:
    """Whether one unguarded statement, or the block's end, reads it before memory can change."""
    readers = [position for position, x in enumerate(rest) if load.value in read_by([x])]
    readers += [len(rest)] * (load.value in symbols_of(ends))
    if len(readers) != 1 or load.value in later:
        return False
    *between, reader = [*rest, None][: readers[0] + 1]
    is_plain = reader is None or (isinstance(reader, Store) and reader.guard is TRUE)
    return is_plain and all(isinstance(statement, Load) for statement in between)


def _runs_anyway(loop: Loop) -> bool:
    """Whether its guard says no more than that its count is positive."""
    count = loop.count or TRUE
    narrow = count.args[0] if count.op == "sext" else count
    return loop.guard is TRUE or (count.type == I64 and loop.guard is negate(op("sle", narrow, 0)))
