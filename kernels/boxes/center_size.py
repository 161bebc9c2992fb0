"""The centre-size coder, in both directions."""

from typing import Annotated, Any, NamedTuple

import numpy as np

from boxcull._engine.settings import CORNERS, LOG_SIZE, YOLOV5_SIZE, Coding, Repeats
from kernels.arrays import REAL, RealMatrix
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.simd.access import load, load_pairs, load_repeated, store, store_pairs
from kernels.simd.memory import flat
from kernels.simd.vector import LANES, Lanes, convert, lane_numbers, maximum, minimum, splat, swap_pairs, where
from kernels.simd.vmath import exp, log, sigmoid
from toolchain.annotations import Array, Choice, packed
from toolchain.language import function, inline, shared

# The type that centres and sizes are worked in is no narrower than that of the result.
_WORK = Choice("work", REAL.dtypes, lambda picks: picks["work"] is np.float64 or picks["real"] is np.float32)
_Table = Annotated[Array, packed(_WORK, 2)]  # [rows, 4]
_RealTable = Annotated[Array, packed(REAL, 2)]

_TILE = 1024  # numbers that are lined up at a time, so that the formulas see only whole vectors
_STEP = 2 * LANES  # numbers per step; x and y take turns along a vector, and go through the same formula


class _Tile(NamedTuple):
    """Flat runs of boxes that go together."""

    source: Array
    anchors: Array
    factors: Array
    size: int  # in numbers


@function
def _copy(source: Array, target: Array, count: int) -> None:
    for at in range(0, count - LANES + 1, LANES):
        store(target, at, load(source, at))
    for at in range(count & -LANES, count):
        target[np.uint32(at)] = source[np.uint32(at)]


@function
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
def center_and_size(first: Lanes, last: Lanes, coding: Coding) -> tuple[Lanes, Lanes]:
    """Of anchors, from their first two numbers and their last two."""
    if coding.anchor_format == CORNERS:
        size = (last - first) + coding.pixel_offset
        return first + size * 0.5, size
    return first, last


@inline
def _plain_deltas(tile: _Tile, at: int, coding: Coding) -> tuple[Lanes, Lanes]:
    """A model's deltas as the shift of the centre and the growth of the size, both in sizes of the anchor."""
    shift, growth = load_pairs(tile.source, at)
    if coding.yx_deltas:
        shift, growth = swap_pairs(shift), swap_pairs(growth)
    if coding.sigmoid:
        shift, growth = sigmoid(shift), sigmoid(growth)
    if coding.size_code == YOLOV5_SIZE:
        shift, growth = shift * 2 - 0.5, (growth * 2) * (growth * 2)
    shift, growth = _weighted(shift, growth, tile, at, coding.divide)
    return shift, exp(minimum(coding.max_log_size, growth)) if coding.size_code == LOG_SIZE else growth


@inline
def _weighted(shift: Lanes, growth: Lanes, tile: _Tile, at: int, divide: bool) -> tuple[Lanes, Lanes]:
    shift_factor, growth_factor = load_pairs(tile.factors, at)
    if divide:
        return shift / shift_factor, growth / growth_factor
    return shift * shift_factor, growth * growth_factor


@function
def _decode_tile(tile: _Tile, coding: Coding, out: Array) -> None:
    most = where(lane_numbers() & 1 == 0, splat(convert(coding.max_x, out)), coding.max_y)
    for at in range(0, tile.size, _STEP):
        shift, growth = _plain_deltas(tile, at, coding)
        first, last = load_pairs(tile.anchors, at)
        center, size = center_and_size(first, last, coding)
        middle, half = convert(shift * size + center, out), convert(growth * size * 0.5, out)
        low, high = middle - half, (middle + half) - coding.far_corner_offset
        if coding.max_x < np.inf:  # in this order a NaN stays
            low, high = minimum(most, maximum(0, low)), minimum(most, maximum(0, high))
        store_pairs(out, at, low, high)


@function
def _encode_tile(tile: _Tile, coding: Coding, out: Array) -> None:
    for at in range(0, tile.size, _STEP):
        low, high = load_pairs(tile.source, at)
        first, last = load_pairs(tile.anchors, at)
        center, size = center_and_size(first, last, coding)
        shift = (((high + low) + (0 if coding.plain_centers else coding.far_corner_offset)) * 0.5 - center) / size
        growth = ((high - low) + coding.far_corner_offset) / size
        if coding.size_code == LOG_SIZE:
            growth = log(maximum(growth, 0 - growth))
        shift, growth = _weighted(shift, growth, tile, at, not coding.divide)
        if coding.yx_deltas:
            shift, growth = swap_pairs(shift), swap_pairs(growth)
        store_pairs(out, at, shift, growth)


@function
def _code(call: Call, tables: Any, repeats: Repeats, coding: Coding, encodes: Any, out: Array) -> None:
    """`tables` are the flat source, anchors and factors. Numba compiles only the branch that `encodes` decides."""
    source, anchors, factors = tables
    size = min(_TILE, len(out) + -len(out) % _STEP)
    tiles, tail = empty(call, (3, size + _STEP), source), empty(call, size, out)
    for first in range(0, len(out), _TILE):
        count = min(_TILE, len(out) - first)
        spend(call, 4 * count)
        whole = count % _STEP == 0
        in_place = whole and len(source) == len(out) and repeats.source == 1
        if not in_place:
            _line_up(source, repeats.source, first, count, tiles[0])
        _line_up(anchors, repeats.anchors, first, count, tiles[1])
        _line_up(factors, repeats.anchors, first, count, tiles[2])
        tile = _Tile(source[first:] if in_place else tiles[0], tiles[1], tiles[2], count)
        if encodes is None:
            _decode_tile(tile, coding, out[first:] if whole else tail)
        else:
            _encode_tile(tile, coding, out[first:] if whole else tail)
        if not whole:
            _copy(tail, out[first:], count)


@shared
def decode(
    call: Call, deltas: _Table, anchors: _Table, factors: _Table, repeats: Repeats, coding: Coding, out: RealMatrix
) -> None:
    """Fill `out` with corners. Centres and half sizes are worked in the inputs' type, and rounded to that of `out`."""
    _code(call, (flat(deltas), flat(anchors), flat(factors)), repeats, coding, None, flat(out))


@shared
def encode(
    call: Call,
    boxes: _RealTable,
    anchors: _RealTable,
    factors: _RealTable,
    repeats: Repeats,
    coding: Coding,
    out: RealMatrix,
) -> None:
    """The reverse of `decode`, for LOG_SIZE and PLAIN_SIZE."""
    _code(call, (flat(boxes), flat(anchors), flat(factors)), repeats, coding, True, flat(out))
