"""What the host finds out before a launch, beyond arithmetic on the nest's inputs.

An inspector repeats only the scalar skeleton of outer loops to find the extreme of a value that
has no closed form. An extent asks the run-time library for the object behind a pointer.
"""

from dataclasses import dataclass, replace

from cgra.analysis.estimates import Estimates, LoopStack, pure_slice, thinned
from cgra.nest.build import Substitution, all_of, conjuncts, identity, op, select
from cgra.nest.traced import likely_sizes
from cgra.nest.tree import Carried, Command, Loop, Nest, Statement, children, varying
from cgra.nest.value import FALSE, I64, Value, symbol

_MOST_FOLLOWED = 32


@dataclass(frozen=True)
class _BoundRequest:
    reducer: str
    value: Value
    path: LoopStack


class Inspections:
    def __init__(self, nest: Nest, estimates: Estimates) -> None:
        self._estimates = estimates
        self._sizes = {
            input_.value: input_.size for input_ in nest.inputs if input_.size is not None
        }
        self._likely_sizes = likely_sizes(nest)
        self._rows = nest.row_pitches
        # Counts are right only where the nest's own checks hold. Elsewhere one might never end.
        self._counts_hold = all_of(*nest.checks)
        self.inside = varying(nest.loop)
        self._results: dict[_BoundRequest, Value] = {}
        self._extents: dict[Value, tuple[Value, Value]] = {}

    def extent(self, pointer: Value) -> tuple[Value, Value] | None:
        """The first byte of the object behind a pointer, and one past its last."""
        if pointer in self._sizes:
            return pointer, op("add", pointer, self._sizes[pointer])
        if pointer in self.inside or pointer in self._rows:
            return None
        if pointer not in self._extents:
            low, high = (symbol(I64, f"{end}({pointer.name})") for end in ("start", "end"))
            self._extents[pointer] = low, high
            if size := self._likely_sizes.get(pointer):
                self._estimates.learn(low, 0, exact=True, sampled=True)
                self._estimates.learn(high, size, exact=True, sampled=True)
        return self._extents[pointer]

    def extreme(self, reducer: str, value: Value, path: LoopStack, guard: Value) -> Value | None:
        """The smin or smax of an i64 over the iterations of `path`, if the host can find it."""
        skeleton = _skeleton(value, path)
        # Repeating an innermost loop would cost the host about as much as running it.
        if not skeleton or not all(map(children, skeleton)):
            return None
        needs = {condition: _skeleton(condition, path) for condition in conjuncts(guard)}
        usable = [c for c, loops in needs.items() if loops is not None and {*loops} <= {*skeleton}]
        guarded = select(all_of(*usable), value, identity(reducer, I64))
        request = _BoundRequest(reducer, guarded, skeleton)
        if request not in self._results:
            result = self._results[request] = symbol(I64, f"{reducer}({value.text(2)})")
            self._learn(request, result)
        return self._results[request]

    def _learn(self, request: _BoundRequest, result: Value) -> None:
        estimates = self._estimates
        samples = estimates.samples(())
        needed, is_whole = set(request.value.symbols), True
        for loop in request.path:
            # Following every iteration of several loops would take as long as running them.
            is_whole &= len(samples) <= _MOST_FOLLOWED
            found = [estimates.steps_and_ends(loop, x) for x in thinned(samples, _MOST_FOLLOWED)]
            samples = [step for steps, _ in found for step in steps]
            is_whole &= all(is_all for _, is_all in found)
            needed.update(*(control.symbols for control in _controls(loop, request.value)))
        numbers = [value.signed for s in samples if (value := s(request.value)).is_const]
        if numbers:
            best = min(numbers) if request.reducer == "smin" else max(numbers)
            is_sampled = not (is_whole and needed.isdisjoint(estimates.sampled))
            estimates.learn(result, best, needed - self.inside <= estimates.exact, is_sampled)

    def statements(self, needed: frozenset[Value]) -> list[Statement]:
        """Host code that defines those of the `needed` symbols that come from here."""
        wanted = set(needed)
        for request, result in reversed(self._results.items()):
            if result in wanted:
                wanted |= request.value.symbols
        code: list[Statement] = []
        for pointer, (low, high) in self._extents.items():
            if low in wanted or high in wanted:
                code.append(Command("object_start", (pointer,), value=low))
                code.append(Command("object_end", (pointer,), value=high))
        batch: dict[_BoundRequest, Value] = {}
        for request, result in self._results.items():
            if result not in wanted:
                continue
            other = next(iter(batch), request)
            if other.path != request.path or not request.value.symbols.isdisjoint(batch.values()):
                code.append(_inspector(batch, self._counts_hold))
                batch = {}
            batch[request] = result
        return [*code, _inspector(batch, self._counts_hold)] if batch else code


