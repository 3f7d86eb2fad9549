"""Marks: instructions whose addresses tell the simulator that a nest begins or ends."""

from cgra.arch.abi import CHECK_SECTION, MARK_SECTION, Mark

_EFFECTS = "nounwind willreturn memory(inaccessiblemem: readwrite)"
# Where LLVM finds that a check must fail, no branch follows its label. This then keeps the label
# from sliding into a block that other paths reach.
PADDING = f'call void asm sideeffect "c.nop", ""() {_EFFECTS}'


def mark(nest: int, kind: Mark) -> str:
    """One line of IR for a `nop` that records its own address, however often it is copied.

    A bare label would be free, but could share its address with a block that other paths reach.
    """
    assembly = f"1: c.nop; .pushsection {MARK_SECTION}; .quad 1b, {nest << 2 | kind}; .popsection"
    return f'call void asm sideeffect "{assembly}", ""() {_EFFECTS}'


def check_label(nest: int, check: int) -> str:
    """One line of IR for a label, which takes no cycle, that says which check a launcher is at."""
    assembly = f"1: .pushsection {CHECK_SECTION}; .quad 1b; .word {nest}, {check}; .popsection"
    return f'call void asm sideeffect "{assembly}", ""() {_EFFECTS}'
