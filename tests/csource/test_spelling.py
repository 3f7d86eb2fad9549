import random

import pytest
from csource.kit import output_of
from translate.kit import needs_x86

from cgra.csource.spelling import (
    comment,
    float_literal,
    identifier,
    integer_literal,
    string_literal,
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *(("a.b", "a_b"), ("2x", "v2x"), ("", "v"), ("größe", "gr_e"), ("while", "while_")),
        *(("int32_t", "int32_t_"), ("__asm__", "asm_"), ("taken", "taken2"), ("x1", "x1_2")),
    ],
)
def test_a_name_becomes_a_free_identifier(name, expected):
    assert identifier(name, {"taken", "x1"}) == expected


def test_literals_are_short():
    assert [float_literal(0x3DCCCCCD, 32), float_literal(1 << 63, 64)] == ["0.1f", "-0.0"]
    assert [integer_literal(-1, 32, False), integer_literal(5, 64)] == ["4294967295u", "5l"]


@needs_x86
def test_gcc_reads_back_what_was_written(tmp_path):
    dice = random.Random(0)
    text = bytes(range(256)) + b"??/ ???) \x001 \\000 \\"
    lines = [
        comment("*/ /* ??/\nint \u202e"),
        f"SHOW(char, [], {string_literal(text)}, {len(text)});",
    ]
    expected = [text.hex()]
    for bits, name in {16: "_Float16", 32: "float", 64: "double", 128: "__float128"}.items():
        fraction = {16: 10, 32: 23, 64: 52, 128: 112}[bits]
        infinity = (1 << bits - 1) - (1 << fraction)
        edges = [0, 1, 1 << bits - 1, infinity - 1, infinity, infinity + 1, (1 << bits) - 1]
        for pattern in (*edges, *(dice.getrandbits(bits) for _ in range(40))):
            lines.append(f"SHOW({name}, , {float_literal(pattern, bits)}, {bits // 8});")
            expected.append(pattern.to_bytes(bits // 8, "little").hex())
    for bits in (32, 64, 128):
        for value in (0, -1, 1 << bits - 1, (1 << bits - 1) + 1, dice.getrandbits(bits)):
            for signed in (False, True):
                literal = integer_literal(value, bits, signed)
                lines.append(f"SHOW(__typeof__({literal}), , {literal}, sizeof x);")
                expected.append((value % (1 << bits)).to_bytes(bits // 8, "little").hex())
    source = r"""
    #include <stdint.h>
    #include <stdio.h>
    void show(const void *p, int n) {
        for (int i = 0; i < n; i++) printf("%02x", ((const unsigned char *)p)[i]);
        puts("");
    }
    #define SHOW(type, shape, value, size) { static type x shape = value; show(&x, size); }
    int main(void) {
    """ + "\n".join([*lines, "}"])
    assert output_of(source, tmp_path, "-O0", "-Wall", "-trigraphs").split() == expected
