"""Peaks of integer scores that have a scale for each class, so that stored values cannot be compared across classes.

Each class's threshold is turned into a stored value instead. One read in the stored type then finds the blocks of rows
in which any class may pass, and only those are dequantised.
"""

from typing import Annotated

import numpy as np

from kernels.arrays import Affine
from kernels.runtime.call import Call, empty, mark, release
from kernels.scores.peaks import read_peaks
from kernels.simd.access import load, load_padded, load_wide, store
from kernels.simd.vector import ALL_LANES, LANES, bits, convert, maximum, minimum, splat
from toolchain.annotations import Array, Choice, strided, writable
from toolchain.language import function, inline, shared

_INTEGER = Choice("integer", (np.int8, np.uint8, np.int16))
_COLUMNS_AT_A_TIME = 8


@inline
def _highest_failing(call: Call, values: Array, affine: Affine, least: float) -> Array:
    """For each class, a stored value whose real one is under `least`. Empty if some class has none."""
    classes, bits_wide = values.shape[1], 8 * values.itemsize
    lowest = 0 if convert(-1, values) > 0 else -(1 << bits_wide - 1)
    failing, lacking = empty(call, classes + LANES, values), 0
    for start in range(0, classes, LANES):
        # A step lower covers the rounding towards 0 below; the rest, that of this and of the real values.
        limit = least / load_padded(affine.scales, start) + load_padded(affine.zero_points, start) - 1.25
        lacking |= bits(limit >= lowest) ^ ALL_LANES
        limit = minimum(maximum(limit, lowest), lowest + (1 << bits_wide) - 1)
        store(failing, start, convert(convert(limit, np.int32), values))
    return failing[: 0 if lacking else classes]


@function
def _mark_along_rows(values: Array, failing: Array, marks: Array) -> None:
    (rows, classes), width = values.shape, 64 // values.itemsize
    for column in range(0, classes, _COLUMNS_AT_A_TIME):
        for next_row in range(0, rows, width):
            start = min(next_row, rows - width)  # the last vector overlaps the one before it
            above = load_wide(marks, start)
            for step in range(_COLUMNS_AT_A_TIME):
                label = np.uint32(min(column + step, classes - 1))
                above = above | maximum(load_wide(values[:, label], start), failing[label]) ^ failing[label]
            store(marks, start, above)


@function
def _mark_along_classes(values: Array, failing: Array, marks: Array) -> None:
    """It marks the first row of each block for all."""
    (rows, classes), width = values.shape, 64 // values.itemsize
    for block in range(0, rows, LANES):
        first, any_above = min(block, rows - LANES), 0  # the last block overlaps the one before it
        for next_column in range(0, classes, width if classes >= width else LANES):
            if classes >= width:
                start = min(next_column, classes - width)
                wide = load_wide(failing, start)
                for row in range(LANES):
                    wide = maximum(load_wide(values, (first + row, start)), wide)
                any_above |= bits(wide != load_wide(failing, start))
            else:
                start = min(next_column, classes - LANES)
                narrow = load(failing, start)
                for row in range(LANES):
                    narrow = maximum(load(values, (first + row, start)), narrow)
                any_above |= bits(narrow != load(failing, start))
        marks[block] = any_above != 0


@shared
def read_reaching_peaks(
    call: Call,
    values: Annotated[Array, strided(_INTEGER, 2)],
    affine: Affine,
    least: float,
    peaks: Annotated[Array, writable(np.float32, 1)],
) -> bool:
    """As `read_peaks`, but a row in which no value reaches `least` may get -inf. Returns False if it has not tried."""
    (rows, classes), start = values.shape, mark(call)
    rows_are_adjacent = values.strides[0] == values.itemsize and rows >= 64
    failing = _highest_failing(call, values, affine, least)
    if not len(failing) or not (
        rows_are_adjacent or (values.strides[1] == values.itemsize and min(rows, classes) >= LANES)
    ):
        release(call, start)
        return False
    marks = empty(call, rows + LANES, values)  # not 0 for a row in which a class may pass
    for row in range(len(marks)):
        marks[row] = 0
    if rows_are_adjacent:
        _mark_along_rows(values, failing, marks)
    else:
        _mark_along_classes(values, failing, marks)

    first = 0  # of a run of blocks with marks
    for block in range(0, rows + LANES, LANES):
        if block < rows and bits(load(marks, block) != 0):
            continue
        if first < block:
            read_peaks(call, values[first:block], affine, peaks[first:])
        if block < rows:
            store(peaks, block, splat(np.float32(-np.inf)))
        first = block + LANES
    release(call, start)
    return True
