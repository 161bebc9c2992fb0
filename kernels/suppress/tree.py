"""A spatial index of a fixed set of boxes, which finds all that can overlap a given one by more than t.

Boxes have their places in order of class, and within a class so that each block of LANES lies close together.
Above these leaves, level after level, an entry bounds one block, or 64 entries of the level below.
Only those bounds decide what a search finds, so the order can make it slow but never wrong.

What is bounded is each box's core. Two boxes whose IoU is above t also have one above t along each axis, so they share
more than t / (1 + t) of their summed widths: they still meet when each side is moved in by that share of the size.
"""

from typing import Any, NamedTuple

import numpy as np

from boxcull._engine.settings import IOS, KEEP_ALL, OPENCV_IOU, PADDLE_IOU, Rule
from kernels.arrays import Boxes, Indices, Labels, RealMatrix
from kernels.boxes.columns import fill_columns, store_box
from kernels.boxes.overlap import FIELDS, OPENCV_NO_AREA, X1, X2, Y1, Y2, Box, box_at, boxes_at, meet
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.scores.order import count_up
from kernels.simd.access import load, store
from kernels.simd.memory import prefetch
from kernels.simd.vector import (
    LANES,
    Lanes,
    bits,
    convert,
    is_double,
    lane_numbers,
    largest,
    lowest_bit,
    maximum,
    minimum,
    shaped_like,
    smallest,
    splat,
    where,
)
from kernels.suppress.arrange import arrange
from kernels.suppress.classes import Classes, class_at, group_by_class
from toolchain.annotations import Array
from toolchain.language import function, inline, shared

_NODE = 64  # entries that a search tests together, as the bits of one word
_NODE_BITS, _BLOCK_BITS = 6, 4
_MOST_LEVELS = 9
_READ_WHOLE = 6 * LANES  # a class of no more boxes is not worth a search
_SLACK = 1e-3  # far above any rounding error in an overlap
_WORK_PER_BLOCK = 64  # that a search finds, with what its caller then does
_LOOK_AHEAD = 4
FITS_IN_CACHE = 32_768
SPARE_FOUND = 256
MOST_AROUND = _NODE


class _Cores(NamedTuple):
    inset: float  # as a share of the size
    pixel_offset: float
    measure: int


class Tree(NamedTuple):
    columns: RealMatrix  # the boxes, each at its place; behind them the levels of bounds
    starts: Indices  # where each level starts in `columns`; the last entry is the end
    rows: Indices  # the caller's row at each place
    places: Indices  # the place of the first row that was given, of the second, and so on
    classes: Classes
    found: Indices  # the first place of each block that `nearby` has found
    cores: _Cores
    is_valid: bool  # all of its boxes are


@inline
def lowest_iou(rule: Rule) -> float:
    """An IoU that every box exceeds which `rule` suppresses."""
    if rule.measure == IOS:
        return 0.0
    return min(rule.threshold, 0.5 * rule.eta) if rule.eta < 1 else rule.threshold


@inline
def _core(boxes: Box, cores: _Cores) -> Any:
    """A box that overlaps nothing has an inside-out core, and one that can overlap distant ones an endless one."""
    x1, y1, x2, y2, area = boxes
    offset, measure = cores.pixel_offset, cores.measure
    # An area close to underflow has too few digits for its IoU to bound anything.
    is_precise = area > (1e-290 if is_double(area) else 1e-30)
    dx, dy = (
        where(is_precise, ((x2 - x1) + offset) * cores.inset, 0),
        where(is_precise, ((y2 - y1) + offset) * cores.inset, 0),
    )
    left, top, right, bottom = x1 + dx, y1 + dy, x2 + (offset - dx), y2 + (offset - dy)
    if measure in (PADDLE_IOU, OPENCV_IOU):
        is_odd = (x2 < x1) | (y2 < y1) | (area == np.inf) | (area != area)
        is_odd = is_odd | ((area != 0) & (area <= OPENCV_NO_AREA)) if measure == OPENCV_IOU else is_odd
        far = -np.inf
    else:
        is_odd, far = area <= 0, np.inf
    return where(is_odd, far, left), where(is_odd, far, top), where(is_odd, -far, right), where(is_odd, -far, bottom)


@inline
def _core_of_one(box: Box, cores: _Cores) -> Any:
    x1, y1, x2, y2, area = box
    return _core((splat(x1), splat(y1), splat(x2), splat(y2), splat(area)), cores)


@inline
def _put_bounds(columns: Array, at: int, bounds: Any) -> None:
    x1, y1, x2, y2 = bounds
    columns[X1, at], columns[Y1, at], columns[X2, at], columns[Y2, at] = (
        smallest(x1),
        smallest(y1),
        largest(x2),
        largest(y2),
    )


