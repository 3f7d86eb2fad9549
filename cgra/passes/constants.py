"""Replaces loads from constant tables by their values, where unrolling has fixed the index."""

from cgra.nest.build import Substitution
from cgra.nest.edit import rewrite_nest
from cgra.nest.poly import Poly
from cgra.nest.traced import constant_tables
from cgra.nest.tree import Load, Nest, accesses
from cgra.nest.value import const


def fold_tables(nest: Nest) -> Nest:
    """The loads themselves are left to be pruned."""
    change = Substitution()
    for table, contents in constant_tables(nest).items():
        for load in accesses([nest.loop]):
            if not isinstance(load, Load) or table not in load.address.symbols:
                continue
            start, type_ = (Poly.of(load.address) - table).constant, load.value.type
            if start is not None and 0 <= start <= len(contents) - type_.bytes:
                bits = int.from_bytes(contents[start : start + type_.bytes], "little")
                change[load.value] = const(type_, bits)
    return rewrite_nest(nest, change) if change.known else nest
