"""The benchmark's yardsticks."""

from apps.bench.best_scalar import best_scalar_cycles
from apps.bench.runs import Result


def test_the_best_scalar_build_is_really_unrolled(tmp_path):
    source = tmp_path / "add.c"
    source.write_text("""
        int a[4000], b[4000];
        void kernel(int n) { for (int i = 0; i < n; i++) a[i] += b[i]; }
        int main(void) { kernel(4000); }""")
    # Two loads, an addition and a store; a loop that is not unrolled has three more.
    assert 4 * 4000 < best_scalar_cycles(source) < 4.5 * 4000


def test_a_speedup_is_over_the_fastest_run_on_the_host():
    def result(baseline, off):
        return Result("app", {"run": {"cycles": 10, "offload_off_cycles": off}}, baseline, 0, 0, 0)

    assert [result(100, 200).speedup, result(100, 50).speedup] == [10, 5]
    assert [result(100, 200).speedup_over(best) for best in (70, 300)] == [7, 10]
