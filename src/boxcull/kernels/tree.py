"""A spatial index of a fixed set of boxes, for the variants that need all of a box's neighbours.

Boxes are put in order of class, and within a class cut into ever smaller slabs, so that each block of
LANES lies close together. Above these leaves, level after level, an entry bounds one block of the level
below. Only those bounds decide what a search finds, so the order can make it slow but never wrong.

(Plain NMS asks only about the few boxes that it has kept so far, and files those in `grid` instead.)
"""

from typing import Any, NamedTuple

import numpy as np

from boxcull.kernels.columns import IRREGULAR, fill_columns, typical_size
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed, record, strided
from boxcull.kernels.memory import empty, prefetch
from boxcull.kernels.order import from_ordered_integer, sort_by_key, sort_by_label, workspace_size
from boxcull.kernels.overlap import AREA, FIELDS, X1, X2, Y1, Y2, Box, box_at, boxes_at, can_overlap
from boxcull.kernels.settings import LANES, Rule
from boxcull.kernels.simd import bits, convert, count_bits, lane_numbers, largest, lowest_bit, select, smallest

_LEVEL_BITS = 4  # LANES is 2 to this power
_MOST_LEVELS = 9
_SAMPLES = 32
_LOOK_AHEAD = 4
_FITS_IN_CACHE = 16_384
_STEPS_PER_SIZE = 4  # centres are sorted as whole numbers, this many to a typical box


class Tree(NamedTuple):
    columns: Array  # the boxes, each at its place; behind them the levels of bounds
    starts: Array  # where each level starts in `columns`; the last entry is the end
    rows: Array  # the caller's row at each place
    places: Array  # the place of the best box, of the second best, and so on
    classes: Array  # [place, 2]: the first place of its class, and the end
    margin: float  # boxes further apart than this do not overlap
    least_area: float  # a smaller box overlaps nothing, so it is neither found nor searched for


def tree_type(real: Any) -> Any:
    indices = output(np.int32, 1)
    return record(Tree, output(real, 2), indices, indices, indices, output(np.int32, 2), float, float)


