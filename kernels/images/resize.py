"""Resizing a photo by plain interpolation, without antialiasing: that is how detectors saw their training photos."""

from typing import Annotated

import numpy as np

from boxcull._engine.settings import Placement
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import load, store
from kernels.simd.vector import LANES
from kernels.simd.vmath import floor
from toolchain.annotations import Array, Real, packed, writable
from toolchain.language import function, inline

# Both are [height, width * channels].
Photo = Annotated[Array, packed(np.uint8, 2)]
Canvas = Annotated[Array, writable(np.uint8, 2)]

_CUBIC_SLOPE = -0.75  # of Keys' kernel at distance 1: OpenCV's and torch's choice, where Pillow has -0.5


@inline
def _weight(distance: float, taps: int) -> Real:
    if taps == 2:
        return 1 - distance
    if distance <= 1:
        return 1 + distance * distance * ((_CUBIC_SLOPE + 2) * distance - (_CUBIC_SLOPE + 3))
    return _CUBIC_SLOPE * (distance - 1) * (distance - 2) * (distance - 2)


@function
def _set_taps(size: int, step: int, sources: Array, weights: Array) -> None:
    """For each new pixel along an axis, `step` times the old pixels that it mixes, and their weights."""
    count, taps = weights.shape
    for pixel in range(count):
        position = (pixel + 0.5) * (size / count) - 0.5
        first = floor(position) + 1 - taps // 2
        for tap in range(taps):
            sources[pixel, tap] = min(max(first + tap, 0), size - 1) * step
            weights[pixel, tap] = _weight(abs(first + tap - position), taps)


@function
def _mix_rows(image: Array, rows: Array, weights: Array, line: Array) -> None:
    a, b, wa, wb = image[rows[0]], image[rows[1]], weights[0], weights[1]
    if len(rows) == 2:
        for x in range(len(a)):
            line[x] = np.float32(a[x]) * wa + np.float32(b[x]) * wb
        return
    c, d, wc, wd = image[rows[2]], image[rows[3]], weights[2], weights[3]
    for x in range(len(a)):
        line[x] = np.float32(a[x]) * wa + np.float32(b[x]) * wb + np.float32(c[x]) * wc + np.float32(d[x]) * wd


@function
def _mix_columns(line: Array, columns: Array, weights: Array, channels: int, mixed: Array) -> None:
    """A vector holds a pixel's channels in its first lanes, and the next pixel overwrites the others."""
    cubic = weights.shape[1] == 4
    for x in range(len(columns)):
        pixel = load(line, columns[x, 0]) * weights[x, 0] + load(line, columns[x, 1]) * weights[x, 1]
        if cubic:
            pixel = pixel + load(line, columns[x, 2]) * weights[x, 2] + load(line, columns[x, 3]) * weights[x, 3]
        store(mixed, x * channels, pixel)


@function
def _round(mixed: Array, pixels: Array) -> None:
    for x in range(len(pixels)):
        pixels[x] = np.int32(min(max(mixed[x] + np.float32(0.5), np.float32(0)), np.float32(255)))


@function
def resize(call: Call, image: Photo, channels: int, taps: int, placement: Placement, canvas: Canvas) -> None:
    """Each new pixel mixes 2 or 4 `taps` along each axis."""
    top, left, height, width = placement
    rows, row_weights = empty(call, (height, taps), np.int64), empty(call, (height, taps), np.float32)
    columns, column_weights = empty(call, (width, taps), np.int64), empty(call, (width, taps), np.float32)
    _set_taps(len(image), 1, rows, row_weights)
    _set_taps(image.shape[1] // channels, channels, columns, column_weights)
    line, mixed = empty(call, image.shape[1] + LANES, np.float32), empty(call, width * channels + LANES, np.float32)
    for x in range(image.shape[1], len(line)):
        line[x] = 0
    for y in range(height):
        spend(call, len(line) + len(mixed))
        _mix_rows(image, rows[y], row_weights[y], line)
        _mix_columns(line, columns, column_weights, channels, mixed)
        _round(mixed, canvas[top + y, left * channels : (left + width) * channels])
