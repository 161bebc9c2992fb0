"""Candidates' boxes, brought into the column-wise form that the overlap formulas read."""

from typing import Any

import numpy as np

from boxcull.kernels.access import fetch, load_boxes, store, store_boxes
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed, strided
from boxcull.kernels.memory import empty, prefetch
from boxcull.kernels.overlap import AREA, FIELDS, OPENCV_NO_AREA, X1, X2, Y1, Y2, boxes_at
from boxcull.kernels.settings import (
    CENTER_SIZE,
    CORNER_SIZE,
    CORNERS,
    FLIPPED_IS_INVALID,
    FLIPPED_IS_SORTED,
    LANES,
    OPENCV_IOU,
    PADDLE_IOU,
    Rule,
)
from boxcull.kernels.simd import Lanes, bits, convert, is_double, maximum, minimum, reinterpret, select, splat

_LOOK_AHEAD = 32
_FITS_IN_CACHE = 65_536

# What `fill_columns` reports, as bits.
INVALID = 1  # a box is not finite, or is flipped where the rule forbids it
IRREGULAR = 2  # a box can suppress, or be suppressed by, one that it does not touch


@inline
def padded_length(count: int) -> int:
    """Room for `count` boxes, and for a vector that starts at the last of them."""
    return (count // LANES + 2) * LANES


@inline
def as_corners(a: Lanes, b: Lanes, c: Lanes, d: Lanes, box_format: int) -> Any:
    if box_format == CORNER_SIZE:
        return a, b, a + c, b + d
    if box_format == CENTER_SIZE:
        return a - c * 0.5, b - d * 0.5, a + c * 0.5, b + d * 0.5
    return a, b, c, d


@loop
def fill_columns(columns: Array, boxes: Array, rows: Array, rule: Rule) -> int:
    """Copy `boxes[rows]` into `columns` as corners with areas. Returns INVALID and IRREGULAR as they apply."""
    count = len(rows)
    for field in range(FIELDS):
        for start in range(count & -LANES, padded_length(count), LANES):
            store(columns, (field, start), splat(convert(field >= X2, columns)))  # a harmless box
    for i in range(count):
        if count > _FITS_IN_CACHE:
            prefetch(boxes, (np.uint32(rows[np.uint32(min(i + _LOOK_AHEAD, count - 1))]), 0))
        row = np.uint32(rows[i])
        columns[X1, i], columns[Y1, i] = boxes[row, 0], boxes[row, 1]
        columns[X2, i], columns[Y2, i] = boxes[row, 2], boxes[row, 3]
    invalid = irregular = 0
    for start in range(0, count, LANES):
        a, b, c, d, _ = boxes_at(columns, start)
        x1, y1, x2, y2 = as_corners(a, b, c, d, rule.box_format)
        invalid |= bits((x1 - x1) + (y1 - y1) + (x2 - x2) + (y2 - y2) != 0)  # only a finite x has x - x = 0
        if rule.flipped == FLIPPED_IS_SORTED:
            x1, y1, x2, y2 = minimum(x1, x2), minimum(y1, y2), maximum(x1, x2), maximum(y1, y2)
        flipped = (x2 < x1) | (y2 < y1)
        if rule.flipped == FLIPPED_IS_INVALID:
            invalid |= bits(flipped if rule.box_format == CORNERS else (c < 0) | (d < 0))
        area = ((x2 - x1) + rule.pixel_offset) * ((y2 - y1) + rule.pixel_offset)
        if rule.measure == PADDLE_IOU:
            area = select(flipped, 0, area)
            irregular |= bits(flipped | (area == np.inf))
        if rule.measure == OPENCV_IOU:  # any two boxes of no area coincide there, so an index must find them together
            blank = area == 0
            x1, y1, x2, y2 = select(blank, 0, x1), select(blank, 0, y1), select(blank, 0, x2), select(blank, 0, y2)
            irregular |= bits((area != 0) & (flipped | (area <= OPENCV_NO_AREA) | (area == np.inf)))
        store(columns, (X1, start), x1)
        store(columns, (Y1, start), y1)
        store(columns, (X2, start), x2)
        store(columns, (Y2, start), y2)
        store(columns, (AREA, start), area)
    return (INVALID if invalid else 0) | (IRREGULAR if irregular else 0)


@loop
def typical_size(columns: Array, axis: int, count: int, pixel_offset: float) -> float:
    """Along X1 or Y1, from a sample. The mean of floats' bit patterns is about geometric, so it ignores outliers."""
    total, sampled = 0, 0
    for i in range(0, count, count // 32 + 1):
        size = np.float32(columns[axis + 2, i] - columns[axis, i] + pixel_offset)
        total, sampled = (total + reinterpret(size), sampled + 1) if size > 0 else (total, sampled)
    return np.float64(reinterpret(np.int32(total // sampled))) if sampled else 1.0


@kernel(lambda real: (strided(real, 2), packed(np.int32, 1), Rule))
def as_columns(boxes: Array, rows: Array, rule: Rule) -> tuple[Array, bool]:
    """`boxes[rows]` as columns, and whether all are valid."""
    columns = empty((FIELDS, padded_length(len(rows))), boxes)
    return columns, not fill_columns(columns, boxes, rows, rule) & INVALID


@kernel(lambda real: (strided(real, 3), Rule))
def are_plainly_valid(boxes: Array, rule: Rule) -> bool:
    """Whether every box of [images, rows, 4] is unflipped and far from overflow; a quick test that may say no."""
    huge = convert(1e300 if is_double(boxes) else 1e37, boxes)
    by_corners = rule.box_format == CORNERS
    doubts = 0
    for image in range(len(boxes)):
        own = boxes[image]
        adjacent = own.strides[1] == own.itemsize and own.strides[0] == 4 * own.itemsize
        for start in range(0, len(own), LANES):
            if adjacent and start + LANES <= len(own):
                a, b, c, d = load_boxes(own, (start, 0))
            else:
                a, b = fetch(own[:, 0], start), fetch(own[:, 1], start)
                c, d = fetch(own[:, 2], start), fetch(own[:, 3], start)
            unflipped = (c >= a) & (d >= b) if by_corners else (c >= 0) & (d >= 0) & (a < huge) & (b < huge)
            doubts |= bits(unflipped & (a > -huge) & (b > -huge) & (c < huge) & (d < huge)) ^ (2**LANES - 1)
    return doubts == 0


@inline
def _from_corners(x1: Lanes, y1: Lanes, x2: Lanes, y2: Lanes, box_format: int) -> Any:
    if box_format == CORNER_SIZE:
        return x1, y1, x2 - x1, y2 - y1
    if box_format == CENTER_SIZE:
        return (x1 + x2) * 0.5, (y1 + y2) * 0.5, x2 - x1, y2 - y1
    return x1, y1, x2, y2


@kernel(lambda real: (packed(real, 1), int, int, bool, float, float, output(real, 1)))
def reformat(
    boxes: Array, in_format: int, out_format: int, swap_axes: bool, width: float, height: float, out: Array
) -> None:
    """Convert whole vectors of flat `boxes`, and clip them to an image unless its `width` is 0."""
    for at in range(0, len(boxes), 4 * LANES):
        a, b, c, d = load_boxes(boxes, at)
        x1, y1, x2, y2 = as_corners(a, b, c, d, in_format)
        if width:  # in this order a NaN stays
            x1, x2 = minimum(width, maximum(0, x1)), minimum(width, maximum(0, x2))
            y1, y2 = minimum(height, maximum(0, y1)), minimum(height, maximum(0, y2))
        if swap_axes:
            x1, y1, x2, y2 = y1, x1, y2, x2
        store_boxes(out, at, _from_corners(x1, y1, x2, y2, out_format))
