"""Weighted boxes fusion. A cluster lives at the place of its best box, whose entry in the tree moves with it."""

from typing import NamedTuple

import numpy as np

from boxcull._engine.settings import IOU, Rule
from kernels.arrays import DoubleMatrix, Doubles, Integers
from kernels.boxes.overlap import Box, box_at, boxes_at, overlaps, put_box
from kernels.runtime.call import Call, empty
from kernels.simd.access import load
from kernels.simd.memory import prefetch
from kernels.simd.vector import bits, largest, lowest_bit, smallest, where
from kernels.suppress.tree import Tree, class_span, forget_bounds, in_class, look_ahead, move, nearby
from toolchain.annotations import Array
from toolchain.language import function, inline

_NO_CLUSTER = -1


class Clusters(NamedTuple):
    founders: Integers  # each one's best row
    boxes: DoubleMatrix  # the weighted mean of its members' corners
    weights: Doubles  # their sum
    sizes: Integers


@inline
def _best_match(call: Call, tree: Tree, box: Box, place: int, rule: Rule, clusters: Array) -> int:
    """The place of the cluster that overlaps `box` most, the older of equals; `place` itself if none does enough."""
    best, match = rule.threshold, place
    span = class_span(tree, place)
    begin, end = nearby(call, tree, box, span, 0)
    for i in range(begin, end):
        block = np.uint32(tree.found[np.uint32(i)])
        ratios = overlaps(box, boxes_at(tree.columns, block), IOU, 0.0)
        ages = load(clusters, block)
        matching = in_class(span, block) & (ages != _NO_CLUSTER) & (ratios > rule.threshold)
        if bits(matching):
            ratio = largest(where(matching, ratios, 0))
            oldest = smallest(where(matching & (ratios == ratio), ages, len(clusters)))
            if ratio > best or (ratio == best and oldest < clusters[match]):
                best, match = ratio, block + lowest_bit(bits(ages == oldest))
    return match


@function
def form_clusters(call: Call, tree: Tree, scores: Array, rule: Rule) -> Clusters:
    most = len(tree.places)
    founders, boxes = empty(call, most, np.int64), empty(call, (most, 4), np.float64)
    weights, sizes = empty(call, most, np.float64), empty(call, most, np.int64)
    clusters = empty(call, tree.starts[1], np.int32)  # the one that lives at each place
    for at in range(len(clusters)):
        clusters[at] = _NO_CLUSTER
    forget_bounds(tree)  # only clusters need to be found, and in a pile they are few
    count = 0
    for rank in range(most):
        prefetch(scores, tree.rows[look_ahead(tree, rank, clusters)])
        place = np.int64(tree.places[rank])
        box, score = box_at(tree.columns, place), scores[tree.rows[place]]
        match = _best_match(call, tree, box, place, rule, clusters)
        if match == place:
            clusters[place], founders[count], weights[count], sizes[count] = count, tree.rows[place], 0, 0
            for field in range(4):
                boxes[count, field] = box[field]
            move(tree, place, box)
            count += 1
        cluster = np.uint32(clusters[match])
        weights[cluster] += score
        sizes[cluster] += 1
        if match != place and score > 0:
            mean = boxes[cluster]
            for field in range(4):  # a running mean leaves equal boxes exactly where they are
                mean[field] += (box[field] - mean[field]) * (score / weights[cluster])
            fused = mean[0], mean[1], mean[2], mean[3], (mean[2] - mean[0]) * (mean[3] - mean[1])
            put_box(tree.columns, match, fused)
            move(tree, match, fused)
    return Clusters(founders[:count], boxes[:count], weights[:count], sizes[:count])
