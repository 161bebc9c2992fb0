"""A spatial index of boxes that finds every one that can overlap a given box by more than t.

Two boxes whose IoU is above t also have an IoU above t along each axis. So their widths w and v are
within a factor t of each other, and their centres are less than (w + v) / 2 * (1 - t) / (1 + t) apart.

A box is filed once, in the cell of its centre. A box too large for the cells goes up a level, where
they are four times as long, and each axis has its own level, which suits long thin boxes. Cells are
hashed to buckets, so the extent of a scene costs nothing. A bucket is a chain of blocks of LANES boxes.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.boxes.overlap import AREA, FIELDS, X1, X2, Y1, Y2, Box, boxes_at, put_box
from kernels.runtime.call import Call, empty
from kernels.simd.access import store
from kernels.simd.memory import prefetch
from kernels.simd.vector import LANES, Lanes, convert, is_double, maximum, minimum, splat, where
from kernels.simd.vmath import exponent, floor, nearest, power_of_two
from toolchain.annotations import Array, Integer
from toolchain.language import function, inline

_BOXES_PER_BUCKET = 8
_BUCKETS_IN_CACHE = 16_384
_LEVELS = 16  # per axis
_SLACK = 1e-3  # far above any rounding error in an overlap or a cell number

# Columns of Grid.levels
_CODE, _X_SCALE, _Y_SCALE, _MIN_WIDTH, _MAX_WIDTH, _MIN_HEIGHT, _MAX_HEIGHT = range(7)
# Entries of Grid.tally
_BLOCKS_USED, _LEVELS_USED, CROWDED = range(3)

EVERY_BLOCK = -1


class Grid(NamedTuple):
    blocks: Array  # [block, field, lane]; block b heads bucket b, and the rest continue chains
    links: Array  # the next block of a chain, or 0
    sizes: Array  # boxes per bucket
    levels: Array  # a row for each pair of levels in use
    tally: Array
    x_scale: float  # cells per unit, on the lowest level
    y_scale: float
    threshold: float  # no query will ask about a smaller IoU
    pixel_offset: float


@inline
def _closeness(threshold: float) -> float:
    """How far apart two centres can be, as a share of the boxes' mean size."""
    return (1 - threshold) / (1 + threshold)


@inline
def _clear(block: Array) -> None:
    """Fill a block with inside-out boxes, which overlap nothing."""
    far = splat(convert(np.inf, block))
    store(block, (X1, 0), far)
    store(block, (Y1, 0), far)
    store(block, (X2, 0), 0 - far)
    store(block, (Y2, 0), 0 - far)
    store(block, (AREA, 0), far)


@function
def new_grid(
    call: Call, capacity: int, like: Array, scales: tuple[float, float], threshold: float, offset: float
) -> Grid:
    buckets = capacity // _BOXES_PER_BUCKET + 1
    block_count = buckets + capacity // LANES
    blocks = empty(call, (block_count, FIELDS, LANES), like)
    counters = empty(call, block_count + buckets + 3, np.int32)
    for i in range(len(counters)):
        counters[i] = 0
    links, sizes, tally = counters[:block_count], counters[block_count:-3], counters[-3:]
    tally[_BLOCKS_USED] = buckets
    for bucket in range(buckets):
        _clear(blocks[bucket])
    levels = empty(call, (_LEVELS * _LEVELS, 7), np.float64)
    x_scale, y_scale = min(max(scales[0], 1e-25), 1e25), min(max(scales[1], 1e-25), 1e25)  # safe in float32
    threshold = min(max(threshold - _SLACK, 0.0), 1 - _SLACK)
    return Grid(blocks, links, sizes, levels, tally, x_scale, y_scale, threshold, offset)


@inline
def starting_scale(typical_size: float, threshold: float) -> float:
    """Cells per unit that suit boxes of about that size."""
    return 1 / (typical_size * (0.5 + 7 * _closeness(min(threshold, 1.0))))


@inline
def _hash(column: Any, row: Any, level_code: Any) -> Any:
    # Multiples of these fractions of 2^32 spread a patch of cells almost evenly.
    return column * 0xC13FA9A9 + row * 0x91E10DA5 + level_code * 0x9E3779B1


@inline
def bucket_of(grid: Grid, cell_hash: Any) -> Any:
    return np.uint32(np.int64(np.uint32(cell_hash)) * len(grid.sizes) >> 32)


@inline
def outgrows_cache(grid: Grid) -> bool:
    return len(grid.sizes) > _BUCKETS_IN_CACHE


@inline
def prefetch_bucket(grid: Grid, bucket: Any) -> None:
    for field in range(FIELDS):
        prefetch(grid.blocks, (bucket, field, 0))
    prefetch(grid.links, bucket)
    prefetch(grid.sizes, bucket)


@inline
def _farthest(like: Any) -> float:
    """The cell that stands for all beyond it. A box that far out, in its own sizes, has no width in that type."""
    return 2.0**60 if is_double(like) else 2.0**30


@inline
def _level_and_cell(low: Lanes, high: Lanes, scale: float, grid: Grid) -> tuple[Lanes, Lanes]:
    reach = ((high - low) + grid.pixel_offset) * (1.5 * _closeness(grid.threshold) * scale)
    level = minimum(nearest(exponent(maximum(reach, 1)) * 0.5 + 0.25), _LEVELS - 1)
    cell = (low * 0.5 + high * 0.5) * (power_of_two(level * -2) * scale)
    cell = minimum(maximum(cell, -_farthest(cell)), _farthest(cell))
    if is_double(cell):  # only the lower bits are hashed
        wide = convert(cell, np.int64)
        return convert(level, np.int32), convert(where(convert(wide, cell) > cell, wide - 1, wide), np.int32)
    whole = convert(cell, np.int32)
    return convert(level, np.int32), where(convert(whole, cell) > cell, whole - 1, whole)


