"""Instance masks from prototypes. Only the part of a map that lies under a box is ever computed."""

from typing import Annotated

import numpy as np

from kernels.arrays import SCORE, STORED, Affine
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import load, store
from kernels.simd.dequantize import real_columns, real_rows
from kernels.simd.vector import LANES, convert, splat, total
from kernels.simd.vmath import floor
from toolchain.annotations import Array, Integer, Real, strided, writable
from toolchain.language import function, inline, shared

Masks = Annotated[Array, writable(np.bool_, 3)]
Corners = Annotated[Array, strided(np.float64, 2)]


@inline
def _pixels_within(low: float, high: float, size: int) -> tuple[Integer, Integer]:
    """The range of the pixels p with low <= p < high."""
    return -floor(-min(low, size) if low > 0 else 0.0), -floor(-min(high, size) if high > 0 else 0.0)


@inline
def _source(pixel: int, size: int, map_size: int) -> tuple[Integer, Integer, Real]:
    """The two map cells that a pixel's centre lies between, and the share of the second."""
    position = max((pixel + 0.5) * (map_size / size) - 0.5, 0.0)
    before = min(np.int64(position), map_size - 1)
    return before, min(before + 1, map_size - 1), position - before


@function
def _mix(cells: Array, affine: Affine, coefficients: Array, first: int, end: int, logits: Array) -> None:
    """Set `logits[x]` to `cells[x] @ coefficients`, for x from `first` to `end`. The coefficients end in zeros."""
    count = cells.shape[1]
    if cells.strides[1] == cells.itemsize and count % LANES == 0 and count:
        for x in range(first, end):
            sums = real_columns(cells[x], affine, 0) * load(coefficients, 0)
            for start in range(LANES, count, LANES):
                sums = sums + real_columns(cells[x], affine, start) * load(coefficients, start)
            logits[x] = total(sums)
        return
    for start in range(first, end, LANES):
        sums = splat(coefficients[count])
        for channel in range(count):
            sums = sums + real_rows(cells, affine, channel, start) * coefficients[channel]
        store(logits, start, sums)


@shared
def assemble(
    call: Call,
    prototypes: Annotated[Array, strided(STORED, 3)],
    affine: Affine,
    coefficients: Annotated[Array, strided(SCORE, 2)],
    boxes: Corners,
    masks: Masks,
) -> None:
    """Set the pixels of `masks` [N, H, W], which start as False, from one image's prototypes [h, w, M]."""
    _, height, width = masks.shape
    map_height, map_width, count = prototypes.shape
    weights, logits = empty(call, count + 1, coefficients), empty(call, map_width + LANES, coefficients)
    widened = empty(call, (map_height, width), coefficients)  # rows of logits, enlarged along x
    lefts, rights, shares = (
        empty(call, width, np.uint32),
        empty(call, width, np.uint32),
        empty(call, width, coefficients),
    )
    for x in range(width):
        lefts[x], rights[x], shares[x] = _source(x, width, map_width)
    for i in range(len(masks)):
        x1, x2 = _pixels_within(boxes[i, 0], boxes[i, 2], width)
        y1, y2 = _pixels_within(boxes[i, 1], boxes[i, 3], height)
        if x1 >= x2 or y1 >= y2:
            continue
        for channel in range(count + 1):
            weights[channel] = coefficients[i, channel] if channel < count else 0
        for row in range(_source(y1, height, map_height)[0], _source(y2 - 1, height, map_height)[1] + 1):
            spend(call, count * map_width + width)
            _mix(prototypes[row], affine, weights, np.int64(lefts[x1]), np.int64(rights[x2 - 1]) + 1, logits)
            for x in range(np.uint64(x1), np.uint64(x2)):
                left = logits[lefts[x]]
                widened[row, x] = left + (logits[rights[x]] - left) * shares[x]
        for y in range(y1, y2):
            spend(call, width)
            above, below, share = _source(y, height, map_height)
            upper, lower, pixels = widened[above, x1:x2], widened[below, x1:x2], masks[i, y, x1:x2]
            lower_share = convert(share, widened)
            for x in range(len(pixels)):
                pixels[x] = upper[x] + (lower[x] - upper[x]) * lower_share > 0
