import random
from itertools import permutations

import pytest

from cgra.arch.codes import PrefixCode, field_codes
from cgra.arch.context import Configuration, Stream, TileConfig, word_layout
from cgra.arch.encoding import decode_configuration, encode_configuration
from cgra.arch.errors import InputError
from cgra.arch.fabric import build_fabric
from cgra.arch.loader import load_machine
from cgra.arch.ops import OP_BY_CODE, OPS
from cgra.arch.storage import storage, total_storage

FABRIC = build_fabric(load_machine("16pe"))
LAYOUT = word_layout(FABRIC, True)


def random_tile(rng, tile, ii):
    layout = word_layout(FABRIC, tile.is_pe)
    word, words = dict.fromkeys(layout.fields, 0), []
    for _ in range(ii):
        for name in rng.sample(layout.fields, rng.randrange(6)):
            word[name] = rng.getrandbits(layout.widths[name])
        word["op"] %= len(OP_BY_CODE)
        for name, code in field_codes(layout).items():
            if isinstance(code, PrefixCode):
                word[name] %= len(code.strings)
        for port in range(layout.write_ports):
            word[f"to{port}"] *= bool(word[f"write{port}"])
        words.append(tuple((word | {"imm": word["imm"] - 0x8000}).values()))
    stream = Stream(4, True, 127, 31, -(1 << 19), 7, 4, 1, True, (31, 0, 2, 0))
    streams = () if tile.is_pe else (stream, Stream(1))[:ii]
    parameters = tuple(rng.randrange(256) for _ in range(rng.randrange(4)))
    return TileConfig(tile.index, tuple(words), rng.randrange(5), parameters, streams)


def random_configuration(seed):
    rng = random.Random(seed)
    ii = rng.choice([1, 2, 3, 17])
    tiles = [random_tile(rng, tile, ii) for tile in FABRIC.tiles if rng.random() < 0.6]
    return Configuration(ii, rng.randint(1, 64), tuple(tiles))


def one_pe(*words):
    blank = dict.fromkeys(LAYOUT.fields, 0)
    tile = TileConfig(5, tuple(tuple((blank | word).values()) for word in words))
    return Configuration(len(words), 1, (tile,))


@pytest.mark.parametrize("seed", range(12))
def test_round_trip(seed):
    config = random_configuration(seed)
    bits = encode_configuration(config, FABRIC)
    assert decode_configuration(bits, FABRIC) == config
    figures = storage(config, FABRIC)
    assert figures.stored_bits + figures.unit_stored_bits == 8 * len(bits)


def test_damaged_bits_decode_differently_or_are_refused():
    config = one_pe({"op": 9, "imm": -3}, {"op": 10, "a": 2}, {})
    bits = encode_configuration(config, FABRIC)
    refused = 0
    for bit in range(8 * len(bits) - 8):
        damaged = (int.from_bytes(bits, "little") ^ 1 << bit).to_bytes(len(bits), "little")
        try:
            decode_configuration(damaged, FABRIC)
        except InputError:
            refused += 1
    assert refused > 30
    with pytest.raises(InputError, match="ends too early"):
        decode_configuration(bits[:-2], FABRIC)


def test_a_value_too_wide_for_its_field_is_refused():
    with pytest.raises(ValueError, match="imm = 32768 does not fit in 16 bits"):
        encode_configuration(one_pe({"imm": 1 << 15}), FABRIC)


def test_the_codes_are_those_of_the_manual():
    codes = field_codes(LAYOUT)
    links, ports = ["100", "101", "110", "111"], ["0100", "0101", "0110", "0111"]
    assert codes["a"].strings == ("00110", "00111", "0010", "000", *links, *ports)
    assert codes["out0"].strings == ("0100", "00", *links, "0101", "0110", "01110", "01111")
    assert [codes["to0"].strings[n] for n in (0, 3, 4, 8, 15)] == [
        *("000", "011", "1000", "11000", "11111")
    ]


@pytest.mark.parametrize(
    "changes",
    [
        ("pe.registers=1", "pe.read_ports=1"),
        ("pe.registers=3", "links.topology=diagonal", "links.tracks=3"),
        ("pe.registers=64", "pe.read_ports=7", "links.topology=one_hop"),
    ],
)
def test_no_code_is_the_start_of_another(changes):
    layout = word_layout(build_fabric(load_machine("16pe", changes)), True)
    for code in field_codes(layout).values():
        if isinstance(code, PrefixCode):
            assert not any(b.startswith(a) for a, b in permutations(code.strings, 2))


def test_common_operations_are_listed_and_rare_ones_spelled_out():
    def stored_bits(immediates):
        config = one_pe(*({"op": 9, "imm": imm} for imm in immediates))
        assert decode_configuration(encode_configuration(config, FABRIC), FABRIC) == config
        return storage(config, FABRIC).stored_bits

    few, many = stored_bits([*[-700, 800, 900] * 21, 5]), stored_bits(range(700, 764))
    assert few < 64 * 3 + 300 < 64 * (7 + 11) < many


def test_a_word_that_never_changes_costs_the_same_at_any_ii():
    sizes = [storage(one_pe(*[{"op": 9, "a": 4}] * ii), FABRIC) for ii in (2, 64)]
    assert sizes[0].stored_bits == sizes[1].stored_bits
    assert sizes[1].plain_bits == 64 * LAYOUT.word_bits
    assert sizes[1].similarity == 1


def test_similarity_is_cyclic_and_totals_skip_ii_1_and_repeats():
    busy = {"op": OPS["exit"].code}
    config = one_pe(busy, busy, {}, busy)
    figures, segments = storage(config, FABRIC), len(LAYOUT.segments)
    assert (figures.segments, figures.equal_segments) == (4 * segments, 4 * segments - 2)
    assert (figures.busy_segments, figures.busy_equal_segments) == (3 * segments, 3 * segments - 1)
    assert total_storage([config, one_pe({"op": 9}), config], FABRIC) == figures