@loop
def _sort_along_longer_side(ranks: Array, centers: Array, workspace: Array) -> None:
    spread = 0  # of x less that of y, from a sample
    step = len(ranks) // _SAMPLES + 1
    for i in range(step, len(ranks), step):
        own, other = np.uint32(ranks[i]), np.uint32(ranks[i // 2])
        spread += abs(centers[0, own] - centers[0, other]) - abs(centers[1, own] - centers[1, other])
    sort_by_key(ranks, centers[0 if spread > 0 else 1], workspace)


@loop
def _arrange(ranks: Array, first: int, end: int, centers: Array, workspace: Array) -> None:
    """Order one class: sort it and cut it in four, again and again, down to single blocks."""
    if end - first <= LANES:
        return
    _sort_along_longer_side(ranks[first:end], centers, workspace)
    slab = LANES
    while 4 * slab < end - first:
        slab *= 4
    while slab > LANES:
        for start in range(first - first % slab, end, slab):
            _sort_along_longer_side(ranks[max(start, first) : min(start + slab, end)], centers, workspace)
        slab //= 4


@loop
def _bound_levels(columns: Array, starts: Array, count: int, least_area: float) -> None:
    for level in range(len(starts) - 2):
        for block in range(0, count, LANES):
            x1, y1, x2, y2, area = boxes_at(columns, starts[level] + block)
            filled, parent = lane_numbers() < count - block, starts[level + 1] + block // LANES
            if level == 0:
                filled = filled & ((area >= least_area) | (area != area))
            columns[X1, parent] = smallest(select(filled, x1, np.inf))
            columns[Y1, parent] = smallest(select(filled, y1, np.inf))
            columns[X2, parent] = largest(select(filled, x2, -np.inf))
            columns[Y2, parent] = largest(select(filled, y2, -np.inf))
        count = (count + LANES - 1) // LANES


@loop
def _fill(
    columns: Array,
    rows: Array,
    places: Array,
    classes: Array,
    boxes: Array,
    order: Array,
    labels: Array,
    rule: Rule,
    centers: Array,
    workspace: Array,
) -> bool:
    """Returns whether some box can overlap one that it does not touch."""
    count, ranks = len(order), rows  # each place holds its rank until the rows are known
    for rank in range(count):
        ranks[rank], places[rank] = rank, order[rank]
    irregular = fill_columns(columns, boxes, places, rule) & IRREGULAR != 0
    for axis in range(2):
        scale = _STEPS_PER_SIZE / typical_size(columns, axis, count, rule.pixel_offset)
        origin = 0.5 * columns[axis, count // 2]
        for rank in range(count):
            center = ((0.5 * columns[axis, rank] - origin) + (0.5 * columns[2 + axis, rank] - origin)) * scale
            centers[axis, rank] = min(center, 2.0**30) if center > -(2.0**30) else -(2.0**30)
    if len(labels):
        sort_by_label(ranks, places, labels, workspace)
    first = 0
    while first < count:
        end = first + 1 if len(labels) else count
        while end < count and labels[order[ranks[end]]] == labels[order[ranks[first]]]:
            end += 1
        _arrange(ranks, first, end, centers, workspace)
        for place in range(first, end):
            classes[place, 0], classes[place, 1] = first, end
        first = end
    for place in range(count):
        own_rank = np.uint32(ranks[place])
        places[own_rank], rows[place] = place, order[own_rank]
    fill_columns(columns, boxes, rows, rule)
    return irregular


@kernel(lambda real: (strided(real, 2), packed(np.int64, 1), strided(np.int64, 1), Rule))
def build(boxes: Array, order: Array, labels: Array, rule: Rule) -> Tree:
    """The tree of one or more valid `boxes[order]`, where `order` runs best first. Empty `labels` mean one class."""
    count = size = len(order)
    starts, levels = empty(_MOST_LEVELS, np.int32), 0
    starts[0] = 0
    while levels == 0 or size > 1:
        size = (size + LANES - 1) // LANES
        starts[levels + 1] = starts[levels] + size * LANES
        levels += 1
    columns = empty((FIELDS, starts[levels] + 2 * LANES), boxes)
    rows, places, classes = empty(count, np.int32), empty(count, np.int32), empty((count, 2), np.int32)
    centers, workspace = empty((2, count), np.int32), empty(workspace_size(count), np.int32)
    irregular = _fill(columns, rows, places, classes, boxes, order, labels, rule, centers, workspace)
    smallest_area = np.float64(from_ordered_integer(1, boxes))
    least_area = -np.inf if irregular or can_overlap(0, rule.measure) else smallest_area
    _bound_levels(columns, starts[: levels + 1], count, least_area)
    return Tree(
        columns, starts[: levels + 1], rows, places, classes, np.inf if irregular else rule.pixel_offset, least_area
    )


@inline
def search_room(tree: Tree) -> tuple[int, int]:
    """The shape of the int32 array that `nearby` needs."""
    return tree.starts[-1] // LANES + 1, 2


@inline
def nearby(tree: Tree, box: Box, place: int, found: Array) -> tuple[int, int]:
    """Find the boxes that meet `box`, among those of the class at `place`.

    Returns a range of rows of `found`. Each holds a block's first place, rising, and a bit for each lane that meets.
    """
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
            return begin, end
        begin, end, level = end, tail, level - 1


@inline
def look_ahead(tree: Tree, rank: int, own: Array) -> int:
    """Start to load what a search will soon read, `own` included: in order of score, boxes lie all over the memory.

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
        prefetch(own, place)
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


@kernel(lambda real: (tree_type(real),))
def estimate_meetings(tree: Tree) -> int:
    """About how many pairs of boxes meet, from a sample."""
    found, step, meetings = empty(search_room(tree), np.int32), len(tree.rows) // (2 * _SAMPLES) + 1, 0
    for place in range(0, len(tree.rows), step):
        begin, end = nearby(tree, box_at(tree.columns, place), place, found)
        for i in range(begin, end):
            meetings += count_bits(np.int64(found[i, 1]))
    return meetings * step // 2
