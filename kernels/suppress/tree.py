"""A spatial index of a fixed set of boxes, for the variants that need all of a box's neighbours.

Boxes are put in order of class, and within a class cut into ever smaller slabs, so that each block of
LANES lies close together. Above these leaves, level after level, an entry bounds one block of the level
below. Only those bounds decide what a search finds, so the order can make it slow but never wrong.

(Plain NMS asks only about the few boxes that it has kept so far, and files those in `grid` instead.)
"""

from typing import Annotated, NamedTuple

import numpy as np

from boxcull._engine.settings import Rule
from kernels.arrays import Boxes, Indices, Labels, RealMatrix
from kernels.boxes.columns import IRREGULAR, fill_columns, typical_size
from kernels.boxes.overlap import AREA, FIELDS, X1, X2, Y1, Y2, Box, boxes_at, can_overlap
from kernels.runtime.call import Call, empty, mark, release
from kernels.runtime.python import spend
from kernels.scores.order import from_ordered_integer, sort_by_key
from kernels.simd.memory import prefetch
from kernels.simd.vector import LANES, bits, convert, lane_numbers, largest, lowest_bit, smallest, where
from kernels.suppress.classes import class_end, group_by_class
from toolchain.annotations import Array, writable
from toolchain.language import function, inline, shared

_LEVEL_BITS = 4  # LANES is 2 to this power
_MOST_LEVELS = 9
_SAMPLES = 32
_LOOK_AHEAD = 4
_FITS_IN_CACHE = 16_384
_STEPS_PER_SIZE = 4  # centres are sorted as whole numbers, this many to a typical box
_WORK_PER_BLOCK = 256  # that a search finds, with what its caller then does

_Pairs = Annotated[Array, writable(np.int32, 2)]


class Tree(NamedTuple):
    columns: RealMatrix  # the boxes, each at its place; behind them the levels of bounds
    starts: Indices  # where each level starts in `columns`; the last entry is the end
    rows: Indices  # the caller's row at each place
    places: Indices  # the place of the best box, of the second best, and so on
    classes: _Pairs  # for each place: the first place of its class, and the end
    found: _Pairs  # for each block that `nearby` has found: its first place, and a bit for each lane that meets
    margin: float  # boxes further apart than this do not overlap
    least_area: float  # a smaller box overlaps nothing, so it is neither found nor searched for


