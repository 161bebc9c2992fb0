"""Matching boxes across tiles: the pairs that meet, and groups with at most one box from each tile."""

import numpy as np

from boxcull.kernels.access import is_raised
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed
from boxcull.kernels.memory import empty
from boxcull.kernels.overlap import box_at
from boxcull.kernels.quads import quad_overlap
from boxcull.kernels.settings import IOU
from boxcull.kernels.simd import lowest_bit
from boxcull.kernels.tree import Tree, nearby, search_room, tree_type


@loop
def _list_pairs(tree: Tree, tiles: Array, askers: int, start: int, found: Array, pairs: Array) -> tuple[int, int]:
    count = 0
    for place in range(start, len(tree.rows)):
        row = tree.rows[place]
        if row >= askers:
            continue
        if count + len(tree.rows) > len(pairs):
            return place, count
        begin, end = nearby(tree, box_at(tree.columns, place), place, found)
        for i in range(begin, end):
            lanes = np.int64(found[i, 1])
            while lanes:
                other = tree.rows[found[i, 0] + lowest_bit(lanes)]
                lanes &= lanes - 1
                if other > row and tiles[other] != tiles[row]:
                    pairs[count, 0], pairs[count, 1] = row, other
                    count += 1
    return len(tree.rows), count


@kernel(lambda: (tree_type(np.float64), packed(np.int32, 1), int, int, output(np.int32, 2)))
def meeting_pairs(tree: Tree, tiles: Array, askers: int, start: int, pairs: Array) -> tuple[int, int]:
    """Write pairs of a row below `askers` and a later one of another tile, from the place `start` on.

    `pairs` must be no shorter than the tree. Returns the place to go on from, and the number of pairs.
    """
    return _list_pairs(tree, tiles, askers, start, empty(search_room(tree), np.int32), pairs)


@kernel(lambda: (packed(np.float64, 2), packed(np.float64, 2), output(np.float64, 1)))
def paired_overlaps(first: Array, second: Array, ratios: Array) -> None:
    """The IoU of each quad with the one in the same row."""
    for row in range(len(ratios)):
        ratios[row] = quad_overlap(first[row], second[row], IOU)


@inline
def _share_a_tile(first: int, second: int, tiles: Array, ring: Array, marks: Array, mark: int) -> bool:
    """`ring` leads from each row to the next of its group, and round to the start."""
    for start in (first, second):
        row = start
        while True:
            if marks[tiles[row]] == mark:
                return True
            marks[tiles[row]] = mark
            row = ring[row]
            if row == start:
                break
    return False


@inline
def _leader(leaders: Array, row: int) -> int:
    while leaders[row] != row:
        leaders[row] = leaders[leaders[row]]
        row = leaders[row]
    return row


@loop
def _link(pairs: Array, scores: Array, tiles: Array, marks: Array, ring: Array, leaders: Array, stop: Array) -> None:
    for row in range(len(leaders)):
        leaders[row] = ring[row] = row
    for i in range(len(pairs)):
        one, other = _leader(leaders, np.int64(pairs[i, 0])), _leader(leaders, np.int64(pairs[i, 1]))
        if one != other and not _share_a_tile(one, other, tiles, ring, marks, i + 1):
            ring[one], ring[other] = ring[other], ring[one]
            if scores[other] > scores[one] or (scores[other] == scores[one] and other < one):
                one, other = other, one
            leaders[other] = one
        if is_raised(stop):
            return
    for row in range(len(leaders)):
        leaders[row] = _leader(leaders, row)


@kernel(
    lambda score: (
        packed(np.int32, 2),
        packed(score, 1),
        packed(np.int32, 1),
        output(np.int64, 1),
        output(np.int32, 1),
        packed(np.uint8, 1),
    )
)
def link(pairs: Array, scores: Array, tiles: Array, marks: Array, leaders: Array, stop: Array) -> None:
    """Unite the groups of each pair in turn, unless they share a tile. Writes the best row of each row's group.

    `marks` has a zero for each tile.
    """
    _link(pairs, scores, tiles, marks, empty(len(leaders), np.int32), leaders, stop)
