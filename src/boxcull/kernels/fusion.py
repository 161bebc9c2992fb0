"""Weighted boxes fusion. A cluster lives at the place of its best box, whose entry in the tree moves with it."""

import numpy as np

from boxcull.kernels.access import is_raised, load
from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed
from boxcull.kernels.memory import empty, prefetch
from boxcull.kernels.overlap import Box, box_at, boxes_at, overlaps, put_box
from boxcull.kernels.settings import IOU, Rule
from boxcull.kernels.simd import as_mask, bits, largest, lowest_bit, select, smallest
from boxcull.kernels.tree import Tree, forget_bounds, look_ahead, move, nearby, search_room, tree_type

_NO_CLUSTER = -1
# Columns of `sums`, behind the four coordinates
_WEIGHT, _MEMBERS = 4, 5


@inline
def _best_match(tree: Tree, box: Box, place: int, rule: Rule, clusters: Array, found: Array) -> int:
    """The place of the cluster that overlaps `box` most, the older of equals; `place` itself if none does enough."""
    best, match = rule.threshold, place
    begin, end = nearby(tree, box, place, found)
    for i in range(begin, end):
        block = np.uint32(found[np.uint32(i), 0])
        ratios = overlaps(box, boxes_at(tree.columns, block), IOU, 0.0)
        ages = load(clusters, block)
        matching = as_mask(found[np.uint32(i), 1]) & (ages != _NO_CLUSTER) & (ratios > rule.threshold)
        if bits(matching):
            ratio = largest(select(matching, ratios, 0))
            oldest = smallest(select(matching & (ratios == ratio), ages, len(clusters)))
            if ratio > best or (ratio == best and oldest < clusters[match]):
                best, match = ratio, block + lowest_bit(bits(ages == oldest))
    return match


@loop
def _fuse(
    tree: Tree, weights: Array, rule: Rule, clusters: Array, found: Array, founders: Array, sums: Array, stop: Array
) -> int:
    for at in range(len(clusters)):
        clusters[at] = _NO_CLUSTER
    forget_bounds(tree)  # only clusters need to be found, and in a pile they are few
    count = 0
    for rank in range(len(tree.places)):
        prefetch(weights, tree.rows[look_ahead(tree, rank, clusters)])
        place = np.int64(tree.places[rank])
        box, row = box_at(tree.columns, place), tree.rows[place]
        match = _best_match(tree, box, place, rule, clusters, found)
        if match == place:
            clusters[place], founders[count] = count, row
            for field in range(sums.shape[1]):
                sums[count, field] = box[field] if field < 4 else 0
            move(tree, place, box)
            count += 1
        cluster = sums[np.uint32(clusters[match])]
        cluster[_WEIGHT] += weights[row]
        cluster[_MEMBERS] += 1
        if match != place and weights[row] > 0:
            for field in range(4):  # a running mean leaves equal boxes exactly where they are
                cluster[field] += (box[field] - cluster[field]) * (weights[row] / cluster[_WEIGHT])
            x1, y1, x2, y2 = cluster[0], cluster[1], cluster[2], cluster[3]
            fused = x1, y1, x2, y2, (x2 - x1) * (y2 - y1)
            put_box(tree.columns, match, fused)
            move(tree, match, fused)
        if is_raised(stop):
            break
    return count


@kernel(
    lambda: (
        tree_type(np.float64),
        packed(np.float64, 1),
        Rule,
        output(np.int64, 1),
        output(np.float64, 2),
        packed(np.uint8, 1),
    )
)
def fuse(tree: Tree, weights: Array, rule: Rule, founders: Array, sums: Array, stop: Array) -> int:
    """Returns the number of clusters, and writes for each its best row, and its box, total weight and size."""
    return _fuse(
        tree, weights, rule, empty(tree.starts[1], np.int32), empty(search_room(tree), np.int32), founders, sums, stop
    )
