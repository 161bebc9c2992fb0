"""Box coding: the centre-size coder in both directions, and distances from distributions."""

from typing import Any

import numpy as np

from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed
from boxcull.kernels.settings import CORNERS, LANES, LOG_SIZE, YOLOV5_SIZE, Coding
from boxcull.kernels.simd import Lanes, convert, load, load_boxes, maximum, minimum, store_boxes
from boxcull.kernels.vmath import exp, log, sigmoid

_TILE = 128  # boxes that are lined up at a time, so that the formulas see only whole vectors


@loop
def _copy(source: Array, target: Array, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@loop
def _line_up(table: Array, repeat: int, first: int, count: int, tile: Array) -> None:
    """Fill `tile` with what boxes `first` onward take from a flat table: box i takes row i // repeat, in a cycle."""
    rows = len(table) // 4
    if rows == 1 and first:
        return  # still there from the first tile
    row, used, filled = first // repeat % rows, first % repeat, 0
    while filled < count:
        source, target = table[4 * row :], tile[4 * filled :]
        if repeat == 1 and rows > 1:
            run = min(count - filled, rows - row)
            _copy(source, target, 4 * run)
            row += run
        else:
            run = count if rows == 1 else min(count - filled, repeat - used)
            a, b, c, d = source[0], source[1], source[2], source[3]
            for i in range(run):
                target[4 * i], target[4 * i + 1], target[4 * i + 2], target[4 * i + 3] = a, b, c, d
            row += 1
        row, used, filled = row if row < rows else 0, 0, filled + run
    for i in range(4 * count, 4 * (count + -count % LANES)):
        tile[i] = 1


@inline
def _center_size(anchors: Array, at: int, coding: Coding) -> Any:
    a, b, c, d = load_boxes(anchors, at)
    if coding.anchor_format == CORNERS:
        width, height = (c - a) + coding.pixel_offset, (d - b) + coding.pixel_offset
        return a + width * 0.5, b + height * 0.5, width, height
    return a, b, c, d


@inline
def _decode_axis(
    shift: Lanes,
    growth: Lanes,
    shift_weight: Lanes,
    growth_weight: Lanes,
    center: Lanes,
    size: Lanes,
    coding: Coding,
    like: Array,
) -> tuple[Lanes, Lanes]:
    if coding.sigmoid:
        shift, growth = sigmoid(shift), sigmoid(growth)
    if coding.size_code == YOLOV5_SIZE:
        shift, growth = shift * 2 - 0.5, (growth * 2) * (growth * 2)
    if coding.divide:
        shift, growth = shift / shift_weight, growth / growth_weight
    else:
        shift, growth = shift * shift_weight, growth * growth_weight
    if coding.size_code == LOG_SIZE:
        growth = exp(minimum(coding.max_log_size, growth))
    middle, half = convert(shift * size + center, like), convert(growth * size * 0.5, like)
    return middle - half, (middle + half) - coding.far_corner_offset


@inline
def _clamp(value: Lanes, most: float) -> Lanes:
    return minimum(most, maximum(0, value))  # in this order a NaN stays


def _coder_signature(work: Any, real: Any) -> tuple[Any, ...]:
    return packed(work, 2), int, packed(work, 2), packed(work, 2), int, Coding, output(real, 2)


@kernel(_coder_signature)
def decode(
    deltas: Array,
    delta_repeat: int,
    anchors: Array,
    weights: Array,
    anchor_repeat: int,
    coding: Coding,
    out: Array,
) -> None:
    """Fill `out` with corners. Inputs are [rows, 4] and repeat as in `_line_up`; weights go with anchors.

    Centres and half sizes are worked in the inputs' type, and rounded to that of `out`.
    """
    tiles, result = np.empty((3, 4 * _TILE), deltas.dtype), np.empty(4 * _TILE, out.dtype)
    for first in range(0, len(out), _TILE):
        count = min(_TILE, len(out) - first)
        _line_up(deltas.reshape(deltas.size), delta_repeat, first, count, tiles[0])
        _line_up(anchors.reshape(anchors.size), anchor_repeat, first, count, tiles[1])
        _line_up(weights.reshape(weights.size), anchor_repeat, first, count, tiles[2])
        for at in range(0, 4 * count, 4 * LANES):
            dx, dy, dw, dh = load_boxes(tiles[0], at)
            if coding.yx_deltas:
                dx, dy, dw, dh = dy, dx, dh, dw
            x, y, width, height = _center_size(tiles[1], at, coding)
            wx, wy, ww, wh = load_boxes(tiles[2], at)
            x1, x2 = _decode_axis(dx, dw, wx, ww, x, width, coding, result)
            y1, y2 = _decode_axis(dy, dh, wy, wh, y, height, coding, result)
            if coding.clip:
                x1, x2 = _clamp(x1, coding.max_x), _clamp(x2, coding.max_x)
                y1, y2 = _clamp(y1, coding.max_y), _clamp(y2, coding.max_y)
            store_boxes(result, at, (x1, y1, x2, y2))
        _copy(result, out.reshape(out.size)[4 * first :], 4 * count)


@inline
def _encode_axis(
    low: Lanes,
    high: Lanes,
    shift_weight: Lanes,
    growth_weight: Lanes,
    center: Lanes,
    size: Lanes,
    coding: Coding,
) -> tuple[Lanes, Lanes]:
    shift = (((high + low) + (0 if coding.plain_centers else coding.far_corner_offset)) * 0.5 - center) / size
    growth = ((high - low) + coding.far_corner_offset) / size
    if coding.size_code == LOG_SIZE:
        growth = log(maximum(growth, 0 - growth))
    if coding.divide:
        return shift * shift_weight, growth * growth_weight
    return shift / shift_weight, growth / growth_weight


@kernel(_coder_signature)
def encode(
    boxes: Array,
    box_repeat: int,
    anchors: Array,
    weights: Array,
    anchor_repeat: int,
    coding: Coding,
    out: Array,
) -> None:
    """The reverse of `decode`, for LOG_SIZE and PLAIN_SIZE."""
    tiles = np.empty((4, 4 * _TILE), boxes.dtype)
    for first in range(0, len(out), _TILE):
        count = min(_TILE, len(out) - first)
        _line_up(boxes.reshape(boxes.size), box_repeat, first, count, tiles[0])
        _line_up(anchors.reshape(anchors.size), anchor_repeat, first, count, tiles[1])
        _line_up(weights.reshape(weights.size), anchor_repeat, first, count, tiles[2])
        for at in range(0, 4 * count, 4 * LANES):
            x1, y1, x2, y2 = load_boxes(tiles[0], at)
            x, y, width, height = _center_size(tiles[1], at, coding)
            wx, wy, ww, wh = load_boxes(tiles[2], at)
            dx, dw = _encode_axis(x1, x2, wx, ww, x, width, coding)
            dy, dh = _encode_axis(y1, y2, wy, wh, y, height, coding)
            store_boxes(tiles[3], at, (dy, dx, dh, dw) if coding.yx_deltas else (dx, dy, dw, dh))
        _copy(tiles[3], out.reshape(out.size)[4 * first :], 4 * count)


@loop
def _expected_distance(logits: Array, side: int, start: int, bin_weights: Array) -> Lanes:
    """The mean of the bin weights under a softmax of one side's logits."""
    first = side * len(bin_weights)
    highest = load(logits, (first, start))
    for step in range(1, len(bin_weights)):
        highest = maximum(load(logits, (first + step, start)), highest)
    mass = moment = highest * 0
    for step in range(len(bin_weights)):
        weight = exp(load(logits, (first + step, start)) - highest)
        mass, moment = mass + weight, moment + weight * bin_weights[step]
    return moment / mass


@kernel(lambda real: (packed(real, 2), packed(np.float64, 1), output(real, 2)))
def decode_distances(logits: Array, bin_weights: Array, out: Array) -> None:
    """Turn the cells in `out`, as x, y, x stride and y stride, into corners, by logits [4 * bins, boxes].

    With no bin weights the four values are the distances. The number of boxes is a multiple of LANES.
    """
    for start in range(0, len(out), LANES):
        if len(bin_weights):
            left = _expected_distance(logits, 0, start, bin_weights)
            top = _expected_distance(logits, 1, start, bin_weights)
            right = _expected_distance(logits, 2, start, bin_weights)
            bottom = _expected_distance(logits, 3, start, bin_weights)
        else:
            left, top = load(logits, (0, start)), load(logits, (1, start))
            right, bottom = load(logits, (2, start)), load(logits, (3, start))
        x, y, x_stride, y_stride = load_boxes(out.reshape(out.size), 4 * start)
        corners = x - left * x_stride, y - top * y_stride, x + right * x_stride, y + bottom * y_stride
        store_boxes(out.reshape(out.size), 4 * start, corners)