@function
def locate(grid: Grid, columns: Array, first: int, count: int, hashes: Array, level_codes: Array) -> None:
    """Work out where `count` boxes, from the `first`, belong."""
    for start in range(0, count, LANES):
        x1, y1, x2, y2, _ = boxes_at(columns, first + start)
        x_level, column = _level_and_cell(x1, x2, grid.x_scale, grid)
        y_level, row = _level_and_cell(y1, y2, grid.y_scale, grid)
        code = x_level * _LEVELS + y_level
        store(level_codes, start, code)
        store(hashes, start, _hash(column, row, code))


@inline
def sides(grid: Grid, box: Box) -> tuple[float, float]:
    x1, y1, x2, y2, _ = box
    return np.float64(x2) - x1 + grid.pixel_offset, np.float64(y2) - y1 + grid.pixel_offset


@inline
def _note_level(grid: Grid, code: int, width: float, height: float) -> None:
    levels, used = grid.levels, grid.tally[_LEVELS_USED]
    at = 0
    while at < used and levels[at, _CODE] != code:
        at += 1
    level = levels[at]
    if at == used:
        grid.tally[_LEVELS_USED] = used + 1
        level[_CODE] = code
        level[_X_SCALE] = grid.x_scale / (1 << 2 * (code // _LEVELS))
        level[_Y_SCALE] = grid.y_scale / (1 << 2 * (code % _LEVELS))
        level[_MIN_WIDTH] = level[_MAX_WIDTH] = width
        level[_MIN_HEIGHT] = level[_MAX_HEIGHT] = height
    level[_MIN_WIDTH], level[_MAX_WIDTH] = min(level[_MIN_WIDTH], width), max(level[_MAX_WIDTH], width)
    level[_MIN_HEIGHT], level[_MAX_HEIGHT] = min(level[_MIN_HEIGHT], height), max(level[_MAX_HEIGHT], height)


@inline
def insert(grid: Grid, box: Box, cell_hash: int, level_code: int) -> None:
    """File a box where `locate` put it."""
    width, height = sides(grid, box)
    _note_level(grid, level_code, width, height)
    block = bucket = bucket_of(grid, cell_hash)
    size = np.uint32(grid.sizes[bucket])
    grid.sizes[bucket] = size + 1
    lane = np.uint32(size & (LANES - 1))
    if size >= LANES:
        grid.tally[CROWDED] += level_code == 0  # only these would gain from smaller cells
        if lane == 0:
            fresh = grid.tally[_BLOCKS_USED]
            grid.tally[_BLOCKS_USED] = fresh + 1
            _clear(grid.blocks[fresh])
            grid.links[fresh] = grid.links[bucket]
            grid.links[bucket] = fresh
        block = np.uint32(grid.links[bucket])
    put_box(grid.blocks[block], lane, box)


@inline
def _cell_range(center: float, reach: float, scale: float, farthest: float) -> tuple[Integer, Integer]:
    low = max(min((center - reach) * scale - _SLACK, farthest), -farthest)
    high = max(min((center + reach) * scale + _SLACK, farthest), -farthest)
    return floor(low), floor(high) + 1


@function
def nearby_buckets(grid: Grid, box: Box, found: Array) -> int:
    """List in `found` the buckets that `box` must be tested against; one may come twice.

    Returns their number, or EVERY_BLOCK when `found` is too short for them.
    """
    x1, y1, x2, y2, area = box
    width, height = sides(grid, box)
    x, y = 0.5 * x1 + 0.5 * x2, 0.5 * y1 + 0.5 * y2
    if not width + height + abs(x) + abs(y) < 1e150:
        return EVERY_BLOCK
    # An area close to underflow has too few digits for its IoU to bound anything.
    threshold = grid.threshold if area > (1e-290 if is_double(area) else 1e-30) else 0.0
    share = 0.5 * _closeness(threshold) * (1 + _SLACK)
    rounding = 1e-15 if is_double(area) else 5e-7
    widest, tallest = (width / threshold, height / threshold) if threshold else (np.inf, np.inf)
    count = 0
    for at in range(grid.tally[_LEVELS_USED]):
        level = grid.levels[at]
        if (
            (level[_MIN_WIDTH] > widest)
            | (level[_MIN_HEIGHT] > tallest)
            | (level[_MAX_WIDTH] < width * threshold)
            | (level[_MAX_HEIGHT] < height * threshold)
        ):
            continue
        x_reach = (width + min(level[_MAX_WIDTH], widest)) * share + abs(x) * rounding
        y_reach = (height + min(level[_MAX_HEIGHT], tallest)) * share + abs(y) * rounding
        left, right = _cell_range(x, x_reach, level[_X_SCALE], _farthest(area))
        top, bottom = _cell_range(y, y_reach, level[_Y_SCALE], _farthest(area))
        cells = min(right - left, 2**31) * min(bottom - top, 2**31)
        if cells > len(found) - count:
            return EVERY_BLOCK
        column, row, code = left, top, np.int64(level[_CODE])
        for _ in range(cells):  # one flat loop mispredicts once, where nested ones would for each row
            found[np.uint32(count)] = bucket_of(grid, _hash(column, row, code))
            count += 1
            wraps = column + 1 == right
            column, row = left if wraps else column + 1, row + wraps
    return count
