"""Greedy suppression over a tree: each box that stays claims the waiting ones that it overlaps too much.

It serves merging, which must know who claimed whom, and shapes whose overlap is too dear to compute
for any but near neighbours. `owners` has the place of each place's claimant: its own, if it stays.
"""

from typing import Any

import numpy as np

from boxcull.kernels.access import is_raised, load, store
from boxcull.kernels.bitmasks import MASK_AREA, mask_overlap
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed
from boxcull.kernels.memory import empty, prefetch
from boxcull.kernels.overlap import AREA, X1, X2, Y1, Y2, Box, box_at, boxes_at, overlaps
from boxcull.kernels.quads import QUAD_AREA, quad_overlap
from boxcull.kernels.settings import IOS, Rule
from boxcull.kernels.simd import as_mask, bits, convert, lowest_bit, minimum, select
from boxcull.kernels.tree import Tree, look_ahead, nearby, search_room, tree_type

_WAITING = -1


@inline
def _may_be_beaten(box: Box, others: Box, rule: Rule) -> int:
    """For extents that carry their shapes' areas: shapes share no more than their extents do, or than the smaller."""
    smaller = minimum(box[AREA], others[AREA])
    shared = minimum(overlaps(box, others, IOS, 0.0), 1) * smaller * (1 + 1e-5)
    return bits(shared >= rule.threshold * (smaller if rule.measure == IOS else (box[AREA] + others[AREA]) - shared))


@loop
def _use_areas(tree: Tree, areas: Array) -> None:
    for place in range(len(tree.rows)):
        tree.columns[AREA, place] = areas[np.uint32(tree.rows[place])]


@inline
def _beaten_lanes(tree: Tree, place: int, block: int, waiting: int, rule: Rule, quads: Any, masks: Any) -> int:
    """Which of a block's `waiting` lanes the box at `place` overlaps by more than the threshold.

    The shapes are the tree's own boxes, unless `quads` or `masks` is given: Numba compiles only that branch.
    """
    if quads is None and masks is None:
        ratios = overlaps(
            box_at(tree.columns, place),
            boxes_at(tree.columns, block),
            rule.measure,
            convert(rule.pixel_offset, tree.columns),
        )
        return bits(ratios > rule.threshold) & waiting
    beaten = 0
    waiting &= _may_be_beaten(box_at(tree.columns, place), boxes_at(tree.columns, block), rule)
    while waiting:
        lane = lowest_bit(waiting)
        waiting &= waiting - 1
        row, other = np.uint32(tree.rows[place]), np.uint32(tree.rows[block + lane])
        if quads is not None:
            shapes, like = quads
            beaten |= (
                convert(quad_overlap(shapes[row], shapes[other], rule.measure), like) > convert(rule.threshold, like)
            ) << lane
        if masks is not None:
            beaten |= (mask_overlap(masks, row, other, rule.measure) > rule.threshold) << lane
    return beaten


@loop
def _claim(
    tree: Tree, rule: Rule, quads: Any, masks: Any, owners: Array, found: Array, kept: Array, stop: Array
) -> int:
    """Write to `kept` the places that stay, best first, and return their number."""
    for at in range(len(owners)):
        owners[at] = _WAITING
    count = 0
    for rank in range(len(tree.places)):
        soon = np.uint32(tree.rows[np.uint32(look_ahead(tree, rank, owners))])
        if quads is not None:
            prefetch(quads[0], (soon, 0))
            prefetch(quads[0], (soon, quads[0].shape[1] - 1))
        place = np.uint32(tree.places[rank])
        if owners[place] != _WAITING:
            continue
        if count == len(kept) or is_raised(stop):
            break
        owners[place] = kept[count] = place
        count += 1
        begin, end = nearby(tree, box_at(tree.columns, place), place, found)
        for i in range(begin, end):
            block = np.uint32(found[np.uint32(i), 0])
            waiting = found[np.uint32(i), 1] & bits(load(owners, block) == _WAITING)
            beaten = _beaten_lanes(tree, place, block, waiting, rule, quads, masks)
            store(owners, block, select(as_mask(beaten), place, load(owners, block)))
    return count


@loop
def _to_rows(tree: Tree, kept: Array) -> None:
    for i in range(len(kept)):
        kept[i] = tree.rows[np.uint32(kept[i])]


@kernel(
    lambda real: (
        tree_type(np.float64),
        packed(np.float64, 2),
        Rule,
        packed(real, 1),
        output(np.int64, 1),
        packed(np.uint8, 1),
    )
)
def keep_quads(tree: Tree, quads: Array, rule: Rule, like: Array, kept: Array, stop: Array) -> int:
    """Write the rows that stay to `kept`, and return their number. Overlaps are rounded to the type of `like`."""
    owners, found = empty(tree.starts[1], np.int32), empty(search_room(tree), np.int32)
    _use_areas(tree, quads[:, QUAD_AREA])
    count = _claim(tree, rule, (quads, like), None, owners, found, kept, stop)
    _to_rows(tree, kept[:count])
    return count


@kernel(
    lambda: (
        tree_type(np.float64),
        packed(np.int64, 2),
        packed(np.int64, 1),
        Rule,
        output(np.int64, 1),
        packed(np.uint8, 1),
    )
)
def keep_masks(tree: Tree, headers: Array, words: Array, rule: Rule, kept: Array, stop: Array) -> int:
    """The same for masks as `bitmasks.pack` gives them."""
    owners, found = empty(tree.starts[1], np.int32), empty(search_room(tree), np.int32)
    _use_areas(tree, headers[:, MASK_AREA])
    count = _claim(tree, rule, None, (headers, words), owners, found, kept, stop)
    _to_rows(tree, kept[:count])
    return count


@loop
def _unite(tree: Tree, owners: Array, kept: Array, merged: Array, groups: Array) -> None:
    columns = tree.columns
    for i in range(len(kept)):
        groups[np.uint32(tree.rows[np.uint32(kept[i])])] = i
    for place in range(len(tree.rows)):
        if owners[place] != _WAITING:
            at = np.uint32(owners[place])
            columns[X1, at], columns[Y1, at] = (
                min(columns[X1, at], columns[X1, place]),
                min(columns[Y1, at], columns[Y1, place]),
            )
            columns[X2, at], columns[Y2, at] = (
                max(columns[X2, at], columns[X2, place]),
                max(columns[Y2, at], columns[Y2, place]),
            )
            groups[np.uint32(tree.rows[place])] = groups[np.uint32(tree.rows[at])]
    for i in range(len(kept)):
        merged[i, 0], merged[i, 1], merged[i, 2], merged[i, 3], _ = box_at(columns, np.uint32(kept[i]))


@kernel(lambda real: (tree_type(real), Rule, output(np.int64, 1), output(np.int32, 1), packed(np.uint8, 1)))
def merge(tree: Tree, rule: Rule, kept: Array, groups: Array, stop: Array) -> Array:
    """The corners around each group. Writes each group's best row to `kept`, and each row's group to `groups`."""
    owners, found = empty(tree.starts[1], np.int32), empty(search_room(tree), np.int32)
    count = _claim(tree, rule, None, None, owners, found, kept, stop)
    merged = empty((count, 4), tree.columns)
    _unite(tree, owners, kept[:count], merged, groups)
    _to_rows(tree, kept[:count])
    return merged
