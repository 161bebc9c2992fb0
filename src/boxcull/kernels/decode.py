"""Box coding: the centre-size coder in both directions, and distances from distributions."""

from typing import Any

import numpy as np

from boxcull.kernels.access import load, load_boxes, load_pairs, load_repeated, store, store_boxes, store_pairs
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed
from boxcull.kernels.memory import empty, flat
from boxcull.kernels.settings import CORNERS, LANES, LOG_SIZE, YOLOV5_SIZE, Coding
from boxcull.kernels.simd import Lanes, convert, lane_numbers, maximum, minimum, select, splat, swap_pairs
from boxcull.kernels.vmath import exp, log, sigmoid

_TILE = 1024  # numbers that are lined up at a time, so that the formulas see only whole vectors
_STEP = 2 * LANES  # numbers per step; x and y take turns along a vector, and go through the same formula


@loop
def _copy(source: Array, target: Array, count: int) -> None:
    for at in range(0, count - LANES + 1, LANES):
        store(target, at, load(source, at))
    for at in range(count & -LANES, count):
        target[np.uint32(at)] = source[np.uint32(at)]


@loop
def _line_up(table: Array, repeat: int, first: int, count: int, tile: Array) -> None:
    """Fill `tile` with `count` numbers, from the `first`, of a cycle through the boxes of a flat table.

    Each box stands `repeat` times in a row.
    """
    if len(table) == 4 and first:
        return  # still there from the first tile
    at, used, filled = first // (4 * repeat) * 4 % len(table), first % (4 * repeat), 0
    while filled < count:
        if repeat == 1 and len(table) > 4:
            run = min(count - filled, len(table) - at)
            _copy(table[at:], tile[filled:], run)
            at += run
        else:
            run = count if len(table) == 4 else min(count - filled, 4 * repeat - used)
            box = load_repeated(table, at)
            for place in range(filled, filled + run, LANES):
                store(tile, place, box)
            at += 4
        at, used, filled = at if at < len(table) else 0, 0, filled + run
    for place in range(count, count + _STEP, LANES):
        store(tile, place, splat(convert(1, tile)))


@inline
def _center_size(anchors: Array, at: int, coding: Coding) -> tuple[Lanes, Lanes]:
    first, last = load_pairs(anchors, at)
    if coding.anchor_format == CORNERS:
        size = (last - first) + coding.pixel_offset
        return first + size * 0.5, size
    return first, last


@loop
def _decode_tile(deltas: Array, anchors: Array, weights: Array, coding: Coding, count: int, out: Array) -> None:
    most = select(lane_numbers() & 1 == 0, splat(convert(coding.max_x, out)), coding.max_y)
    for at in range(0, count, _STEP):
        shift, growth = load_pairs(deltas, at)
        if coding.yx_deltas:
            shift, growth = swap_pairs(shift), swap_pairs(growth)
        if coding.sigmoid:
            shift, growth = sigmoid(shift), sigmoid(growth)
        if coding.size_code == YOLOV5_SIZE:
            shift, growth = shift * 2 - 0.5, (growth * 2) * (growth * 2)
        shift_weight, growth_weight = load_pairs(weights, at)
        if coding.divide:
            shift, growth = shift / shift_weight, growth / growth_weight
        else:
            shift, growth = shift * shift_weight, growth * growth_weight
        if coding.size_code == LOG_SIZE:
            growth = exp(minimum(coding.max_log_size, growth))
        center, size = _center_size(anchors, at, coding)
        middle, half = convert(shift * size + center, out), convert(growth * size * 0.5, out)
        low, high = middle - half, (middle + half) - coding.far_corner_offset
        if coding.clip:  # in this order a NaN stays
            low, high = minimum(most, maximum(0, low)), minimum(most, maximum(0, high))
        store_pairs(out, at, low, high)


@loop
def _encode_tile(boxes: Array, anchors: Array, weights: Array, coding: Coding, count: int, out: Array) -> None:
    for at in range(0, count, _STEP):
        low, high = load_pairs(boxes, at)
        center, size = _center_size(anchors, at, coding)
        shift = (((high + low) + (0 if coding.plain_centers else coding.far_corner_offset)) * 0.5 - center) / size
        growth = ((high - low) + coding.far_corner_offset) / size
        if coding.size_code == LOG_SIZE:
            growth = log(maximum(growth, 0 - growth))
        shift_weight, growth_weight = load_pairs(weights, at)
        if coding.divide:
            shift, growth = shift * shift_weight, growth * growth_weight
        else:
            shift, growth = shift / shift_weight, growth / growth_weight
        if coding.yx_deltas:
            shift, growth = swap_pairs(shift), swap_pairs(growth)
        store_pairs(out, at, shift, growth)


@loop
def _code(
    source: Array,
    source_repeat: int,
    anchors: Array,
    weights: Array,
    anchor_repeat: int,
    coding: Coding,
    encodes: Any,
    tiles: Array,
    tail: Array,
    out: Array,
) -> None:
    """All arrays but `tiles` are flat. Unless `encodes` is None, it encodes: Numba compiles only that branch."""
    for first in range(0, len(out), _TILE):
        count = min(_TILE, len(out) - first)
        whole = count % _STEP == 0
        in_place = whole and len(source) == len(out)
        if not in_place:
            _line_up(source, source_repeat, first, count, tiles[0])
        _line_up(anchors, anchor_repeat, first, count, tiles[1])
        _line_up(weights, anchor_repeat, first, count, tiles[2])
        given, target = source[first:] if in_place else tiles[0], out[first:] if whole else tail
        if encodes is None:
            _decode_tile(given, tiles[1], tiles[2], coding, count, target)
        else:
            _encode_tile(given, tiles[1], tiles[2], coding, count, target)
        if not whole:
            _copy(tail, out[first:], count)


def _coder_signature(work: Any, real: Any) -> tuple[Any, ...]:
    return packed(work, 2), int, packed(work, 2), packed(work, 2), int, Coding, output(real, 2)


@kernel(_coder_signature)
def decode(
    deltas: Array, delta_repeat: int, anchors: Array, weights: Array, anchor_repeat: int, coding: Coding, out: Array
) -> None:
    """Fill `out` with corners. Inputs are [rows, 4] and repeat as in `_line_up`; weights go with anchors.

    Centres and half sizes are worked in the inputs' type, and rounded to that of `out`.
    """
    tiles, tail = empty((3, _TILE + _STEP), deltas), empty(_TILE, out)
    _code(flat(deltas), delta_repeat, flat(anchors), flat(weights), anchor_repeat, coding, None, tiles, tail, flat(out))


@kernel(lambda real: _coder_signature(real, real))
def encode(
    boxes: Array, box_repeat: int, anchors: Array, weights: Array, anchor_repeat: int, coding: Coding, out: Array
) -> None:
    """The reverse of `decode`, for LOG_SIZE and PLAIN_SIZE."""
    tiles, tail = empty((3, _TILE + _STEP), boxes), empty(_TILE, out)
    _code(flat(boxes), box_repeat, flat(anchors), flat(weights), anchor_repeat, coding, True, tiles, tail, flat(out))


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
        x, y, x_stride, y_stride = load_boxes(flat(out), 4 * start)
        corners = x - left * x_stride, y - top * y_stride, x + right * x_stride, y + bottom * y_stride
        store_boxes(flat(out), 4 * start, corners)
