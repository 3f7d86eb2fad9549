"""Each remedy that a run offers does free its loop."""

from explain.support import measured, nest_in, summary_of


def test_a_change_to_the_source():
    written, mended = measured("remedies.c"), measured("remedies.c", defines=("MENDED",))
    assert "`#pragma clang fp reassociate(on)`" in summary_of(written)
    assert "try: " not in summary_of(mended)
    assert 4 * nest_in(mended, "total")["cycles"] < nest_in(written, "total")["cycles"]


def test_a_change_to_the_machine(tmp_path):
    source = tmp_path / "product.c"
    source.write_text("""
        int a[1024];
        void kernel(void) { for (int i = 0; i < 1024; i++) a[i] = a[i] * 0.77; }
        int main(void) { kernel(); }""")
    narrow = measured(source, "16pe", overrides=("pe.word_bits=32",))
    assert narrow["loops"][0]["remedy"].startswith("--set pe.word_bits=64")
    assert measured(source, "16pe", overrides=("pe.word_bits=64",))["run"]["launches"] == 1


def test_a_flag_that_would_not_help_is_not_offered(tmp_path):
    source = tmp_path / "short.c"
    source.write_text("""
        float a[6];
        float kernel(void) { float sum = 0; for (int i = 0; i < 6; i++) sum += a[i]; return sum; }
        int main(void) { return kernel(); }""")
    (loop,) = measured(source)["loops"]
    assert (loop["status"], loop["remedy"]) == ("host", None)


def test_short_launches_blame_the_loop_around_them(tmp_path):
    source = tmp_path / "rows.c"
    source.write_text("""
        int a[40][96], n = 96; volatile int seen;
        void kernel(void) {
          for (int row = 0; row < 40; row++, seen++)
            for (int i = 0; i < n; i++) a[row][i] = a[row][i] * 3 + i;
        }
        int main(void) { kernel(); }""")
    assert "rows.c:4, around it, is on the host: it has a volatile" in summary_of(measured(source))
