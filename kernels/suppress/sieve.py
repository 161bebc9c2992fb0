"""A first look at 64 kept boxes at a time, which rules out nearly all that cannot overlap a box by more than t.

For an IoU above t, the other box's centre is less than w * (1 - t) / (2 t) away along each axis, and its area is
within a factor t. So three bytes stand for a kept box: its centre's column and row in a fine grid, and its
area on a logarithmic scale. They wrap around at 256, so the extent of a scene does not matter.
"""

from typing import NamedTuple

import numpy as np

from kernels.boxes.overlap import boxes_at
from kernels.simd.access import load_wide, store
from kernels.simd.vector import LANES, Lanes, bits, convert, maximum, minimum, reinterpret, where
from toolchain.annotations import Array
from toolchain.language import function, inline

WIDTH = 64
KEYS = 3
LOWEST_IOU = 0.2  # under it, too many boxes would pass

# Rows of a description, KEYS of each: a box's own bytes; and those of its possible suppressors, as first and count.
OWN, _FIRST, _SPAN = 0, KEYS, 2 * KEYS
DESCRIPTION_ROWS = 3 * KEYS

_REACH_IN_CELLS = 4  # of a typical box
_SLACK = 1e-3  # far above any rounding error in an overlap


class Sieve(NamedTuple):
    keys: Array  # [KEYS, kept boxes]
    description: Array  # of the boxes whose turn it is
    scales: tuple[float, float]  # cells per unit
    threshold: float  # no query will ask about a smaller IoU
    pixel_offset: float


@inline
def _reach(threshold: float) -> float:
    """How far away a suppressor's centre can be, as a share of the box's size."""
    threshold = min(threshold, 1) - _SLACK
    return (1 - threshold) / (2 * threshold)


@inline
def cells_per_unit(typical_size: float, threshold: float) -> float:
    return min(max(_REACH_IN_CELLS / (typical_size * max(_reach(threshold), 0.2)), 1e-25), 1e25)  # safe in float32


@inline
def _cell(position: Lanes) -> Lanes:
    return convert(minimum(maximum(position, -(2.0**29)), 2.0**29), np.int32)


@inline
def _area_code(area: Lanes) -> Lanes:
    return reinterpret(convert(area, np.float32)) >> 21  # four steps to a doubling


@inline
def _put(description: Array, key: int, at: int, value: Lanes, first: Lanes, last: Lanes, unbounded: Lanes) -> None:
    store(description, (OWN + key, at), convert(value, np.uint8))
    store(description, (_FIRST + key, at), convert(first, np.uint8))
    store(description, (_SPAN + key, at), convert(where(unbounded, 255, minimum(last - first, 255)), np.uint8))


@function
def describe(sieve: Sieve, columns: Array, first: int, count: int) -> None:
    """Describe `count` boxes, from the `first`."""
    _, description, scales, threshold, offset = sieve
    ratio = min(threshold, 1) - _SLACK
    for at in range(0, count, LANES):
        x1, y1, x2, y2, area = boxes_at(columns, first + at)
        vague = area < 1e-30  # an area close to underflow has too few digits for its IoU to bound anything
        for axis, (low, high) in enumerate(((x1, x2), (y1, y2))):
            center = (low * 0.5 + high * 0.5) * scales[axis]
            reach = ((high - low) + offset) * (_reach(threshold) * scales[axis]) + maximum(center, 0 - center) * 1e-6
            _put(
                description,
                axis,
                at,
                _cell(center),
                _cell(center - reach),
                _cell(center + reach),
                vague | (minimum(reach, 127) == 127),
            )
        _put(description, 2, at, _area_code(area), _area_code(area * ratio), _area_code(area * (1 / ratio)), vague)


@inline
def sift(sieve: Sieve, start: int, i: int) -> int:
    """A bit for each of WIDTH kept boxes, from `start`, that may suppress the i-th box described."""
    keys, description = sieve.keys, sieve.description
    x = load_wide(keys, (0, start)) - description[_FIRST, i] <= description[_SPAN, i]
    y = load_wide(keys, (1, start)) - description[_FIRST + 1, i] <= description[_SPAN + 1, i]
    return bits(x & y & (load_wide(keys, (2, start)) - description[_FIRST + 2, i] <= description[_SPAN + 2, i]))
