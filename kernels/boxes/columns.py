"""Candidates' boxes, brought into the column-wise form that the overlap formulas read."""

from typing import Any

import numpy as np

from boxcull._engine.settings import (
    BOX_FLIPPED,
    BOX_NOT_FINITE,
    BOX_OF_NEGATIVE_SIZE,
    CORNERS,
    FLIPPED_IS_INVALID,
    FLIPPED_IS_SORTED,
    OPENCV_IOU,
    PADDLE_IOU,
    Rule,
)
from kernels.arrays import Boxes, Indices, RealMatrix
from kernels.boxes.formats import as_corners
from kernels.boxes.overlap import AREA, FIELDS, OPENCV_NO_AREA, X1, X2, Y1, Y2, boxes_at
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import load_boxes, load_padded, store
from kernels.simd.memory import prefetch
from kernels.simd.vector import LANES, Lanes, bits, convert, maximum, minimum, reinterpret, splat, where
from toolchain.annotations import Array
from toolchain.language import function, inline, shared

_LOOK_AHEAD = 32
_FITS_IN_CACHE = 65_536

# What `fill_columns` reports, as bits.
INVALID = 1  # a box is not finite, or is flipped where the rule forbids it
IRREGULAR = 2  # a box can suppress, or be suppressed by, one that it does not touch


@inline
def _padded_length(count: int) -> int:
    """Room for `count` boxes, and for a vector that starts at the last of them."""
    return (count // LANES + 2) * LANES


@inline
def new_columns(call: Call, count: int, like: Array) -> Array:
    return empty(call, (FIELDS, _padded_length(count)), like)


@inline
def faults(a: Lanes, b: Lanes, c: Lanes, d: Lanes, rule: Rule) -> tuple[Any, Any]:
    """For boxes as they are given: a mask of those that are not finite, and one of those flipped against the rule."""
    x1, y1, x2, y2 = as_corners(a, b, c, d, rule.box_format)
    not_finite = (x1 - x1) + (y1 - y1) + (x2 - x2) + (y2 - y2) != 0  # only a finite x has x - x = 0
    if rule.flipped != FLIPPED_IS_INVALID:
        return not_finite, not_finite
    return not_finite, (c < a) | (d < b) if rule.box_format == CORNERS else (c < 0) | (d < 0)


@shared
def fill_columns(call: Call, columns: RealMatrix, boxes: Boxes, rows: Indices, rule: Rule) -> int:
    """Copy `boxes[rows]` into `columns` as corners with areas. Returns INVALID and IRREGULAR as they apply."""
    spend(call, LANES * len(rows))
    count = len(rows)
    for field in range(FIELDS):
        for start in range(count & -LANES, _padded_length(count), LANES):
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
        not_finite, forbidden = faults(a, b, c, d, rule)
        invalid |= bits(not_finite | forbidden)
        if rule.flipped == FLIPPED_IS_SORTED:
            x1, y1, x2, y2 = minimum(x1, x2), minimum(y1, y2), maximum(x1, x2), maximum(y1, y2)
        flipped = (x2 < x1) | (y2 < y1)
        area = ((x2 - x1) + rule.pixel_offset) * ((y2 - y1) + rule.pixel_offset)
        if rule.measure == PADDLE_IOU:
            area = where(flipped, 0, area)
            irregular |= bits(flipped | (area == np.inf))
        if rule.measure == OPENCV_IOU:  # any two boxes of no area coincide there, so an index must find them together
            blank = area == 0
            x1, y1, x2, y2 = where(blank, 0, x1), where(blank, 0, y1), where(blank, 0, x2), where(blank, 0, y2)
            irregular |= bits((area != 0) & (flipped | (area <= OPENCV_NO_AREA) | (area == np.inf)))
        store(columns, (X1, start), x1)
        store(columns, (Y1, start), y1)
        store(columns, (X2, start), x2)
        store(columns, (Y2, start), y2)
        store(columns, (AREA, start), area)
    return (INVALID if invalid else 0) | (IRREGULAR if irregular else 0)


@function
def typical_size(columns: Array, axis: int, count: int, pixel_offset: float) -> float:
    """Along X1 or Y1, from a sample. The mean of floats' bit patterns is about geometric, so it ignores outliers."""
    total, sampled = 0, 0
    for i in range(0, count, count // 32 + 1):
        size = np.float32(columns[axis + 2, i] - columns[axis, i] + pixel_offset)
        total, sampled = (total + reinterpret(size), sampled + 1) if size > 0 else (total, sampled)
    return np.float64(reinterpret(np.int32(total // sampled))) if sampled else 1.0


@inline
def load_any_boxes(boxes: Array, start: int) -> Any:
    """LANES rows of [rows, 4] with any strides, as one vector per coordinate. Lanes past the end repeat the last."""
    if boxes.strides[1] == boxes.itemsize and boxes.strides[0] == 4 * boxes.itemsize and start + LANES <= len(boxes):
        return load_boxes(boxes, (start, 0))
    a, b = load_padded(boxes[:, 0], start), load_padded(boxes[:, 1], start)
    return a, b, load_padded(boxes[:, 2], start), load_padded(boxes[:, 3], start)


@shared
def find_problems(call: Call, boxes: Boxes, rule: Rule) -> Indices:
    """What is wrong with each box, or 0. The result is empty if nothing is wrong with any."""
    spend(call, 4 * len(boxes))
    problems, any_found = empty(call, len(boxes) + LANES, np.int32), 0
    flipped = splat(np.int32(BOX_FLIPPED if rule.box_format == CORNERS else BOX_OF_NEGATIVE_SIZE))
    for start in range(0, len(boxes), LANES):
        a, b, c, d = load_any_boxes(boxes, start)
        not_finite, forbidden = faults(a, b, c, d, rule)
        store(problems, start, where(not_finite, BOX_NOT_FINITE, where(forbidden, flipped, 0)))
        any_found |= bits(not_finite | forbidden)
    return problems[: len(boxes) if any_found else 0]
