"""The upright box formats."""

from typing import Annotated, Any

import numpy as np

from boxcull._engine.settings import CENTER_SIZE, CORNER_SIZE, Reformatting
from kernels.arrays import REAL, RealMatrix
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import load_boxes, store_boxes
from kernels.simd.memory import flat
from kernels.simd.vector import LANES, Lanes, maximum, minimum
from toolchain.annotations import Array, packed
from toolchain.language import function, inline, shared

_STEP = 4 * LANES


@inline
def as_corners(a: Lanes, b: Lanes, c: Lanes, d: Lanes, box_format: int) -> Any:
    if box_format == CORNER_SIZE:
        return a, b, a + c, b + d
    if box_format == CENTER_SIZE:
        return a - c * 0.5, b - d * 0.5, a + c * 0.5, b + d * 0.5
    return a, b, c, d


@inline
def _from_corners(x1: Lanes, y1: Lanes, x2: Lanes, y2: Lanes, box_format: int) -> Any:
    if box_format == CORNER_SIZE:
        return x1, y1, x2 - x1, y2 - y1
    if box_format == CENTER_SIZE:
        return (x1 + x2) * 0.5, (y1 + y2) * 0.5, x2 - x1, y2 - y1
    return x1, y1, x2, y2


@function
def _reformat_vectors(numbers: Array, count: int, how: Reformatting, out: Array) -> None:
    is_clipped = how.max_x < np.inf
    for at in range(0, count, _STEP):
        a, b, c, d = load_boxes(numbers, at)
        a, b, c, d = a * how.x_scale, b * how.y_scale, c * how.x_scale, d * how.y_scale
        if how.in_format == how.out_format and not is_clipped and not how.swap_axes:
            store_boxes(out, at, (a, b, c, d))  # the way by the corners would round
            continue
        x1, y1, x2, y2 = as_corners(a, b, c, d, how.in_format)
        if is_clipped:  # in this order a NaN stays
            x1, x2 = minimum(how.max_x, maximum(0, x1)), minimum(how.max_x, maximum(0, x2))
            y1, y2 = minimum(how.max_y, maximum(0, y1)), minimum(how.max_y, maximum(0, y2))
        if how.swap_axes:
            x1, y1, x2, y2 = y1, x1, y2, x2
        store_boxes(out, at, _from_corners(x1, y1, x2, y2, how.out_format))


@inline
def changes_nothing(how: Reformatting) -> bool:
    is_plain = (how.x_scale == 1) & (how.y_scale == 1) & (how.max_x == np.inf)
    return is_plain and how.in_format == how.out_format and not how.swap_axes


@shared
def reformat(call: Call, boxes: Annotated[Array, packed(REAL, 2)], how: Reformatting, out: RealMatrix) -> None:
    """Both are [rows, 4], and may be the same array."""
    numbers, results = flat(boxes), flat(out)
    spend(call, len(numbers))
    whole = len(numbers) & -_STEP
    _reformat_vectors(numbers, whole, how, results)
    if whole < len(numbers):
        tail = empty(call, _STEP, boxes)
        for i in range(_STEP):
            tail[i] = numbers[whole + i] if whole + i < len(numbers) else 0
        _reformat_vectors(tail, _STEP, how, tail)
        for i in range(len(numbers) - whole):
            results[whole + i] = tail[i]
