"""Greedy NMS of a large scene in the order of its places, where best first would miss the cache at every box.

A waiting box stays if no better waiting one overlaps it too much. If some do, the best of them is settled first.
A box that stays ends the wait of at most one that is held up so, which bounds the searches at four for each that stays.
This relies on every measure being symmetric to the last bit.
"""

import numpy as np

from boxcull._engine.settings import KEEP_ALL, Rule
from kernels.arrays import Indices, ScoreList
from kernels.boxes.overlap import Box, box_at, boxes_at, overlaps_by_rule
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.scores.order import sort_by_score
from kernels.simd.access import load
from kernels.simd.vector import ALL_LANES, LANES, bits, convert, count_bits, lowest_bit
from kernels.suppress.tree import (
    FITS_IN_CACHE,
    MOST_AROUND,
    Tree,
    class_span,
    in_class,
    list_around,
    nearby,
    nearby_of_listed,
)
from toolchain.annotations import Array
from toolchain.language import function, inline, shared

_SAMPLES = 16
_BOXES_IN_CACHE = 1 << 18
_BLOCKS_IN_A_CROWD = 32  # that a search finds, on average


@inline
def _too_close(tree: Tree, box: Box, span: tuple[int, int], block: int, rule: Rule) -> int:
    """A bit for each box of the block and of the class that `box` overlaps too much."""
    ratios = overlaps_by_rule(box, boxes_at(tree.columns, block), rule)
    return bits(ratios > convert(rule.threshold, ratios)) & bits(in_class(span, block))


@function
def _many_will_stay(call: Call, tree: Tree, rule: Rule) -> bool:
    """Going best first never searches for a box that goes. So it is quicker if most do, as long as the cache holds."""
    count, staying, blocks = len(tree.rows), 0.0, 0
    for sample in range(_SAMPLES):
        place, rivals = (2 * sample + 1) * count // (2 * _SAMPLES), 0  # the box itself is one
        box, span = box_at(tree.columns, place), class_span(tree, place)
        begin, end = nearby(call, tree, box, span, 0)
        blocks += end - begin
        if blocks > _SAMPLES * _BLOCKS_IN_A_CROWD:
            return False
        for at in range(begin, end):
            rivals += count_bits(_too_close(tree, box, span, tree.found[at], rule))
        staying += 1 / max(rivals, 1)
    return staying * (2 + count // _BOXES_IN_CACHE) >= _SAMPLES


@inline
def suits_a_sweep(call: Call, tree: Tree, rule: Rule) -> bool:
    """Whether it pays, and is right: no box's fate may depend on distant ones."""
    has_no_limit = min(rule.limit, rule.class_limit, rule.class_top_k) >= len(tree.rows)
    is_plain = rule.eta >= 1 and rule.threshold != KEEP_ALL
    return len(tree.rows) > FITS_IN_CACHE and has_no_limit and is_plain and _many_will_stay(call, tree, rule)


@inline
def _bit(place: int) -> int:
    return 1 << place % LANES


@function
def _settle_all(call: Call, tree: Tree, scores: Array, positions: Array, rule: Rule, standing: Array) -> None:
    """`scores` and `positions` are by place. `standing` has a bit for each box, and those of suppressed ones go."""
    hits = empty(call, len(tree.found), np.int32)  # for each block that is found, the waiting boxes too close
    waiting, held_up = empty(call, len(standing), np.int32), empty(call, len(tree.rows), np.int32)
    for block in range(len(waiting)):
        waiting[block] = standing[block]
    bounds, around = empty(call, (4, MOST_AROUND), tree.columns), empty(call, MOST_AROUND, np.int32)
    for home in range(len(waiting)):
        depth, home_span = 0, class_span(tree, home * LANES)
        listed = list_around(call, tree, home * LANES, home_span, bounds, around) if waiting[home] else -1
        while depth or waiting[home]:
            place = np.uint32(held_up[depth - 1] if depth else home * LANES + lowest_bit(waiting[home]))
            depth -= depth > 0
            if not waiting[place // LANES] & _bit(place):
                continue
            box, span, best = box_at(tree.columns, place), class_span(tree, place), place
            waiting[place // LANES] ^= _bit(place)
            if listed >= 0 and place // LANES == home and span[0] == home_span[0]:
                begin, end = nearby_of_listed(call, tree, box, bounds, around[:listed])
            else:
                begin, end = nearby(call, tree, box, span, 0)
            for at in range(begin, end):
                block = np.uint32(tree.found[np.uint32(at)])
                hits[np.uint32(at)] = lanes = _too_close(tree, box, span, block, rule) & waiting[block // LANES]
                lanes &= bits(load(scores, block) >= scores[best])
                while lanes:
                    other = np.uint32(block + lowest_bit(lanes))
                    is_tie = scores[other] == scores[best]
                    is_better = (scores[other] > scores[best]) | (is_tie & (positions[other] < positions[best]))
                    best = other if is_better else best
                    lanes &= lanes - 1
            if best != place:
                waiting[place // LANES] |= _bit(place)
                held_up[depth], held_up[depth + 1] = place, best
                depth += 2
                continue
            for at in range(begin, end):
                block = np.uint32(tree.found[np.uint32(at)] // LANES)
                waiting[block] &= ~hits[np.uint32(at)]
                standing[block] &= ~hits[np.uint32(at)]


@shared
def sweep(call: Call, tree: Tree, rows: Indices, scores: ScoreList, rule: Rule, kept: Indices) -> int:
    """As `keep_unsorted`, given the tree of `rows`."""
    count, blocks = len(rows), tree.starts[1] // LANES
    spend(call, LANES * count)
    placed_scores, positions = empty(call, blocks * LANES, scores), empty(call, count, np.int32)
    for position in range(count):
        place = np.uint32(tree.places[position])
        placed_scores[place], positions[place] = scores[position], position
    standing = empty(call, blocks, np.int32)
    for block in range(blocks):
        standing[block] = ALL_LANES >> max((block + 1) * LANES - count, 0)
    _settle_all(call, tree, placed_scores, positions, rule, standing)
    size = 0
    for position in range(count):
        place = np.uint32(tree.places[position])
        positions[np.uint32(size)] = position
        size += standing[place // LANES] & _bit(place) != 0
    sort_by_score(call, positions[:size], scores)
    for i in range(size):
        kept[i] = rows[np.uint32(positions[i])]
    return size
