"""Turns gotos into the order of statements, loop conditions, `break`, `continue` and `return`."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice, pairwise

from cgra.csource.expressions import MIRRORED, Expr, binary, negation
from cgra.csource.statements import (
    MARKER,
    Assign,
    Goto,
    If,
    Label,
    Line,
    Loop,
    Statement,
    Switch,
    bodies,
    jumps_away,
    own_text,
    walk,
)
from cgra.csource.types import BOOL

Labels = frozenset[str]
_NOWHERE: Labels = frozenset()
_MAX_STEPS = 6
_MAX_SIZE = 100  # up to which the statements of two branches are counted
_MAX_DEPTH, _ELSE_IF_DEPTH = 12, 0.1  # of branches within branches; a goto reads better than more


def structured(statements: list[Statement], entered: Mapping[str, str]) -> list[Statement]:
    """`entered` has, by a loop's header, its last test where that also holds on the way in."""
    statements = _without_unused_labels(statements)
    statements = _Shaper(entered).shape(statements, _NOWHERE)
    _name_jumps(statements, _NOWHERE, _NOWHERE, _NOWHERE)
    _copy_returns(statements)
    statements = _without_unused_labels(statements)
    mentions = Counter(x for part in walk(statements) for x in MARKER.findall(own_text(part)))
    statements = _tidied(statements, mentions)
    is_plain_end = (
        statements and isinstance(statements[-1], Line) and statements[-1].text == "return"
    )
    return statements[:-1] if is_plain_end else statements


def _without_unused_labels(statements: list[Statement]) -> list[Statement]:
    used = {statement.label for statement in walk(statements) if isinstance(statement, Goto)}
    for body in [statements, *(body for part in walk(statements) for body in bodies(part))]:
        body[:] = [x for x in body if not isinstance(x, Label) or x.label in used]
    return statements


def _before(statement: Statement, after: Labels) -> Labels:
    """The labels to which a goto from just before a statement would do nothing."""
    if isinstance(statement, Label):
        return after | {statement.label}
    return frozenset([statement.label]) if isinstance(statement, Goto) else _NOWHERE


def _size(statements: list[Statement]) -> int:
    return len(list(islice(walk(statements[:_MAX_SIZE]), _MAX_SIZE)))


class _Shaper:
    def __init__(self, entered: Mapping[str, str]) -> None:
        self.entered = entered
        self.depths: dict[Statement, float] = {}

    def _depth(self, statements: list[Statement]) -> float:
        return max((self.depths.get(statement, 0) for statement in statements), default=0)

    def shape(self, statements: list[Statement], after: Labels) -> list[Statement]:
        backwards: list[Statement] = []
        for statement in reversed(statements):
            if isinstance(statement, Goto) and statement.label in after:
                continue
            if isinstance(statement, If):
                backwards += reversed(self._if(statement, after))
            else:
                backwards.append(statement)
            if isinstance(statement, Loop):
                self._loop(statement, after)
            elif isinstance(statement, Switch):
                self._switch(statement, after)
            after = _before(statement, after)
        return backwards[::-1]

    def _if(self, branch: If, after: Labels) -> list[Statement]:
        test = branch.test
        then, otherwise = self.shape(branch.then, after), self.shape(branch.otherwise, after)
        shallow, deep = sorted((then, otherwise), key=self._depth)
        if self._depth(deep) > _MAX_DEPTH and after and not jumps_away(shallow):
            shallow.append(Goto(min(after)))
        leaves, other_leaves = jumps_away(then), jumps_away(otherwise)
        if leaves and other_leaves:
            swap = _size(otherwise) < _size(then)
        elif leaves or other_leaves:
            swap = other_leaves
        else:
            is_chain = _is_one_if(then) and not _is_one_if(otherwise)
            is_negated = test.op == "unary !" and not _is_one_if(otherwise)
            swap = not then or (bool(otherwise) and (is_chain or is_negated))
        if swap:
            test, then, otherwise = negation(test), otherwise, then
        rest, otherwise = (otherwise, []) if leaves or other_leaves else ([], otherwise)
        branch = If(test, then, otherwise)
        below = self._depth(otherwise) + (_ELSE_IF_DEPTH if _is_one_if(otherwise) else 1)
        self.depths[branch] = max(self._depth(then) + 1, below)
        return [branch, *rest]

    def _switch(self, switch: Switch, after: Labels) -> None:
        following = _NOWHERE
        for arm in reversed(switch.arms):
            # It nests best towards where most of its paths go.
            jumps = [x.label for x in walk(arm.body) if isinstance(x, Goto)]
            exits = [label for label in jumps if label in after]
            if exits and following.isdisjoint(jumps):
                arm.body = self.shape(arm.body, after)
                arm.body += [] if jumps_away(arm.body) else [Goto(exits[0])]
            else:
                arm.body = self.shape(arm.body, following)
            following = frozenset(x.label for x in arm.body[:1] if isinstance(x, Label))

    def _loop(self, loop: Loop, after: Labels) -> None:
        loop.body = body = self.shape(loop.body, frozenset([loop.header]))
        restarts = any(isinstance(x, Goto) and x.label == loop.header for x in walk(body))
        if not restarts and (test := _staying_test(body[-1:], after)):
            loop.test, loop.tests_first = test, self.entered.get(loop.header) == test.text
            body.pop()
        elif test := _staying_test(body[:1], after):
            loop.test = test
            del body[0]
        if loop.test and loop.tests_first and not restarts:
            _take_steps(loop)


def _is_one_if(statements: list[Statement]) -> bool:
    return len(statements) == 1 and isinstance(statements[0], If)


