"""Matching boxes across tiles: the pairs that meet, and groups with at most one box from each tile."""

import numpy as np

from kernels.boxes.overlap import box_at, boxes_at, meet
from kernels.runtime.call import Call, empty, require
from kernels.runtime.python import spend
from kernels.simd.vector import bits, lowest_bit
from kernels.suppress.tree import Tree, class_span, in_class, nearby
from toolchain.annotations import Array
from toolchain.language import function, inline


@function
def list_pairs(call: Call, tree: Tree, tiles: Array, askers: int, start: int, pairs: Array) -> tuple[int, int]:
    """Write pairs of a row below `askers` and a later one of another tile, from the place `start` on.

    `pairs` must be no shorter than the tree. Returns the place to go on from, and the number of pairs.
    """
    count = 0
    for place in range(start, len(tree.rows)):
        row = tree.rows[place]
        if row >= askers:
            continue
        if count + len(tree.rows) > len(pairs):
            return place, count
        box, span = box_at(tree.columns, place), class_span(tree, place)
        begin, end = nearby(call, tree, box, span, 0)
        for i in range(begin, end):
            block = tree.found[i]
            others = boxes_at(tree.columns, block)
            lanes = bits(in_class(span, block) & meet(box, others))
            while lanes:
                other = tree.rows[block + lowest_bit(lanes)]
                lanes &= lanes - 1
                if other > row and tiles[other] != tiles[row]:
                    pairs[count, 0], pairs[count, 1] = row, other
                    count += 1
    return len(tree.rows), count


@inline
def _share_a_tile(call: Call, first: int, second: int, tiles: Array, ring: Array, marks: Array, mark: int) -> bool:
    """`ring` leads from each row to the next of its group, and round to the start."""
    for start in (first, second):
        row = start
        while True:
            spend(call, 16)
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


@function
def link(call: Call, pairs: Array, scores: Array, tiles: Array, tile_count: int) -> Array:
    """Unite the groups of each pair in turn, unless they share a tile. Returns the best row of each row's group."""
    leaders, ring, marks = (
        empty(call, len(scores), np.int32),
        empty(call, len(scores), np.int32),
        empty(call, tile_count, np.int64),
    )
    for tile in range(tile_count):
        marks[tile] = 0
    for row in range(len(leaders)):
        leaders[row] = ring[row] = row
    for i in range(len(pairs)):
        spend(call, 64)
        one, other = np.int64(pairs[i, 0]), np.int64(pairs[i, 1])
        require(min(one, other) >= 0 and max(one, other) < len(scores))
        one, other = _leader(leaders, one), _leader(leaders, other)
        if one != other and not _share_a_tile(call, one, other, tiles, ring, marks, i + 1):
            ring[one], ring[other] = ring[other], ring[one]
            if scores[other] > scores[one] or (scores[other] == scores[one] and other < one):
                one, other = other, one
            leaders[other] = one
    for row in range(len(leaders)):
        leaders[row] = _leader(leaders, row)
    return leaders
