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
from kernels.boxes.overlap import AREA, FIELDS, X1, X2, Y1, Y2, Box
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import gather_boxes, load_boxes, load_padded, store
from kernels.simd.memory import prefetch
from kernels.simd.vector import LANES, Lanes, bits, maximum, minimum, splat, where
from toolchain.annotations import Array
from toolchain.language import inline, shared

_FITS_IN_CACHE = 65_536


@inline
def new_columns(call: Call, count: int, like: Array) -> Array:
    """With room for whole vectors."""
    return empty(call, (FIELDS, count + -count % LANES), like)


@inline
def faults(a: Lanes, b: Lanes, c: Lanes, d: Lanes, rule: Rule) -> tuple[Any, Any]:
    """For boxes as they are given: a mask of those that are not finite, and one of those flipped against the rule."""
    x1, y1, x2, y2 = as_corners(a, b, c, d, rule.box_format)
    not_finite = (x1 - x1) + (y1 - y1) + (x2 - x2) + (y2 - y2) != 0  # only a finite x has x - x = 0
    if rule.flipped != FLIPPED_IS_INVALID:
        return not_finite, not_finite
    return not_finite, (c < a) | (d < b) if rule.box_format == CORNERS else (c < 0) | (d < 0)


@inline
def as_box(a: Lanes, b: Lanes, c: Lanes, d: Lanes, rule: Rule) -> Box:
    """Corners and areas, from boxes as they are given."""
    x1, y1, x2, y2 = as_corners(a, b, c, d, rule.box_format)
    if rule.flipped == FLIPPED_IS_SORTED:
        x1, y1, x2, y2 = minimum(x1, x2), minimum(y1, y2), maximum(x1, x2), maximum(y1, y2)
    area = ((x2 - x1) + rule.pixel_offset) * ((y2 - y1) + rule.pixel_offset)
    if rule.measure == PADDLE_IOU:
        area = where((x2 < x1) | (y2 < y1), 0, area)
    if rule.measure == OPENCV_IOU:  # any two boxes of no area coincide there, so an index must find them together
        blank = area == 0
        x1, y1, x2, y2 = where(blank, 0, x1), where(blank, 0, y1), where(blank, 0, x2), where(blank, 0, y2)
    return x1, y1, x2, y2, area


@inline
def store_box(columns: Array, start: int, box: Box) -> None:
    store(columns, (X1, start), box[X1])
    store(columns, (Y1, start), box[Y1])
    store(columns, (X2, start), box[X2])
    store(columns, (Y2, start), box[Y2])
    store(columns, (AREA, start), box[AREA])


@inline
def pad_rows(rows: Array, count: int) -> None:
    """Repeat the last of `count` rows to the end of its vector, for `take_boxes`."""
    store(rows, count, splat(rows[count - 1]))


@inline
def take_boxes(boxes: Array, rows: Array, start: int, scratch: Array) -> Any:
    """The boxes of LANES `rows`, as one vector per coordinate. `scratch` has room for them."""
    if len(rows) > _FITS_IN_CACHE and start + 3 * LANES <= len(rows):
        for lane in range(LANES):
            prefetch(boxes, (np.uint32(rows[start + LANES + lane]), 0))
    if boxes.strides[1] == boxes.itemsize:
        return gather_boxes(boxes, rows, start)
    for lane in range(LANES):
        for field in range(4):
            scratch[4 * lane + field] = boxes[np.uint32(rows[start + lane]), field]
    return load_boxes(scratch, 0)


@shared
def fill_columns(call: Call, columns: RealMatrix, boxes: Boxes, rows: Indices, count: int, rule: Rule) -> bool:
    """Copy the boxes of `count` rows, which have LANES to spare, into `columns`. Returns whether all are valid."""
    spend(call, LANES * count)
    scratch, invalid = empty(call, 4 * LANES, columns), 0
    if count:
        pad_rows(rows, count)
    for start in range(0, count, LANES):
        a, b, c, d = take_boxes(boxes, rows, start, scratch)
        not_finite, forbidden = faults(a, b, c, d, rule)
        invalid |= bits(not_finite | forbidden)
        store_box(columns, start, as_box(a, b, c, d, rule))
    return invalid == 0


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