@function
def _bound_levels(columns: Array, starts: Array, cores: _Cores) -> None:
    """The lanes behind the last box repeat it, and entries that bound nothing stay inside out."""
    _clear_bounds(columns, starts)
    for block in range(0, starts[1], LANES):
        _put_bounds(columns, np.uint32(starts[1] + block // LANES), _core(boxes_at(columns, block), cores))
    for level in range(1, len(starts) - 2):
        for node in range(starts[level], starts[level + 1], _NODE):
            x1, y1, x2, y2 = _bounds_at(columns, node)
            for at in range(node + LANES, node + _NODE, LANES):
                a, b, c, d = _bounds_at(columns, at)
                x1, y1, x2, y2 = minimum(x1, a), minimum(y1, b), maximum(x2, c), maximum(y2, d)
            _put_bounds(columns, starts[level + 1] + (node - starts[level]) // _NODE, (x1, y1, x2, y2))


@inline
def _bounds_at(columns: Array, at: int) -> Any:
    return load(columns, (X1, at)), load(columns, (Y1, at)), load(columns, (X2, at)), load(columns, (Y2, at))


@inline
def _clear_bounds(columns: Array, starts: Array) -> None:
    far = splat(convert(np.inf, columns))
    for at in range(starts[1], starts[-1], LANES):
        store_box(columns, at, (far, far, 0 - far, 0 - far, far))


@inline
def level_starts(call: Call, count: int, group: int) -> Array:
    """For `count` places, an entry for each block, then one for each `group` of entries, up to a single group."""
    starts, levels, entries = empty(call, _MOST_LEVELS, np.int32), 1, max((count + LANES - 1) // LANES, 1)
    starts[0], starts[1] = 0, entries * LANES
    while levels == 1 or entries > 1:
        entries = (entries + group - 1) // group
        starts[levels + 1] = starts[levels] + entries * group
        levels += 1
    return starts[: levels + 1]


@inline
def _entry_of(place: int, level: int) -> int:
    """Which entry of a level above the leaves bounds `place`."""
    return place >> _BLOCK_BITS + _NODE_BITS * (level - 1)


@shared
def build_tree(call: Call, boxes: Boxes, rows: Indices, labels: Labels, rule: Rule, least_iou: float) -> Tree:
    """The tree of `boxes[rows]`. No search may ask about a smaller IoU than `least_iou`; with KEEP_ALL, none at all."""
    count, threshold = len(rows), min(max(least_iou - _SLACK, 0.0), 1 - _SLACK)
    starts, cores = (
        level_starts(call, count, _NODE),
        _Cores(threshold / (1 + threshold), rule.pixel_offset, rule.measure),
    )
    places, found = empty(call, count, np.int32), empty(call, starts[-1] - starts[1] + _NODE + SPARE_FOUND, np.int32)
    placed = count_up(call, count + LANES)  # each place has its position in `rows`, until the row itself is known
    classes, is_searched = group_by_class(call, rows, labels, placed[:count]), False
    for number in range(len(classes.starts) - 1 if least_iou != KEEP_ALL else 0):
        first, end = classes.starts[number], classes.starts[number + 1]
        if end - first > _READ_WHOLE:
            arrange(call, boxes, rows, rule.box_format, placed[first:end])
            is_searched = True
    for place in range(count):
        position = np.uint32(placed[place])
        places[position], placed[place] = place, rows[position]
    columns = empty(call, (FIELDS, starts[-1]), boxes)
    is_valid = fill_columns(call, columns, boxes, placed, count, rule)
    if is_searched:
        _bound_levels(columns, starts, cores)
    return Tree(columns, starts, placed[:count], places, classes, found, cores, is_valid)


@inline
def class_span(tree: Tree, place: int) -> tuple[int, int]:
    """The first and the last place of the class at `place`."""
    number = class_at(tree.classes, place)
    return np.int64(tree.classes.starts[number]), np.int64(tree.classes.starts[number + 1]) - 1


@inline
def in_class(span: tuple[int, int], block: int) -> Lanes:
    """A mask of a block's lanes that lie within `span`."""
    return (lane_numbers() >= span[0] - np.int64(block)) & (lane_numbers() <= span[1] - np.int64(block))


@inline
def _meeting_entries(columns: Array, at: int, count: int, core: Any) -> int:
    """A bit for each of a node's first `count` entries, or more, that meets `core`."""
    meeting = bits(meet(core, _bounds_at(columns, at)))
    if count > LANES:
        for offset in range(LANES, _NODE, LANES):
            meeting |= bits(meet(core, _bounds_at(columns, at + offset))) << offset
    return meeting


@inline
def nearby(call: Call, tree: Tree, box: Box, span: tuple[int, int], used: int) -> tuple[int, int]:
    """Find the blocks of `span` that may hold a box which overlaps `box`: a range of `tree.found`, which rises.

    The first `used` entries there, of up to SPARE_FOUND, stay as they are.
    """
    first, last = span
    if last - first < _READ_WHOLE:
        store(tree.found, used, (lane_numbers() + (first >> _BLOCK_BITS)) * LANES)
        spend(call, _WORK_PER_BLOCK * _READ_WHOLE // LANES)
        return used, used + (last >> _BLOCK_BITS) - (first >> _BLOCK_BITS) + 1
    return _search(call, tree, _core_of_one(box, tree.cores), span, used)


@inline
def _search(call: Call, tree: Tree, core: Any, span: tuple[int, int], used: int) -> tuple[int, int]:
    (first, last), found = span, tree.found
    level = 1  # a search starts on the lowest where the class lies in two nodes at most
    while _entry_of(last - first, level) >= _NODE:
        level += 1
    found[used], found[used + 1] = _entry_of(first, level) & -_NODE, _entry_of(last, level) & -_NODE
    begin, end = used, used + 1 + (found[used] != found[used + 1])
    while level:
        lowest, highest, start, tail = (
            _entry_of(first, level),
            _entry_of(last, level),
            tree.starts[np.uint32(level)],
            end,
        )
        child_bits = _NODE_BITS if level > 1 else _BLOCK_BITS
        for i in range(begin, end):
            node = np.int64(found[np.uint32(i)])
            meeting = _meeting_entries(tree.columns, np.uint32(start + node), highest + 1 - node, core)
            meeting &= -1 << max(lowest - node, 0) & ~(-2 << min(highest - node, _NODE - 1))
            while meeting:
                found[np.uint32(tail)] = node + lowest_bit(meeting) << child_bits
                meeting &= meeting - 1
                tail += 1
        begin, end, level = end, tail, level - 1
    spend(call, _WORK_PER_BLOCK * (end - used))
    return begin, end


@inline
def list_around(call: Call, tree: Tree, block: int, span: tuple[int, int], bounds: Array, blocks: Array) -> int:
    """One search for all the boxes of a block. Lists the blocks found, with their bounds [4, MOST_AROUND].

    Returns their number, or -1 if a search for each box is better.
    """
    if span[1] - span[0] < _READ_WHOLE:
        return -1
    x1, y1, x2, y2, _ = box_at(tree.columns, np.uint32(tree.starts[1] + block // LANES))
    begin, end = _search(call, tree, (splat(x1), splat(y1), splat(x2), splat(y2)), span, 0)
    if end - begin >= MOST_AROUND:
        return -1
    for i in range(end - begin):
        blocks[i] = tree.found[np.uint32(begin + i)]
        for field in range(4):
            bounds[field, i] = tree.columns[field, np.uint32(tree.starts[1] + (blocks[i] >> _BLOCK_BITS))]
    return end - begin


@inline
def nearby_of_listed(call: Call, tree: Tree, box: Box, bounds: Array, blocks: Array) -> tuple[int, int]:
    """As `nearby`, for a box of the block that `list_around` has searched for."""
    meeting, end = _meeting_entries(bounds, 0, len(blocks), _core_of_one(box, tree.cores)), 0
    meeting &= ~(-1 << len(blocks))
    while meeting:
        tree.found[np.uint32(end)] = blocks[np.uint32(lowest_bit(meeting))]
        meeting &= meeting - 1
        end += 1
    spend(call, _WORK_PER_BLOCK * end)
    return 0, end


@inline
def prefetch_block(tree: Tree, place: int, by_place: Array) -> None:
    for field in range(FIELDS):
        prefetch(tree.columns, (field, place))
    prefetch(by_place, place)


@inline
def prefetch_around(tree: Tree, place: int, by_place: Array) -> None:
    """Start to load what a search from `place` will read first, `by_place` included."""
    prefetch_block(tree, place, by_place)
    node = tree.starts[1] + (_entry_of(place, 1) & -_NODE)
    for field in range(4):
        for offset in range(0, _NODE, LANES):
            prefetch(tree.columns, (field, node + offset))
    prefetch(tree.rows, place)


@inline
def look_ahead(tree: Tree, rank: int, by_place: Array) -> int:
    """For a walk in the order of `tree.places`, in which boxes lie all over the memory.

    Returns the place of a box whose turn comes soon.
    """
    last = len(tree.places) - 1
    if last > FITS_IN_CACHE:
        prefetch_around(tree, np.uint32(tree.places[np.uint32(min(rank + 2 * _LOOK_AHEAD, last))]), by_place)
    return tree.places[np.uint32(min(rank + _LOOK_AHEAD, last))]


@inline
def forget_bounds(tree: Tree) -> None:
    """Leave the levels above the leaves empty, for `move` to fill."""
    _clear_bounds(tree.columns, tree.starts)


@inline
def move(tree: Tree, place: int, box: Box) -> None:
    """Widen the bounds above `place`, whose box has become `box`."""
    left, top, right, bottom = _core_of_one(box, tree.cores)
    x1, y1, x2, y2 = shaped_like(left, 0), shaped_like(top, 0), shaped_like(right, 0), shaped_like(bottom, 0)
    for level in range(1, len(tree.starts) - 1):
        at, columns = np.uint32(tree.starts[level] + _entry_of(place, level)), tree.columns
        columns[X1, at], columns[Y1, at] = min(columns[X1, at], x1), min(columns[Y1, at], y1)
        columns[X2, at], columns[Y2, at] = max(columns[X2, at], x2), max(columns[Y2, at], y2)
