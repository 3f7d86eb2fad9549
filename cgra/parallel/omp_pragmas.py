"""OpenMP's pragmas for a loop that threads share."""

from cgra.analysis.reductions import neutral
from cgra.nest.build import op
from cgra.nest.value import I1, symbol
from cgra.parallel.c_operations import ATOM, Expression, Operations, c_type, literal

_BUILT_IN = {
    "add": "+", "mul": "*", "and": "&", "or": "|", "xor": "^", "fadd": "+", "fmul": "*",
    "smin": "min", "smax": "max", "umin": "min", "umax": "max",
}  # fmt: skip


def total_is_signed(operation: str) -> bool:
    return operation in ("smin", "smax")


def parallel_for(
    operations: Operations, totals: dict[Expression, str], test: str, is_uneven: bool, simd: bool
) -> str:
    """`totals` has the operation that adds to each variable."""
    clauses = [
        f"reduction({_reducer(operations, x, name)}: {x.text})" for x, name in totals.items()
    ]
    clauses += ["schedule(guided)"] * is_uneven + [f"if(parallel: {test})"] * bool(test)
    return " ".join(["#pragma omp parallel for", *["simd"] * simd, *clauses])


def _reducer(operations: Operations, total: Expression, operation: str) -> str:
    """OpenMP's own minimum of floats treats NaN in another way, and its sums of bits do."""
    if operation in _BUILT_IN and total.type != I1:
        return _BUILT_IN[operation]
    type_, name = total.type, f"cgra_{operation}_{total.type}"
    halves = [Expression(text, ATOM, type_) for text in ("omp_out", "omp_in")]
    both = op(operation, symbol(type_, "out"), symbol(type_, "in"))
    operations.helpers[name] = (
        f"#pragma omp declare reduction({name}: {c_type(type_)}: "
        f"omp_out = {operations.apply(both, halves, is_size=False).text}) "
        f"initializer(omp_priv = {literal(neutral(operation, type_)).text})"
    )
    return name
