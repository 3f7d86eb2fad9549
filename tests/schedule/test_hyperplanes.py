"""The sample pairs from which the search for a band's members starts."""

import islpy as isl

from cgra.schedule.hyperplanes import _corners


def test_a_plain_piece_gives_its_first_and_last_pair():
    corners = _corners(isl.BasicSet("{ [i, j] : 0 <= i < j < 9 }"))
    assert corners == (isl.Set("{ [0, 1] }"), isl.Set("{ [7, 8] }"))


def test_no_corner_is_sought_among_flat_indices_with_large_strides():
    piece = isl.BasicSet(
        "[c] -> { [i, j, k] : (210 + 2744c - 2535j - k - 2730i) mod 38025 = 0 and "
        "0 <= i and 16 + 15i + 14j <= k <= 224 + 14i + 13j }"
    )
    assert _corners(piece) == (piece.to_set(),)
