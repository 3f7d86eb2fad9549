"""Work-groups, local memory, and barriers in control flow of every kind."""

import numpy as np
import pytest
from opencl.support import agree, compiled, integers, is_on_array

import cgra
from apps.opencl.launches import FOLDER, Launch, Local
from cgra.driver.kernels import Kernels
from cgra.driver.options import Options
from cgra.llvm.reader import read_module
from cgra.llvm.sites import find_sites

FRAME = """
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
int exchange(__local int *s, int value, int from) {
    s[get_local_id(0)] = value; SYNC;
    value = s[from %% get_local_size(0)]; SYNC;
    return value;
}
__kernel void k(__global int *a, __global int *out, __local int *s) {
    int i = get_global_id(0), l = get_local_id(0), g = get_group_id(0), v = a[i];
    %s
    out[i] = v;
}"""
BODIES = {
    "group_decides": "for (int t = 0; t <= g; t++) v += exchange(s, v, l + 1);",
    "memory_decides": """s[l] = v; SYNC;
        while (s[0] > 3) { SYNC; s[l] /= 2; v++; SYNC; }""",
    "arms": "if (a[g * 8] & 1) v = exchange(s, v, l + 3); else v -= exchange(s, -v, 7 - l);",
    "uniform_in_fact": "for (int t = l; t < 24; t += 8) v ^= exchange(s, v + t, l + t);",
    "swapped": """int w = i;
        for (int t = 0; t < 5; t++) { int old = v; v = w + exchange(s, v, l + 1); w = old; }
        v = v * 3 + w;""",
    "break_and_continue": """for (int t = 0; t < 9; t++) {
            if (t == 2) continue;
            v += exchange(s, v, l + t);
            if (t > 3 + g % 2) break;
        }""",
    "varying_loop": """int n = 0; while (v > 1) { v /= 3; n++; }
        v = n + exchange(s, n, l + 1);""",
    "private_array": """int p[5];
        for (int t = 0; t < 5; t++) p[t] = v * t;
        p[l % 5] = exchange(s, v, l + 1);
        v = p[v % 5];""",
    "kept_pointer": """__global int *p = v & 1 ? a + g * 8 : a + i;
        v = exchange(s, v, l + 1) + *p;""",
    "local_variables": """__local int count, table[2][4];
        if (l == 0) { count = 0; table[1][2] = v; }
        SYNC; atomic_add(&count, v); SYNC;
        v = count - table[1][2];""",
    "idle_work_items": """s[l] = v; SYNC;
        for (int half_ = 4; half_; half_ /= 2) { if (l < half_) s[l] += s[l + half_]; SYNC; }
        if (l >= 3) s[l] ^= 5;
        SYNC;
        for (int t = 3; l < t; t--) s[l] += t;
        SYNC;
        if (l < s[7] % 8) v = 1;
        SYNC;
        if (l == 0) a[i] = s[1];
        SYNC; v += s[l];""",
    "global_memory": "a[i] += l; SYNC; v = a[g * 8 + 7 - l];",
    "group_copy": """event_t e = async_work_group_strided_copy(s, a + g, 8, 3, 0);
        wait_group_events(1, &e);
        v = s[7 - l];""",
}


@pytest.mark.parametrize("name", BODIES)
def test_barriers_agree_with_pocl(tmp_path, name):
    source = FRAME % BODIES[name]
    launch = Launch([integers(32), integers(32), Local(32)], (32,), (8,))
    agree(compiled(tmp_path, source, disable="similarity,split"), source, "k", launch)


HALO = """
__kernel void k(__global const int *in, __global int *out, int width) {
    __local int tile[6][10];
    int x = get_local_id(0), y = get_local_id(1), sum = 0;
    in += get_group_id(1) * 4 * (width + 4) + get_group_id(0) * 8;
    for (int t = 0; t < 3; t++) {
        for (int j = y; j < 6; j += 4)
            for (int i = x; i < 10; i += 8)
                tile[j][i] = in[j * (width + 4) + i + t];
        barrier(CLK_LOCAL_MEM_FENCE);
        sum = 2 * sum + tile[y][x] - tile[y + 2][x + 2];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(1) * width + get_global_id(0)] = sum;
}"""


@pytest.mark.parametrize("groups", [(17, 3), (2, 1)])
def test_groups_stay_in_their_clusters_if_there_are_enough(tmp_path, groups):
    """17 groups make an uneven last batch."""
    width, height = 8 * groups[0], 4 * groups[1]
    program = compiled(tmp_path, HALO, arch="1024pe", disable="similarity,split")
    arguments = [integers(height + 2, width + 4), integers(height, width), np.int32(width)]
    report = agree(program, HALO, "k", Launch(arguments, (width, height), (8, 4)))
    assert is_on_array(report)
    assert (report["run"]["launches"] == 1) == (groups == (17, 3))


def test_a_kernel_with_barriers_runs_on_the_array_in_place(tmp_path):
    program = compiled(tmp_path, FRAME % "v = exchange(s, v, l + 1);", disable="similarity,split")
    a = integers(4, 8)
    expected = np.roll(a, -1, axis=1)
    report = program.call("k", a, a, 32, global_size=32, local_size=8).report
    np.testing.assert_array_equal(a, expected)
    assert is_on_array(report)


def test_a_loop_around_barriers_is_never_taken_for_work_items():
    """The region after the last barrier is empty, and LLVM moves its loops' marks outwards."""
    kernels = Kernels([FOLDER / "scan.cl"], Options())
    source = kernels.source("scan", None, {"global_size": 64, "local_size": 8})
    sites = find_sites(read_module(source.clean), "scan")
    (steps,) = (site for site in sites if len(site.children) == 2)
    assert not steps.is_independent
    assert all(site.is_independent for site in steps.children)


def test_a_barrier_that_some_items_miss_is_named(tmp_path, capsys):
    program = compiled(tmp_path, FRAME % "if (l > 5) return;\nSYNC;", offload="profitable")
    out = integers(16)
    with pytest.raises(cgra.RunError):
        program.call("k", integers(16), out, 32, global_size=16, local_size=8)
    assert "kernel.cl:11: only some work-items" in capsys.readouterr().err
    np.testing.assert_array_equal(out, integers(16))


# No built-in gets a vector of 512 bits: PoCL passes those wrongly, and then stores nothing.
FIGURES = """
__kernel void k(__global int *out) {
    int at = 0;
    for (int d = 2; d >= 0; d--)
        at = at * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    int8 figures = get_work_dim();
    for (int d = 0; d < 3; d++)
        figures = figures * 16 + (int8)(get_global_id(d), get_local_id(d), get_group_id(d),
            get_global_size(d), get_local_size(d), get_num_groups(d), get_global_offset(d), 1);
    vstore8(figures, at, out);
}"""


def test_one_package_takes_launches_of_every_shape(tmp_path):
    compiled(tmp_path, FIGURES, disable="similarity,split").save(tmp_path / "k.cgra")
    program = cgra.load(tmp_path / "k.cgra")
    for sizes in [((6,), (3,), (2,)), ((4, 6), (4, 2), (0, 0)), ((6, 4, 2), (2, 2, 1), (1, 0, 5))]:
        launch = Launch([integers(np.prod(sizes[0]), 8)], *sizes)
        assert is_on_array(agree(program, FIGURES, "k", launch))
