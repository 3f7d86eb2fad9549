"""The marks that front ends leave on loops and parameters, for the loop analysis."""

# The loop property that marks a loop over work-items.
INDEPENDENT = "cgra.loop.independent"
# One over work-groups, with its dimension after this; and a single iteration around a whole launch.
GROUPS, LAUNCH = "cgra.loop.groups", "cgra.loop.launch"
# What a pragma promises: no two iterations race; a vector's worth of them may run at once; the
# loop's floating-point sums may be regrouped.
PARALLEL, SIMD, REGROUP = "cgra.loop.parallel", "cgra.loop.simd", "cgra.loop.regroup"
# The attribute of a parameter that points to so many bytes for each work-group.
GROUP_BYTES = "cgra.group_bytes."
# That of one which atomics update. What `INDEPENDENT` says does not hold of its memory.
ATOMIC = '"cgra.atomic"'


def loop_mark(mark: str, header: str) -> str:
    return f'!{{!"{mark}", !"{header}"}}'