def _staying_test(statements: list[Statement], after: Labels) -> Expr | None:
    match statements:
        case [If(test=test, then=[Goto(label=label)], otherwise=[])] if label in after:
            return negation(test)
    return None


def _take_steps(loop: Loop) -> None:
    assert loop.test is not None
    steps: list[Assign] = []
    passed = ""  # what would then come before the steps
    for line in reversed(loop.body[-_MAX_STEPS:]):
        if not isinstance(line, Assign):
            break
        if line.is_increment and line.target.text not in passed:
            steps.insert(0, line)
        else:
            passed += own_text(line)
    tested = [step for step in steps if step.target.text in loop.test.text]
    is_continued = (
        not passed and len(loop.body) > len(steps) and isinstance(loop.body[-1 - len(steps)], Label)
    )
    if tested:
        loop.steps = tested + [step for step in steps if step not in tested] * is_continued
        loop.body[:] = [line for line in loop.body if line not in loop.steps]


def _name_jumps(
    statements: list[Statement], after: Labels, breaks: Labels, continues: Labels
) -> None:
    for position in reversed(range(len(statements))):
        statement = statements[position]
        match statement:
            case Goto(label=label) if label in breaks | continues:
                statements[position] = Line("break" if label in breaks else "continue", True)
            case If():
                for body in bodies(statement):
                    _name_jumps(body, after, breaks, continues)
            case Loop():
                is_plain = statement.tests_first and not statement.steps
                start = frozenset([statement.header] * is_plain)
                tail = statement.body[-1:]
                end = start | {x.label for x in tail if isinstance(x, Label)}
                _name_jumps(statement.body, end, after, end)
            case Switch():
                for arm in statement.arms:
                    _name_jumps(arm.body, _NOWHERE, after, continues)
        after = _before(statement, after)


def _copy_returns(statements: list[Statement]) -> None:
    lists = [statements, *(body for part in walk(statements) for body in bodies(part))]
    returns = {
        first.label: second
        for body in lists
        for first, second in pairwise(body)
        if isinstance(first, Label)
        and isinstance(second, Line)
        and second.text.startswith("return")
    }
    for body in lists:
        body[:] = [returns.get(x.label, x) if isinstance(x, Goto) else x for x in body]


def _tidied(statements: list[Statement], mentions: Counter[str]) -> list[Statement]:
    result: list[Statement] = []
    for statement in statements:
        for body in bodies(statement):
            body[:] = _tidied(body, mentions)
        previous = result[-1] if result else None
        if isinstance(previous, Loop) and isinstance(statement, Line) and not _can_end(previous):
            continue
        match statement:
            case Line() if isinstance(previous, Assign) and statement.text == (
                f"return {previous.target.text}"
            ):
                if previous.value.type == previous.target.type or previous.value.op == "literal":
                    result.pop()
                    statement = Line(f"return {previous.value.text}", True)
            case If(then=[Loop() as loop], otherwise=[]) if _guards(statement.test, loop, mentions):
                loop.tests_first, statement = True, loop
            case If(then=[If(otherwise=[]) as inner], otherwise=[]):
                if len(statement.test.text + inner.test.text) < 80:
                    statement = If(binary("&&", statement.test, inner.test, BOOL), inner.then)
            case Switch():
                _drop_idle_default(statement)
        if isinstance(statement, Loop) and statement.steps and not statement.start:
            statement.start = _take_start(result, statement.steps[0].target.text)
        result.append(statement)
    return result


def _can_end(loop: Loop) -> bool:
    pending = list(loop.body)
    for statement in pending:
        if isinstance(statement, If):
            pending += (*statement.then, *statement.otherwise)
    return bool(loop.test) or any(isinstance(x, Line) and x.text == "break" for x in pending)


def _drop_idle_default(switch: Switch) -> None:
    last = switch.arms[-1]
    is_idle = all(isinstance(x, Line) and x.text == "break" for x in last.body)
    if not last.cases and is_idle:
        switch.arms.pop()


def _take_start(before: list[Statement], variable: str) -> Assign | None:
    """The assignment of a counter, if only other assignments, apart from it, come between."""
    for position in reversed(range(len(before))):
        line = before[position]
        if not isinstance(line, Assign):
            break
        if line.target.text == variable:
            between = [x for x in before[position + 1 :] if isinstance(x, Assign)]
            is_free = line.is_copy and all(x.target.text != line.value.text for x in between)
            if between and not is_free:
                break
            del before[position]
            return line
        if variable in line.value.text:
            break
    return None


def _guards(test: Expr, loop: Loop, mentions: Counter[str]) -> bool:
    """Whether a test before a loop only asks what the loop's own would at first."""
    if loop.test is None:
        return False
    if loop.start is None:
        return test.text == loop.test.text and not (loop.tests_first and "(" in test.text)
    counter, start = loop.start.target, loop.start.value
    inside = sum(own_text(statement).count(counter.text) for statement in walk([loop]))
    if inside != mentions[counter.text] or not start.fits(counter.type.low, counter.type.high):
        return False
    if loop.test.op not in MIRRORED or loop.test.parts[0].text != counter.text:
        return False
    op, bound = loop.test.op, loop.test.parts[1].text
    asked = (test.op, *(part.text for part in test.parts))
    is_nonzero = op == "<" and start.constant == 0 <= loop.test.parts[1].low
    same = [(op, start.text, bound), (MIRRORED[op], bound, start.text)]
    return counter.type.kind == "int" and asked in same + [("!=", bound, "0")] * is_nonzero
