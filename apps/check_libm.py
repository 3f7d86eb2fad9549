"""Measure the math library's errors against mpmath, and its special values against the C library's.

Each function runs in a loop, on the array too unless --host is given.
"""

import ctypes
import math
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from mpmath import mp

import cgra
from apps.bench.results import Table
from apps.bench.runs import Runs
from cgra.commands.common import argument_parser, command

# The reference of each, and the range in which half of its samples lie. The rest are of any size.
Range = tuple[float, float]
FUNCTIONS: dict[str, tuple[Callable[..., Any], tuple[Range, ...]]] = {
    "exp": (mp.exp, ((-750, 750),)),
    "exp2": (lambda x: mp.exp(x * mp.ln2), ((-1080, 1030),)),
    "exp10": (lambda x: mp.exp(x * mp.ln10), ((-330, 310),)),
    "expm1": (mp.expm1, ((-3, 3),)),
    "log": (mp.log, ((0.4, 3),)),
    "log2": (lambda x: mp.log(x) / mp.ln2, ((0.4, 3),)),
    "log10": (mp.log10, ((0.4, 3),)),
    "log1p": (mp.log1p, ((-1, 2),)),
    "sin": (mp.sin, ((-100, 100),)),
    "cos": (mp.cos, ((-100, 100),)),
    "tan": (mp.tan, ((-100, 100),)),
    "asin": (mp.asin, ((-1, 1),)),
    "acos": (mp.acos, ((-1, 1),)),
    "atan": (mp.atan, ((-3, 3),)),
    "atan2": (mp.atan2, ((-3, 3), (-3, 3))),
    "sinh": (mp.sinh, ((-4, 4),)),
    "cosh": (mp.cosh, ((-4, 4),)),
    "tanh": (mp.tanh, ((-4, 4),)),
    "asinh": (mp.asinh, ((-4, 4),)),
    "acosh": (mp.acosh, ((1, 4),)),
    "atanh": (mp.atanh, ((-1, 1),)),
    "erf": (mp.erf, ((-3, 3),)),
    "erfc": (mp.erfc, ((-2, 10),)),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), ((-9, 9),)),
    "pow": (mp.power, ((0.5, 2), (-1000, 1000))),
    "hypot": (mp.hypot, ((-3, 3), (-3, 3))),
    "fmod": (lambda x, y: mp.sign(x) * mp.fmod(abs(x), abs(y)), ((-1e6, 1e6), (-3, 3))),
}
TYPES: dict[str, Any] = {"float": np.float32, "double": np.float64}
_SAMPLES = 8000
_SPECIAL = (0.0, 0.5, 1.0, 2.0, 3.0, 1e30, math.inf)


def program(names: Sequence[str], kind: str, folder: Path, on_array: bool) -> cgra.Program:
    """With a function `all_NAME(n, x, y, out)` for each name."""
    lines = ["#define _GNU_SOURCE", "#include <math.h>"]
    for name in names:
        operands = ", ".join(["x[i]", "y[i]"][: len(FUNCTIONS[name][1])])
        lines.append(
            f"void all_{name}(long n, const {kind} *x, const {kind} *y, {kind} *out) "
            f"{{ for (long i = 0; i < n; i++) out[i] = {_c_name(name, kind)}({operands}); }}"
        )
    lines.append("void none(int *count) { while (count[0]) count++; *count = 1; }")
    (folder / "all.c").write_text("\n".join(lines))
    loops = [] if on_array else [f"all.c:{len(lines)}"]
    return cgra.compile(folder / "all.c", "64pe", offload="always", effort=0.1, loops=loops)


def _c_name(name: str, kind: str) -> str:
    return name + "f" * (kind == "float")


def results(compiled: cgra.Program, name: str, columns: Sequence[Any]) -> Any:
    out = np.zeros_like(columns[0])
    compiled.call(f"all_{name}", len(out), columns[0], columns[-1].copy(), out)
    return out


