"""Marks: instructions whose addresses tell the simulator that a nest begins or ends."""

from cgra.arch.abi import MARK_SECTION, Mark


def mark(nest: int, kind: Mark) -> str:
    """One line of IR for a `nop` that records its own address, however often it is copied.

    A bare label would be free, but could share its address with a block that other paths reach.
    """
    assembly = f"1: c.nop; .pushsection {MARK_SECTION}; .quad 1b, {nest << 2 | kind}; .popsection"
    effects = "nounwind willreturn memory(inaccessiblemem: readwrite)"
    return f'call void asm sideeffect "{assembly}", ""() {effects}'
