"""An order of boxes in which each run of LANES lies close together.

The boxes' centres are dealt into a grid over their own extent, which is read as a snake: down one slab and up the
next. A cell that gets many is dealt again, so outliers and districts of any density cost only another pass.
"""

import numpy as np

from kernels.arrays import Boxes, Indices
from kernels.boxes.columns import pad_rows, take_boxes
from kernels.boxes.formats import as_corners
from kernels.runtime.call import Call, empty, mark, release
from kernels.runtime.python import spend
from kernels.simd.access import load, store
from kernels.simd.vector import (
    LANES,
    Lanes,
    convert,
    is_double,
    largest,
    maximum,
    minimum,
    reinterpret,
    smallest,
    splat,
    total,
    where,
)
from toolchain.annotations import Array
from toolchain.language import function, inline, shared

_CROWDED = 4 * LANES  # a cell with more boxes is dealt again
_CELLS_PER_BLOCK = 4  # along a slab, so that blocks need not start where cells do
_FITS_IN_CACHE = 1 << 17
_SIDE_PAST_CACHE = 32  # cells; more write streams than its square evict each other
_WORK_PER_BOX = 32


@inline
def _doublings(sizes: Lanes) -> Lanes:
    return reinterpret(convert(sizes, np.float32)) >> 23 & 0xFF


@inline
def _read_centers(
    call: Call, boxes: Array, rows: Array, count: int, box_format: int, centers: Array
) -> tuple[float, float, float, float, float]:
    """Returns their lowest x and y, their extent along both, and a typical box's width over its height.

    They are halved, so that no extent overflows.
    """
    scratch, oblong = empty(call, 4 * LANES, centers), splat(np.float32(0))
    low_x = low_y = splat(convert(np.inf, centers))
    high_x = high_y = 0 - low_x
    for start in range(0, count, LANES):
        a, b, c, d = take_boxes(boxes, rows, start, scratch)
        x1, y1, x2, y2 = as_corners(a, b, c, d, box_format)
        x, y = x1 * 0.25 + x2 * 0.25, y1 * 0.25 + y2 * 0.25
        store(centers, (0, start), x)
        store(centers, (1, start), y)
        low_x, low_y, high_x, high_y = minimum(x, low_x), minimum(y, low_y), maximum(x, high_x), maximum(y, high_y)
        oblong = oblong + convert(minimum(maximum(_doublings(x2 - x1) - _doublings(y2 - y1), -16), 16), np.float32)
    left, top = np.float64(smallest(low_x)), np.float64(smallest(low_y))
    aspect = np.float64(reinterpret(np.int32((127 + min(max(total(oblong) / count, -16), 16)) * (1 << 23))))
    return left, top, largest(high_x) - left, largest(high_y) - top, aspect


@inline
def _cell_along(centers: Lanes, low: float, extent: float, cells: int) -> Lanes:
    position = (centers - low) * min(cells / extent, 1e307 if is_double(centers) else 1e37)
    return convert(minimum(maximum(position, 0), cells - 1), np.int32)  # in this order a NaN gets cell 0


@function
def _deal(call: Call, boxes: Array, rows: Array, box_format: int, ranks: Array) -> Array:
    """Sort `ranks` by cell. Returns where each cell ends."""
    count = len(ranks)
    unsorted, cells = empty(call, count, np.int32), empty(call, count + LANES, np.int32)
    for i in range(count):
        unsorted[i], cells[i] = ranks[i], rows[np.uint32(ranks[i])]
    pad_rows(cells, count)
    centers = empty(call, (2, count + -count % LANES), boxes)
    left, top, width, height, aspect = _read_centers(call, boxes, cells, count, box_format, centers)

    # A block should have the shape of a typical box.
    blocks = count // LANES if count <= _FITS_IN_CACHE else _SIDE_PAST_CACHE * _SIDE_PAST_CACHE
    ideal = np.sqrt(blocks * width / (height * aspect)) + 0.5
    slabs = np.int64(min(ideal, blocks)) if ideal >= 1 else 1
    steps = (blocks * _CELLS_PER_BLOCK if count <= _FITS_IN_CACHE else blocks) // slabs
    for start in range(0, count, LANES):
        slab, step = (
            _cell_along(load(centers, (0, start)), left, width, slabs),
            _cell_along(load(centers, (1, start)), top, height, steps),
        )
        store(cells, start, slab * steps + where(slab & 1 == 0, step, (steps - 1) - step))

    ends = empty(call, slabs * steps, np.int32)
    for cell in range(len(ends)):
        ends[cell] = 0
    for i in range(count):
        ends[np.uint32(cells[i])] += 1
    first = 0
    for cell in range(len(ends)):
        ends[cell], first = first, first + ends[cell]
    for i in range(count):
        cell = np.uint32(cells[i])
        place = np.uint32(ends[cell])
        ranks[place], ends[cell] = unsorted[i], place + 1
    return ends


@shared
def arrange(call: Call, boxes: Boxes, rows: Indices, box_format: int, ranks: Indices) -> None:
    """Put in order `ranks`, which are more than LANES positions in `rows`."""
    whole = mark(call)
    pending, depth = empty(call, (len(ranks) // _CROWDED + 1, 2), np.int32), 1  # a stack of ranges
    pending[0, 0], pending[0, 1] = 0, len(ranks)
    start = mark(call)
    while depth:
        depth -= 1
        first, end = np.int64(pending[depth, 0]), np.int64(pending[depth, 1])
        spend(call, _WORK_PER_BOX * (end - first))
        ends, cell_start = _deal(call, boxes, rows, box_format, ranks[first:end]), 0
        for cell in range(len(ends)):
            if _CROWDED < ends[cell] - cell_start < end - first:  # if all share a cell, they share a centre
                pending[depth, 0], pending[depth, 1] = first + cell_start, first + ends[cell]
                depth += 1
            cell_start = ends[cell]
        release(call, start)
    release(call, whole)
