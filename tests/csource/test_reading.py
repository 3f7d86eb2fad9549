from pathlib import Path

from csource.kit import c_of

PROGRAMS = Path(__file__).with_name("programs")


def test_the_usual_shapes_read_as_source():
    assert c_of((PROGRAMS / "shapes.ll").read_text()) == (PROGRAMS / "shapes.c").read_text()


def test_a_long_chain_of_branches_does_not_nest_without_end():
    lines = ["declare i1 @test(i32)", "define void @f() {"]
    for step in range(200):
        lines += [f"b{step}:", f"%c{step} = call i1 @test(i32 {step})", "call i1 @test(i32 0)"]
        lines += [f"br i1 %c{step}, label %b{step + 1}, label %end"]
    source = c_of(
        "\n".join([*lines, "b200: br label %end", "end: call i1 @test(i32 1) ret void }"])
    )
    assert max(len(line) for line in source.split("\n")) <= 100
