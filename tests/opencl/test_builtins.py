"""The built-in functions against PoCL's, and the inexact ones against numpy's in double."""

import numpy as np
import pytest
from opencl.support import compiled, is_on_array

from apps.opencl.launches import Launch
from apps.opencl.reference import run_reference

EDGES = [0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, 255.5, 2**31, -(2**31), 2**24 + 2, 1e-40]
EDGES += [3e38, -3e38, np.inf, -np.inf, np.nan, 88.7, -103.5, 1e-7, 1 + 2**-23, 16367173 * 2.0**72]
ON_HOST = {"disable": "rare"}  # or else a call of printf would be a rare path


def operands(dtype, count=768):
    """Three arrays in which the edge cases meet each other."""
    random = np.random.default_rng(2)
    if np.dtype(dtype).kind == "f":
        scales = 10.0 ** random.choice([-30, -3, 0, 0, 0, 1, 2, 6, 30], (3, count))
        values, edges = (random.uniform(-1, 1, (3, count)) * scales).astype(dtype), EDGES
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = random.integers(low, high, (3, count), dtype, endpoint=True)
        edges = [0, 1, 2, 7, low, low + 1, high, high - 1, high // 2]
    pairs = np.array(np.meshgrid(*[np.array(edges, dtype)] * 2)).reshape(2, -1)
    values[:2, : pairs.shape[1]] = pairs
    extra = random.uniform(-4, 4, (3, count)).astype(dtype) if values.dtype.kind == "f" else values
    return list(np.concatenate([values, extra], axis=1))


def kernel(type_, result, expressions, on_host=True):
    """A call of printf keeps a long kernel on the host, whose bits the array must match anyway."""
    lines = (f"out[{n} * get_global_size(0) + i] = {x};" for n, x in enumerate(expressions))
    return f"""#pragma OPENCL FP_CONTRACT OFF
    __kernel void k(__global {type_} *as, __global {type_} *bs, __global {type_} *cs,
                    __global {result} *out) {{
        size_t i = get_global_id(0);
        {type_} a = as[i], b = bs[i], c = cs[i], t;
        {'if (as + i == bs) printf("!");' * on_host}
        {" ".join(lines)}
    }}"""


def assert_as_pocl(folder, type_, dtype, result, result_dtype, expressions):
    source, inputs = kernel(type_, result, expressions), operands(dtype)
    out = np.zeros((len(expressions), len(inputs[0])), result_dtype)
    launch = Launch([*inputs, out], (out.shape[1] // (4 if type_.endswith("4") else 1),))
    expected = run_reference(source, "k", launch)[-1]
    compiled(folder, source, **ON_HOST).call("k", *launch.arguments, **launch.sizes)
    for expression, ours, theirs in zip(expressions, out, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, expression)


@pytest.mark.parametrize(
    ("type_", "dtype"), [("char", "i1"), ("uint", "u4"), ("long", "i8"), ("ulong", "u8")]
)
def test_integer_functions(tmp_path, type_, dtype):
    pairs = ["abs_diff", "add_sat", "sub_sat", "hadd", "rhadd", "min", "max", "mul_hi", "rotate"]
    calls = [f"{name}(a)" for name in ("abs", "clz", "popcount")]
    calls += [f"{name}(a, b)" for name in pairs] + ["clamp(a, min(b, c), max(b, c))"]
    calls += [f"{name}(a, b, c)" for name in ("mad_hi", "mad_sat", "bitselect", "select")]
    calls += [f"convert_{to}_sat(a)" for to in ("char", "ushort", "int", "uint", "ulong")]
    calls += [f"as_int(convert_float_{mode}(a))" for mode in ("rtz", "rtp", "rtn")]
    calls += [f"({type_})any(as_{type_.removeprefix('u')}(a))"]
    converted = [f"convert_long({each})" for each in calls]
    assert_as_pocl(tmp_path, type_, dtype, "long", "i8", converted)


@pytest.mark.parametrize(("type_", "dtype"), [("float4", "f4"), ("double", "f8")])
def test_exact_float_functions(tmp_path, type_, dtype):
    lanes = "4" * type_.endswith("4")
    single = ["fabs", "floor", "ceil", "trunc", "rint", "round", "sqrt", "sign", "logb"]
    pairs = ["fmin", "fmax", "fdim", "copysign", "maxmag", "minmag", "nextafter", "step", "fmod"]
    tests = ["isequal", "isnotequal", "isgreater", "islessequal", "islessgreater", "isunordered"]
    calls = [f"{name}(a)" for name in single] + [f"{name}(a, b)" for name in pairs + tests]
    calls += [f"{name}(a)" for name in ("isfinite", "isinf", "isnan", "isnormal", "signbit")]
    calls += ["fma(a, b, c)", "fract(a, &t)", "t", "modf(a, &t)", "ldexp(a, 5)", "fmax(a, 1)"]
    # Not of a NaN, which PoCL does not take to 0.
    calls += [f"convert_{to}{lanes}_sat{mode}(fmax(a, ({type_})-INFINITY))" for to, mode in
              [("uchar", "_rte"), ("short", "_rtn"), ("int", ""), ("uint", "_rtp")]]  # fmt: skip
    converted = [f"convert_double{lanes}({each})" for each in calls]
    assert_as_pocl(tmp_path, type_, dtype, f"double{lanes}", "f8", converted)


def test_vector_functions(tmp_path):
    calls = [
        "shuffle(a, as_uint4(b))",
        "shuffle2(a, b, as_uint4(c))",
        "(t = a, t.wx = b.lo, t.s2301)",
        "(int4)(vload3(1, (__global int *)as), all(a))",
        "(int4)(((int8)(a, b)).odd.hi, c.even)",
        "upsample(convert_short4(a), convert_ushort4(b))",
        "mad24(a >> 9, b >> 24, c >> 2)",
        "a > b ? a : c",
    ]
    assert_as_pocl(tmp_path, "int4", "i4", "int4", "i4", calls)


# The most units in the last place that OpenCL 1.2 allows, and the true value.
BOUNDS = {
    "exp(a)": (3, np.exp), "exp2(a)": (3, np.exp2), "exp10(a)": (3, lambda a: 10**a),
    "expm1(a)": (3, np.expm1), "log(a)": (3, np.log), "log2(a)": (3, np.log2),
    "log10(a)": (3, np.log10), "log1p(a)": (2, np.log1p), "sin(a)": (4, np.sin),
    "cos(a)": (4, np.cos), "tan(a)": (5, np.tan), "asin(a)": (4, np.arcsin),
    "acos(a)": (4, np.arccos), "atan(a)": (5, np.arctan), "sinh(a)": (4, np.sinh),
    "cosh(a)": (4, np.cosh), "tanh(a)": (5, np.tanh), "asinh(a)": (4, np.arcsinh),
    "acosh(a)": (4, np.arccosh), "atanh(a)": (5, np.arctanh), "cbrt(a)": (2, np.cbrt),
    "rsqrt(a)": (2, lambda a: 1 / np.sqrt(a)), "pown(a, -3)": (16, lambda a: a**-3),
    "degrees(a)": (2, np.degrees), "pow(a, b)": (16, np.power), "atan2(a, b)": (6, np.arctan2),
    "hypot(a, b)": (4, np.hypot),
    "length((float2)(a, b))": (3, lambda a, b: np.sqrt(a * a + b * b)),
}  # fmt: skip


def assert_within_bounds(program, calls):
    a, b, c = operands(np.float32)
    out = np.zeros((len(calls), len(a)), np.float32)
    report = program.call("k", a, b, c, out, global_size=len(a)).report
    for call, ours in zip(calls, out, strict=True):
        ulps, function = BOUNDS[call]
        with np.errstate(all="ignore"):
            exact = function(*(x.astype(np.float64) for x in (a, b)[: 1 + (", b" in call)]))
            rounded = exact.astype(np.float32)
            is_close = np.abs(ours - exact) <= ulps * np.spacing(np.abs(rounded))
        wrong = ~(is_close | (ours == rounded) | (np.isnan(ours) & np.isnan(rounded)))
        assert not wrong.any(), (call, a[wrong][:3], b[wrong][:3], ours[wrong][:3])
    return report


def test_math_functions_keep_their_error_bounds(tmp_path):
    assert_within_bounds(
        compiled(tmp_path, kernel("float", "float", BOUNDS), **ON_HOST), list(BOUNDS)
    )


def test_math_functions_run_on_the_array(tmp_path):
    calls = ["sin(a)", "pow(a, b)", "atan2(a, b)"]
    source = kernel("float", "float", calls, on_host=False)
    program = compiled(tmp_path, source, disable="similarity,split")
    assert is_on_array(assert_within_bounds(program, calls))


def test_fma_rounds_once_on_the_array(tmp_path):
    a, b, c = operands(np.float32)
    # The sum lies just beside a tie between two floats, by less than a double can tell.
    a[0], b[0], c[0] = 1 + 2**-12, 1 + 2**-12, 2**-80
    out = np.zeros_like(a)
    program = compiled(tmp_path, kernel("float", "float", ["fma(a, b, c)"], on_host=False))
    assert is_on_array(program.call("k", a, b, c, out, global_size=len(a)).report)
    assert out[0] == 1 + 2**-11 + 2**-23


def test_geometric_functions(tmp_path):
    calls = ["cross(a, b)", "normalize(a)", "distance(a, b)", "(float4)(cross(a.xyz, c.xyz), 1)"]
    calls += ["mix(a, b, 0.25f)", "smoothstep(-1.0f, 2.0f, a)", "dot(a.xy, b.zw)", "sincos(a, &t)"]
    calls += ["t", "native_cos(a)", "sinpi(a)", "half_divide(a, 8 + b)", "fast_distance(a, c)"]
    source, inputs = kernel("float4", "float4", calls), [x[-768:].copy() for x in operands("f4")]
    launch = Launch([*inputs, np.zeros((len(calls), 768), np.float32)], (192,))
    expected = run_reference(source, "k", launch)[-1]
    compiled(tmp_path, source, **ON_HOST).call("k", *launch.arguments, **launch.sizes)
    np.testing.assert_allclose(launch.arguments[-1], expected, rtol=0, atol=4e-6)


def test_atomics_see_every_work_item(tmp_path):
    source = """__kernel void k(__global int *a, __global int *r, __global int *tickets) {
        int v = a[get_global_id(0)];
        tickets[atomic_inc(r)] = 1; atomic_sub(r + 1, v); atomic_min(r + 2, -v); atom_max(r + 3, v);
        atomic_xor(r + 4, v); atomic_cmpxchg(r + 5, v == 7 ? 0 : -1, 9);
    }"""
    a, r, tickets = np.arange(99, dtype="i4"), np.zeros(6, "i4"), np.zeros(99, "i4")
    compiled(tmp_path, source).call("k", a, r, tickets, global_size=99)
    assert r.tolist() == [99, -a.sum(), -98, 98, np.bitwise_xor.reduce(a), 9]
    assert tickets.all()
