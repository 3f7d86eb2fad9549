"""Marks: instructions whose addresses tell the simulator that a nest begins or ends."""

from cgra.arch.abi import CHECK_SECTION, MARK_SECTION, Mark

_EFFECTS = "nounwind willreturn memory(inaccessiblemem: readwrite)"


def mark(nest: int, kind: Mark) -> str:
    """One line of IR for a `nop` that records its own address, however often it is copied.

    A bare label would be free, but could share its address with a block that other paths reach.
    """
    assembly = f"1: c.nop; .pushsection {MARK_SECTION}; .quad 1b, {nest << 2 | kind}; .popsection"
    return f'call void asm sideeffect "{assembly}", ""() {_EFFECTS}'


def check_label(nest: int, check: int) -> str:
    """One line of IR for a label, which takes no cycle, that says which check a launcher is at.

    The check's own branch follows it, so it does not slide into a block that other paths reach.
    """
    assembly = f"1: .pushsection {CHECK_SECTION}; .quad 1b; .word {nest}, {check}; .popsection"
    return f'call void asm sideeffect "{assembly}", ""() {_EFFECTS}'
