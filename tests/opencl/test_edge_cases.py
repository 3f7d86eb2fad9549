"""The table in edge_cases.txt, for float and double, scalar and vector."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from opencl.support import compiled

TABLE = Path(__file__).with_name("edge_cases.txt")
CLOSE_ULPS = 4


def read_cases(dtype):
    """Each call's cases: its text, the operands a and b, the result, and whether that is exact."""
    info = np.finfo(dtype)
    names = {"inf": math.inf, "nan": math.nan, "pi": math.pi, "cbrt": math.cbrt}
    names |= {"tiny": float(info.smallest_subnormal), "huge": float(info.max)}
    names["eps"] = float(info.eps)

    def number(text):
        return dtype(eval(re.sub(r"(?<![\d.])0$", "0.0", text.strip()), names))

    calls = {}
    for line in TABLE.read_text(encoding="utf-8").splitlines():
        if not line or line[0] == "#" or (dtype is np.float64 and re.match("half_|fast_", line)):
            continue
        call, cases = line.split(": ")
        for case in cases.split("; "):
            for text in {case.translate(str.maketrans("±∓", signs)) for signs in ("+-", "-+")}:
                operands, result = text.split(" -> ")
                a, b, *_ = map(number, f"{operands}, 0".split(", "))
                row = text, a, b, number(result.lstrip("~")), result[0] != "~"
                calls.setdefault(call, []).append(row)
    return calls


def kernel(scalar, lanes, calls):
    """A case has the last lane. printf keeps this on the host, whose bits the array must match."""
    type_, integer = (f"{name}{lanes if lanes > 1 else ''}" for name in (scalar, "int"))
    width = 2 * lanes
    arms = (f"case {number}: result = {call}; break;" for number, call in enumerate(calls))
    return f"""#define N convert_{type_}(n)
    __kernel void k(__global int *calls, __global {scalar} *as, __global {scalar} *bs,
                    __global {scalar} *out) {{
        size_t i = get_global_id(0);
        {scalar} A = as[i];
        {scalar}{width} V = ({scalar}{width})(A, bs[i]{", 0" * (width - 2)});
        {type_} a = 1, b = 1, t = 9, result = 9;
        {"a.y = A, b.y = bs[i]" if lanes > 1 else "a = A, b = bs[i]"};
        {integer} n = convert_{integer}_sat(b);
        switch (calls[i]) {{ {" ".join(arms)} default: printf("!"); }}
        out[i] = result{".y" * (lanes > 1)};
    }}"""


def agrees(found, wanted, is_exact):
    if np.isnan(wanted):
        return np.isnan(found)
    if is_exact:
        return found.tobytes() == wanted.tobytes()
    return abs(found - wanted) <= CLOSE_ULPS * np.spacing(abs(wanted) / 2) * 2


@pytest.mark.parametrize("lanes", [1, 2])
@pytest.mark.parametrize(("scalar", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_built_ins_give_the_prescribed_results(scalar, dtype, lanes, tmp_path):
    calls = read_cases(dtype)
    rows = [(number, call, *case) for number, call in enumerate(calls) for case in calls[call]]
    numbers, _, _, a, b, _, _ = map(np.array, zip(*rows, strict=True))
    out = np.zeros_like(a)
    program = compiled(tmp_path, kernel(scalar, lanes, calls), disable="rare")
    program.call("k", numbers.astype(np.int32), a, b, out, global_size=len(rows))
    wrong = [
        f"{call}: {text}, but it gives {found}"
        for (_, call, text, _, _, wanted, is_exact), found in zip(rows, out, strict=True)
        if not agrees(found, wanted, is_exact)
    ]
    assert wrong == []
