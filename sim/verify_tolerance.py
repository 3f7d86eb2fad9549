"""Rounding in packages that regroup sums and have no audit, as the first release wrote them.

They state one relative tolerance and not where it applies, so it is tried on any word that reads as
a normal floating-point number.
"""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NEIGHBOURS = 8  # words to each side
_DOUBLES_BESIDE_FLOATS = 1e-11


def differ_by_rounding(
    found: NDArray[np.uint8], wanted: NDArray[np.uint8], tolerance: float
) -> NDArray[np.bool_]:
    """Which bytes belong to numbers that are close, beside their own size or their neighbours'.

    A sum that cancels has the error of the sums around it, but not their size. Rounding changes the
    upper half of a double very seldom, so upper halves that it did change show an array of floats.
    """
    # Read as one double, two floats would hide any error in the first under their own tolerance.
    is_for_floats = tolerance > np.finfo(np.float32).eps
    double_tolerance = _DOUBLES_BESIDE_FLOATS if is_for_floats else tolerance
    with np.errstate(all="ignore"):
        error, size = _errors(found.view(np.float32), wanted.view(np.float32))
        rounded = np.where((error > 0) & (error <= tolerance * size), size, 0)
        float_scale = _largest_nearby(rounded[1::2])
        floats = error <= tolerance * np.maximum(size, np.repeat(float_scale, 2))
        error, size = _errors(found.view(np.float64), wanted.view(np.float64))
        rounded = np.where((error > 0) & (error <= double_tolerance * size), size, 0)
        scale = np.where(float_scale > 0, 0, _largest_nearby(rounded))
        doubles = error <= double_tolerance * np.maximum(size, scale)
    either: NDArray[np.bool_] = np.repeat(floats, 4) | np.repeat(doubles, 8)
    return either


def _errors(a: NDArray[Any], b: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Differences and magnitudes. Integers read as subnormal numbers or NaNs, and get NaN."""
    error, size = np.abs(a - b), np.maximum(np.abs(a), np.abs(b))
    return np.where(np.isfinite(error) & (size >= np.finfo(a.dtype).tiny), error, np.nan), size


def _largest_nearby(values: NDArray[Any]) -> NDArray[Any]:
    padded = np.pad(values, _NEIGHBOURS)
    shifted = [padded[start : start + len(values)] for start in range(2 * _NEIGHBOURS + 1)]
    return reduce(np.maximum, shifted)


def is_text(memory: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Bytes in a stretch of eight printable ones, of which three or more are digits."""
    window = np.ones(8, np.uint8)
    is_printable = ((memory >= ord(" ")) & (memory <= ord("~"))) | (memory == ord("\n"))
    is_digit = (memory >= ord("0")) & (memory <= ord("9"))
    starts = np.convolve(is_printable, window, "valid") == len(window)
    starts &= np.convolve(is_digit, window, "valid") >= 3
    return np.convolve(starts, window) > 0
