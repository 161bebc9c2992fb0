"""Soft NMS and matrix NMS, which lower the scores of overlapping boxes rather than drop them."""

from typing import Any

import numpy as np

from boxcull.kernels.access import is_raised, load, store
from boxcull.kernels.jit import Array, Real, inline, kernel, loop, output, packed, strided
from boxcull.kernels.memory import empty
from boxcull.kernels.overlap import Box, box_at, boxes_at, overlaps
from boxcull.kernels.settings import LANES, Decay, Rule
from boxcull.kernels.simd import (
    Lanes,
    as_mask,
    bits,
    convert,
    largest,
    lowest_bit,
    maximum,
    minimum,
    select,
    smallest,
    splat,
)
from boxcull.kernels.threshold import lowest_passing
from boxcull.kernels.tree import Tree, look_ahead, nearby, search_room, tree_type
from boxcull.kernels.vmath import exp

_NO_ROW = 2**31 - 1


@inline
def _overlaps_in_block(tree: Tree, box: Box, block: int, meeting: int, rule: Rule) -> Lanes:
    """Overlaps from 0 to 1. One that is undefined or negative counts as none."""
    ratios = overlaps(box, boxes_at(tree.columns, block), rule.measure, convert(rule.pixel_offset, tree.columns))
    return select(as_mask(meeting) & (ratios > 0) & (ratios < np.inf), ratios, 0)


# Soft NMS runs a tournament on the levels of the tree: `scores` and `rows` hold each place's own, and
# above them each block's winner. A place that is out has the score -inf and _NO_ROW.


@inline
def _play(tree: Tree, level: int, block: int, scores: Array, rows: Array) -> None:
    at, above = np.uint32(tree.starts[level] + block), np.uint32(tree.starts[level + 1] + block // LANES)
    contenders = load(scores, at)
    scores[above] = best = largest(contenders)
    rows[above] = smallest(select(contenders == best, load(rows, at), _NO_ROW))


@loop
def _enter(tree: Tree, given: Array, scores: Array, rows: Array) -> None:
    for at in range(len(scores)):
        scores[at], rows[at] = -np.inf, _NO_ROW
    for place in range(len(tree.rows)):
        scores[place], rows[place] = given[np.uint32(tree.rows[place])], tree.rows[place]
    for level in range(len(tree.starts) - 1):
        for block in range(0, tree.starts[level + 1] - tree.starts[level], LANES):
            _play(tree, level, block, scores, rows)


@inline
def _winner(tree: Tree, rows: Array) -> int:
    place, row = 0, rows[tree.starts[-1]]
    for level in range(len(tree.starts) - 2, -1, -1):
        place = place * LANES + lowest_bit(bits(load(rows, np.uint32(tree.starts[level] + place * LANES)) == row))
    return place


@loop
def _soften(
    tree: Tree,
    floor: Real,
    rule: Rule,
    decay: Decay,
    scores: Array,
    rows: Array,
    found: Array,
    kept: Array,
    kept_scores: Array,
    stop: Array,
) -> int:
    count, root = 0, tree.starts[-1]
    while count < len(kept) and rows[root] != _NO_ROW and not is_raised(stop):
        look_ahead(tree, count, scores)  # a good guess, where few scores are lowered
        look_ahead(tree, count, rows)
        place = _winner(tree, rows)
        kept[count], kept_scores[count] = rows[place], scores[place]
        scores[place], rows[place] = -np.inf, _NO_ROW
        count += 1
        box = box_at(tree.columns, place)
        begin, end = nearby(tree, box, place, found)
        changed = 0
        if begin == end:  # it overlaps nothing, but its own block has changed
            found[0, 0], changed = place & -LANES, 1
        for i in range(begin, end):
            block = np.uint32(found[np.uint32(i), 0])
            meeting = found[np.uint32(i), 1] & bits(load(rows, block) != _NO_ROW)
            if meeting:
                ratios = _overlaps_in_block(tree, box, block, meeting, rule)
                own = convert(ratios, scores)
                weights = (
                    exp(own * own * -decay.sharpness) if decay.gaussian else select(ratios > rule.threshold, 1 - own, 1)
                )
                lowered = load(scores, block) * weights
                store(scores, block, select(lowered >= floor, lowered, -np.inf))
                store(rows, block, select(lowered >= floor, load(rows, block), _NO_ROW))
            if meeting or block == place & -LANES:
                found[np.uint32(changed), 0] = block
                changed += 1
        for level in range(len(tree.starts) - 1):  # replay the changed blocks, then the blocks above them
            blocks, changed, above = changed, 0, -1
            for i in range(blocks):
                block = found[np.uint32(i), 0]
                _play(tree, level, block, scores, rows)
                found[np.uint32(changed), 0] = block // LANES & -LANES
                changed += block // LANES & -LANES != above
                above = block // LANES & -LANES
    return count


@kernel(lambda real, score: (tree_type(real), strided(score, 1), float, bool, Rule, Decay, packed(np.uint8, 1)))
def soft(
    tree: Tree, given: Array, threshold: float, inclusive: bool, rule: Rule, decay: Decay, stop: Array
) -> tuple[Array, Array]:
    """Take the best box and lower its neighbours, until none passes the threshold. Returns rows and scores as taken."""
    scores, rows = empty(tree.starts[-1] + 1, given), empty(tree.starts[-1] + 1, np.int32)
    most = min(len(tree.rows), rule.limit)
    kept, kept_scores, found = empty(most, np.int64), empty(most, given), empty(search_room(tree), np.int32)
    _enter(tree, given, scores, rows)
    count = _soften(
        tree, lowest_passing(threshold, inclusive, given), rule, decay, scores, rows, found, kept, kept_scores, stop
    )
    return kept[:count], kept_scores[:count]


@loop
def _matrix_factors(
    tree: Tree, rule: Rule, decay: Decay, worst: Array, found: Array, factors: Array, stop: Array
) -> None:
    """`worst` holds each box's largest overlap with a better one, or -1 until its turn has come."""
    for at in range(len(worst)):
        worst[at] = -1
    for rank in range(len(tree.places)):
        look_ahead(tree, rank, worst)
        place = np.uint32(tree.places[rank])
        box = box_at(tree.columns, place)
        largest_overlap, least = splat(convert(0, worst)), splat(convert(not decay.gaussian, worst))
        begin, end = nearby(tree, box, place, found)
        for i in range(begin, end):
            block = np.uint32(found[np.uint32(i), 0])
            theirs = load(worst, block)
            ratios = _overlaps_in_block(tree, box, block, found[np.uint32(i), 1] & bits(theirs >= 0), rule)
            term = (
                (theirs * theirs - ratios * ratios) * decay.sharpness if decay.gaussian else (1 - ratios) / (1 - theirs)
            )
            least = select(ratios > 0, minimum(term, least), least)  # 0 / 0 changes nothing
            largest_overlap = maximum(ratios, largest_overlap)
        worst[place], factors[rank] = largest(largest_overlap), smallest(exp(least) if decay.gaussian else least)
        if is_raised(stop):
            return


def _matrix_signature(real: Any) -> tuple[Any, ...]:
    return tree_type(real), Rule, Decay, output(real, 1), packed(np.uint8, 1)


@kernel(_matrix_signature)
def matrix(tree: Tree, rule: Rule, decay: Decay, factors: Array, stop: Array) -> None:
    """Write the factor on each box's score, best box first."""
    _matrix_factors(
        tree, rule, decay, empty(tree.starts[1], factors), empty(search_room(tree), np.int32), factors, stop
    )
