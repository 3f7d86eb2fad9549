"""The loads and stores of a kernel's copies. A load is shared among them, forwarded from a store,
held in a PE or left to the controller, wherever it can be."""

from dataclasses import replace

from cgra.kernel.body import Kernel, MemoryOp, Phi
from cgra.kernel.options import KernelOptions
from cgra.kernel.poison import leaking_loads
from cgra.nest.build import Substitution
from cgra.nest.tree import Load
from cgra.nest.value import TRUE, Value, symbol


class Accesses:
    def __init__(self, recipe: KernelOptions, kernel: Kernel) -> None:
        self.recipe, self.kernel, self.depth = recipe, kernel, len(kernel.counters)
        pairs = recipe.band.pairs
        self.ordered = {ref.access for pair in pairs for ref in (pair.first, pair.second)}
        self.ordered |= recipe.tables.updates if recipe.tables else set()
        meetings = [(pair.first.access, pair.second.access) for pair in pairs]
        meetings += recipe.tables.pairs if recipe.tables else []
        self.meetings = set(map(frozenset, meetings))
        spilled = recipe.band.levels[recipe.spill.level].loop if recipe.spill else None
        self.leaking = leaking_loads(recipe.band.root, spilled)
        self.loads: dict[tuple[object, ...], MemoryOp] = {}
        self.stored: list[MemoryOp] = []  # in the innermost loop, and not overwritten since
        self.held: dict[Value, Value] = {}
        self.preloads: dict[tuple[object, ...], Value] = {}
        # Loads before an inner loop, as they are in that loop's first iteration.
        self.at_first = {depth: Substitution() for depth in range(1, self.depth + 1)}

    def add(self, access: MemoryOp) -> MemoryOp:
        self.kernel.memory.append(access)
        if not access.is_store:
            self.kernel.symbols[access.value] = access
        return access

    def store(self, store: MemoryOp) -> None:
        def survives(other: MemoryOp) -> bool:
            gap = (store.place.address - other.place.address).constant
            if gap is None:
                return frozenset((store.source, other.source)) not in self.meetings
            return not -store.value.type.bytes < gap < other.value.type.bytes

        self.add(store)
        self.stored = [other for other in self.stored if survives(other)]
        if store.guard is TRUE and not (store.first or store.last):
            self.stored.append(store)

    def _forwarded(self, load: MemoryOp) -> Value | None:
        """What an earlier copy has just stored there, if that copy is live whenever this one is."""
        for store in self.stored if not (load.first or load.last) else ():
            earlier = all(a <= b for a, b in zip(store.lanes, load.lanes, strict=True))
            if earlier and (store.place, store.value.type) == (load.place, load.value.type):
                return store.value
        return None

    def load(self, load: MemoryOp) -> Value:
        """The loaded value, for every iteration of the loops inside the load's own."""
        in_order, far = load.source in self.ordered, load.place.memory == "main"
        if in_order and (forwarded := self._forwarded(load)):
            return forwarded
        if not in_order and not far and (preloaded := self._preload(load)):
            return preloaded
        # Reading ahead is harmless, and a guard would have to be routed to the unit.
        guarded = far or load.source in self.leaking
        load = replace(load, guard=load.guard if guarded else TRUE)
        if self.recipe.holds and not (in_order or guarded or load.last):
            load = replace(load, first=max(load.first, self._steady_depth(load)))
        now = self._shared(load, in_order)
        if not load.first:
            return now
        if in_order or guarded or self.recipe.holds:
            held = self.held.setdefault(now, symbol(now.type, now.name))
            self.kernel.symbols[held] = Phi(load.first, now, held)
        else:
            held = self._shared(replace(load, first=0), False)
        self.at_first[load.first][held] = now
        return held

    def _steady_depth(self, load: MemoryOp) -> int:
        """How many of the innermost loops leave its address alone."""
        counters, symbols = self.kernel.counters, load.place.address.symbols
        if any(leaf.key > counters[-1].key for leaf in symbols):
            return 0
        return next((n for n, counter in enumerate(counters) if counter in symbols), self.depth)

    def _shared(self, load: MemoryOp, in_order: bool) -> Value:
        key = load.place, load.value.type, load.guard, load.first, load.last, len(load.lanes)
        if key in self.loads and not in_order:
            other = self.loads[key]
            other.lanes = tuple(map(min, other.lanes, load.lanes))
            return other.value
        load = self.add(replace(load, value=symbol(load.value.type, load.value.name)))
        if not in_order:
            self.loads[key] = load
        return load.value

    def _preload(self, load: MemoryOp) -> Value | None:
        own = self.kernel.symbols.keys()
        steady = load.place.address.symbols | load.guard.symbols
        # Symbols of phis that are still open are not in the kernel yet, but they are younger.
        oldest = self.kernel.counters[0].key
        if not own.isdisjoint(steady) or any(leaf.key > oldest for leaf in steady):
            return None
        key = load.place, load.value.type, load.guard
        if key not in self.preloads:
            # A copy past the end may point anywhere, and the controller must not read that.
            if len(self.preloads) >= self.recipe.most_preloads or any(load.lanes):
                return None
            self.preloads[key] = symbol(load.value.type, load.value.name)
            address = load.place.address.value()
            self.kernel.preloads.append(Load(self.preloads[key], address, load.guard))
        return self.preloads[key]