def samples(name: str, kind: str, count: int) -> list[Any]:
    random, dtype = np.random.default_rng(0), TYPES[kind]
    limits, columns = np.finfo(dtype), []
    for low, high in FUNCTIONS[name][1]:
        shrink = 8 if kind == "float" and high > 300 else 1  # to a float's exponents
        near = random.uniform(low / shrink, high / shrink, count // 2)
        widest = random.uniform(limits.minexp - limits.nmant, limits.maxexp - 0.01, count // 4)
        sizes = np.exp2(np.concatenate([widest, random.uniform(-30, 30, count // 4)]))
        signs = random.choice([-1, 1], len(sizes)) if low < 0 else 1
        columns.append(np.concatenate([near, sizes * signs]).astype(dtype))
    return columns


def specials(name: str, kind: str) -> list[Any]:
    numbers = [math.nan, *_SPECIAL, *(-number for number in _SPECIAL)]
    rows = product(numbers, repeat=len(FUNCTIONS[name][1]))
    return [np.array(column, TYPES[kind]) for column in zip(*rows, strict=True)]


def largest_error(name: str, kind: str, columns: Sequence[Any], got: Any) -> float:
    """In units of the last place. Where the C library gives a NaN, an infinity or 0, so must we."""
    native = getattr(ctypes.CDLL("libm.so.6"), _c_name(name, kind))
    native.restype = ctypes.c_float if kind == "float" else ctypes.c_double
    native.argtypes = [native.restype] * len(columns)
    limits, worst = np.finfo(TYPES[kind]), 0.0
    for result, *arguments in zip(got.tolist(), *(x.tolist() for x in columns), strict=True):
        theirs = native(*arguments)
        is_limit = not all(0 < abs(x) < math.inf for x in (theirs, *arguments))
        if repr(result) == repr(theirs) and is_limit:
            continue
        if not math.isfinite(result - theirs) or math.copysign(1, result) != math.copysign(
            1, theirs
        ):
            return math.inf
        with mp.workprec(120):
            exact = mp.mpf(theirs) if is_limit else FUNCTIONS[name][0](*map(mp.mpf, arguments))
            exponent = max(mp.frexp(exact)[1] - 1, limits.minexp) if exact else limits.minexp
            worst = max(worst, float(mp.ldexp(abs(result - exact), limits.nmant - exponent)))
    return worst


def _errors(kind: str, names: Sequence[str], count: int, on_array: bool) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        compiled = program(names, kind, Path(folder), on_array)
    errors = []
    for name in names:
        parts = zip(samples(name, kind, count), specials(name, kind), strict=True)
        columns = [np.concatenate(part) for part in parts]
        errors.append(largest_error(name, kind, columns, results(compiled, name, columns)))
    return errors


def _table(names: Sequence[str], by_type: Iterable[list[float]]) -> Table:
    rows = [
        [f"`{name}`", *(f"{error:.2f}" for error in errors)]
        for name, *errors in zip(names, *by_type, strict=True)
    ]
    return Table("libm", ("function", *TYPES), rows)


def tables(runs: Runs) -> Iterator[Table]:
    """The math library's largest errors, in units of the last place"""
    names = list(FUNCTIONS)
    work = partial(_errors, names=names, count=_SAMPLES, on_array=True)
    yield _table(names, runs.map(work, TYPES, "types"))


@command("check_libm")
def main(arguments: Sequence[str]) -> int:
    parser = argument_parser("python -m apps.check_libm", __doc__)
    parser.add_argument("names", nargs="*", default=list(FUNCTIONS), help="default: all")
    parser.add_argument("--count", type=int, default=_SAMPLES, help="samples (default %(default)s)")
    parser.add_argument("--host", action="store_true", help="do not use the array")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - FUNCTIONS.keys():
        parser.error(f"there is no {min(unknown)}; choose from {', '.join(FUNCTIONS)}")
    errors = (_errors(kind, options.names, options.count, not options.host) for kind in TYPES)
    print(_table(options.names, errors))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