@function
def _sort_along_longer_side(call: Call, ranks: Array, centers: Array) -> None:
    spread = 0  # of x less that of y, from a sample
    step = len(ranks) // _SAMPLES + 1
    for i in range(step, len(ranks), step):
        one, other = np.uint32(ranks[i]), np.uint32(ranks[i // 2])
        spread += abs(centers[0, one] - centers[0, other]) - abs(centers[1, one] - centers[1, other])
    sort_by_key(call, ranks, centers[0 if spread > 0 else 1])


@function
def _arrange(call: Call, ranks: Array, first: int, end: int, centers: Array) -> None:
    """Order one class: sort it and cut it in four, again and again, down to single blocks."""
    if end - first <= LANES:
        return
    _sort_along_longer_side(call, ranks[first:end], centers)
    slab = LANES
    while 4 * slab < end - first:
        slab *= 4
    while slab > LANES:
        for start in range(first - first % slab, end, slab):
            _sort_along_longer_side(call, ranks[max(start, first) : min(start + slab, end)], centers)
        slab //= 4


@function
def _bound_levels(columns: Array, starts: Array, count: int, least_area: float) -> None:
    for level in range(len(starts) - 2):
        for block in range(0, count, LANES):
            x1, y1, x2, y2, area = boxes_at(columns, starts[level] + block)
            filled, parent = lane_numbers() < count - block, starts[level + 1] + block // LANES
            if level == 0:
                filled = filled & ((area >= least_area) | (area != area))
            columns[X1, parent] = smallest(where(filled, x1, np.inf))
            columns[Y1, parent] = smallest(where(filled, y1, np.inf))
            columns[X2, parent] = largest(where(filled, x2, -np.inf))
            columns[Y2, parent] = largest(where(filled, y2, -np.inf))
        count = (count + LANES - 1) // LANES


@inline
def _whole_centers(call: Call, columns: Array, count: int, pixel_offset: float) -> Array:
    centers = empty(call, (2, count), np.int32)
    for axis in range(2):
        scale = _STEPS_PER_SIZE / typical_size(columns, axis, count, pixel_offset)
        origin = 0.5 * columns[axis, count // 2]
        for rank in range(count):
            center = ((0.5 * columns[axis, rank] - origin) + (0.5 * columns[2 + axis, rank] - origin)) * scale
            centers[axis, rank] = min(center, 2.0**30) if center > -(2.0**30) else -(2.0**30)
    return centers


@inline
def _level_starts(call: Call, count: int) -> Array:
    starts, levels = empty(call, _MOST_LEVELS, np.int32), 0
    starts[0] = 0
    while levels == 0 or count > 1:
        count = max((count + LANES - 1) // LANES, 1)
        starts[levels + 1] = starts[levels] + count * LANES
        levels += 1
    return starts[: levels + 1]


@shared
def build_tree(call: Call, boxes: Boxes, order: Indices, labels: Labels, rule: Rule) -> Tree:
    """The tree of the valid `boxes[order]`, where `order` runs best first."""
    count = len(order)
    starts = _level_starts(call, count)
    columns, found = (
        empty(call, (FIELDS, starts[-1] + 2 * LANES), boxes),
        empty(call, (starts[-1] // LANES + 1, 2), np.int32),
    )
    rows, places, classes = (
        empty(call, count, np.int32),
        empty(call, count, np.int32),
        empty(call, (count, 2), np.int32),
    )
    start = mark(call)
    is_irregular = fill_columns(call, columns, boxes, order, rule) & IRREGULAR != 0
    centers = _whole_centers(call, columns, count, rule.pixel_offset)
    by_class = group_by_class(call, order, labels)
    first = 0
    while first < count:
        end = class_end(by_class, first)
        _arrange(call, by_class.ranks, first, end, centers)
        for place in range(first, end):
            rank = np.uint32(by_class.ranks[place])
            places[rank], rows[place], classes[place, 0], classes[place, 1] = place, order[rank], first, end
        first = end
    release(call, start)
    fill_columns(call, columns, boxes, rows, rule)
    least_area = -np.inf if is_irregular or can_overlap(0, rule.measure) else np.float64(from_ordered_integer(1, boxes))
    _bound_levels(columns, starts, count, least_area)
    return Tree(
        columns, starts, rows, places, classes, found, np.inf if is_irregular else rule.pixel_offset, least_area
    )


@inline
def nearby(call: Call, tree: Tree, box: Box, place: int) -> tuple[int, int]:
    """Find the boxes that meet `box`, among those of the class at `place`.

    Returns a range of the rows of `tree.found`, in which the blocks rise.
    """
    found = tree.found
    if box[AREA] < tree.least_area:
        return 0, 0
    margin = convert(tree.margin, tree.columns)
    left, top, right, bottom = box[X1] - margin, box[Y1] - margin, box[X2] + margin, box[Y2] + margin
    first, last = np.int64(tree.classes[np.uint32(place), 0]), np.int64(tree.classes[np.uint32(place), 1]) - 1
    level = 0
    while first >> _LEVEL_BITS * (level + 1) != last >> _LEVEL_BITS * (level + 1):
        level += 1
    found[0, 0] = first >> _LEVEL_BITS * level & -LANES
    begin, end = 0, 1
    while True:
        lowest, highest, tail = first >> _LEVEL_BITS * level, last >> _LEVEL_BITS * level, end
        for i in range(begin, end):
            block = found[np.uint32(i), 0]
            x1, y1, x2, y2, _ = boxes_at(tree.columns, np.uint32(tree.starts[np.uint32(level)] + block))
            in_class = (lane_numbers() >= lowest - block) & (lane_numbers() <= highest - block)
            meeting = bits(in_class & (x1 <= right) & (y1 <= bottom) & (x2 >= left) & (y2 >= top))
            found[np.uint32(i), 1] = meeting
            while meeting and level:
                found[np.uint32(tail), 0] = (block + lowest_bit(meeting)) * LANES
                meeting &= meeting - 1
                tail += 1
        if level == 0:
            spend(call, _WORK_PER_BLOCK * (end + 1))
            return begin, end
        begin, end, level = end, tail, level - 1


@inline
def look_ahead(tree: Tree, rank: int, by_place: Array) -> int:
    """Start to load what a search will soon read, `by_place` included: in order of score, boxes lie all over the memory.

    Returns the place of a box whose turn comes sooner still.
    """
    last = len(tree.places) - 1
    if last > _FITS_IN_CACHE:
        place = np.uint32(tree.places[np.uint32(min(rank + 2 * _LOOK_AHEAD, last))])
        for field in range(FIELDS):
            prefetch(tree.columns, (field, place & -LANES))
            prefetch(tree.columns, (field, place | LANES - 1))
        for field in range(4):
            prefetch(tree.columns, (field, tree.starts[1] + place // LANES))
        prefetch(tree.classes, (place, 0))
        prefetch(tree.rows, place)
        prefetch(by_place, place)
    return tree.places[np.uint32(min(rank + _LOOK_AHEAD, last))]


@inline
def forget_bounds(tree: Tree) -> None:
    """Leave the levels above the leaves empty, for `move` to fill."""
    for at in range(tree.starts[1], tree.starts[-1]):
        tree.columns[X1, at] = tree.columns[Y1, at] = np.inf
        tree.columns[X2, at] = tree.columns[Y2, at] = -np.inf


@inline
def move(tree: Tree, place: int, box: Box) -> None:
    """Widen the bounds above `place`, whose box has become `box`."""
    for level in range(1, len(tree.starts) - 1):
        at, columns = np.uint32(tree.starts[level] + (place >> _LEVEL_BITS * level)), tree.columns
        columns[X1, at], columns[Y1, at] = min(columns[X1, at], box[X1]), min(columns[Y1, at], box[Y1])
        columns[X2, at], columns[Y2, at] = max(columns[X2, at], box[X2]), max(columns[Y2, at], box[Y2])