def _own_exit(loop: Loop) -> Value:
    """The loop's exit, unless it needs memory. Ignoring one only adds iterations, which is safe."""
    return loop.exit if pure_slice(loop, [loop.exit]) is not None else FALSE


def _controls(loop: Loop, *values: Value) -> list[Value]:
    """What repeating a loop for the sake of `values` reads."""
    carried = pure_slice(loop, [*values, _own_exit(loop)]) or []
    count = [] if loop.count is None else [loop.count]
    return [loop.guard, *count, _own_exit(loop), *(v for c in carried for v in (c.init, c.next))]


def _skeleton(value: Value, path: LoopStack) -> LoopStack | None:
    """The loops of `path` that a value varies with, or None if it needs a loaded value."""
    kept: list[Loop] = []
    needed = value.symbols
    for loop in reversed(path):
        own = list(needed & varying(loop))
        if not own:
            continue
        if pure_slice(loop, own) is None or (loop.count is None and _own_exit(loop) is FALSE):
            return None
        kept.append(loop)
        needed = needed.union(*(control.symbols for control in _controls(loop, *own))) - varying(
            loop
        )
    return tuple(reversed(kept))


def _inspector(batch: dict[_BoundRequest, Value], guard: Value) -> Loop:
    """One loop nest for requests with the same path. It has symbols of its own."""
    requests = list(batch)
    path = requests[0].path
    renamed = Substitution()
    for loop in path:
        for old in (loop.counter, *(carried.value for carried in loop.carried)):
            renamed[old] = symbol(old.type, old.name)

    def build(depth: int, inits: list[Value], results: list[Value]) -> tuple[Loop, list[Value]]:
        loop = path[depth]
        sums = [symbol(I64, "extreme") for _ in requests]
        body: tuple[Statement, ...] = ()
        if depth + 1 < len(path):
            nexts = [symbol(I64, "extreme") for _ in requests]
            inner, reads = build(depth + 1, sums, nexts)
            body = (inner,)
        else:
            reads = [request.value for request in requests]
            nexts = [
                op(r.reducer, s, renamed(r.value)) for r, s in zip(requests, sums, strict=True)
            ]
        inner_symbols = varying(path[depth + 1]) if body else frozenset()
        own = [leaf for value in reads for leaf in value.symbols - inner_symbols]
        carried = [
            Carried(renamed(c.value), renamed(c.init), renamed(c.next), symbol(c.value.type, "_"))
            for c in pure_slice(loop, [*own, _own_exit(loop)]) or []
        ]
        carried += [Carried(*fields) for fields in zip(sums, inits, nexts, results, strict=True)]
        copy = replace(
            loop,
            counter=renamed(loop.counter),
            count=None if loop.count is None else renamed(loop.count),
            body=body,
            carried=tuple(carried),
            exit=renamed(_own_exit(loop)),
            guard=renamed(loop.guard),
        )
        return copy, [*own, *_controls(loop, *own)]

    root, _ = build(0, [identity(r.reducer, I64) for r in requests], list(batch.values()))
    return replace(root, guard=all_of(guard, root.guard))
