"""Instance masks from prototypes. Only the part of a map that lies under a box is ever computed."""

import numpy as np

from boxcull.kernels.access import fetch, load, store
from boxcull.kernels.jit import Array, Integer, Real, inline, kernel, loop, output, packed, strided
from boxcull.kernels.memory import empty
from boxcull.kernels.settings import LANES
from boxcull.kernels.simd import convert, splat, total
from boxcull.kernels.stored import column_affine, fetch_real, real_type, real_values


@inline
def _pixels_within(low: float, high: float, size: int) -> tuple[Integer, Integer]:
    """The range of the pixels p with low <= p < high."""
    return np.int64(np.ceil(min(max(low, 0), size))), np.int64(np.ceil(min(max(high, 0), size)))


@inline
def _source(pixel: int, size: int, map_size: int) -> tuple[Integer, Integer, Real]:
    """The two map cells that a pixel's centre lies between, and the share of the second."""
    position = max((pixel + 0.5) * (map_size / size) - 0.5, 0.0)
    before = np.int64(position)
    return before, min(before + 1, map_size - 1), position - before


@loop
def _mix(cells: Array, affine: Array, coefficients: Array, first: int, end: int, logits: Array) -> None:
    """Set `logits[x]` to `cells[x] @ coefficients`, for x from `first` to `end`. The coefficients end in zeros."""
    count = cells.shape[1]
    if cells.strides[1] == cells.itemsize and count % LANES == 0:
        for x in range(first, end):
            sums = fetch_real(cells[x], affine, 0) * load(coefficients, 0)
            for start in range(LANES, count, LANES):
                sums = sums + fetch_real(cells[x], affine, start) * load(coefficients, start)
            logits[x] = total(sums)
        return
    for start in range(first, end, LANES):
        sums = splat(coefficients[count])
        for channel in range(count):
            scale, zero_point = column_affine(affine, channel)
            sums = sums + real_values(fetch(cells[:, channel], start), scale, zero_point) * coefficients[channel]
        store(logits, start, sums)


@kernel(
    lambda stored: (
        strided(stored, 3),
        packed(np.float32, 2),
        packed(real_type(stored), 2),
        packed(np.float64, 2),
        output(np.bool_, 3),
    )
)
def assemble(prototypes: Array, affine: Array, coefficients: Array, boxes: Array, masks: Array) -> None:
    """Set the pixels of `masks` [N, H, W], which start as False, from one image's prototypes [h, w, M]."""
    _, height, width = masks.shape
    map_height, map_width, count = prototypes.shape
    weights, logits = empty(count + 1, coefficients), empty(map_width + LANES, coefficients)
    widened = empty((map_height, width), coefficients)  # rows of logits, enlarged along x
    lefts, rights, shares = (
        empty(width, np.uint32),
        empty(width, np.uint32),
        empty(width, coefficients),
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
            _mix(prototypes[row], affine, weights, np.int64(lefts[x1]), np.int64(rights[x2 - 1]) + 1, logits)
            for x in range(np.uint64(x1), np.uint64(x2)):
                left = logits[lefts[x]]
                widened[row, x] = left + (logits[rights[x]] - left) * shares[x]
        for y in range(y1, y2):
            above, below, share = _source(y, height, map_height)
            upper, lower, pixels = widened[above, x1:x2], widened[below, x1:x2], masks[i, y, x1:x2]
            lower_share = convert(share, widened)
            for x in range(len(pixels)):
                pixels[x] = upper[x] + (lower[x] - upper[x]) * lower_share > 0
