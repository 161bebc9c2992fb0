"""Fast NMS of rotated boxes, each taken as the Gaussian with its own centre and second moments.

A box goes when any better one, kept or not, is within a Bhattacharyya distance of it. ProbIoU falls with that distance,
so a threshold on it is a limit on the distance.
"""

import numpy as np

from boxcull._engine.settings import Rule
from kernels.boxes.overlap import box_at
from kernels.boxes.quads import sine_and_cosine
from kernels.runtime.call import Call, empty
from kernels.runtime.python import spend
from kernels.scores.order import count_up
from kernels.simd.access import load, load_padded
from kernels.simd.vector import LANES, bits, shaped_like, splat, square_root
from kernels.simd.vmath import exp
from kernels.suppress.tree import Tree, build_tree, class_span, in_class, nearby
from toolchain.annotations import Array
from toolchain.language import function, inline

# A Gaussian: its centre, its covariance matrix, and the square root of that matrix's determinant.
_X, _Y, _XX, _YY, _XY, _SPREAD = range(6)
_FIELDS = 6
_WORK_PER_BOX = 256


@inline
def _set_gaussian(box: Array, radians: float, gaussian: Array) -> None:
    width, height = np.float64(box[2]), np.float64(box[3])
    along, across = width * width / 12, height * height / 12
    sine, cosine = sine_and_cosine(radians * (180 / np.pi))
    gaussian[_X], gaussian[_Y] = box[0], box[1]
    gaussian[_XX] = along * cosine * cosine + across * sine * sine
    gaussian[_YY] = along * sine * sine + across * cosine * cosine
    gaussian[_XY] = (along - across) * sine * cosine
    gaussian[_SPREAD] = abs(width * height) / 12 if abs(radians) < np.inf else 0.0


@inline
def _set_extent(gaussian: Array, distance: float, extent: Array) -> None:
    """Gaussians whose extents do not meet are further apart than `distance`. That of a box of no area is empty."""
    for axis in range(2):
        reach = 2 * shaped_like(square_root(splat(max(distance, 0.0) * gaussian[_XX + axis])), 0.0)
        low, high = gaussian[_X + axis] - reach, gaussian[_X + axis] + reach
        extent[axis], extent[axis + 2] = (low, high) if gaussian[_SPREAD] > 0 and high - low < np.inf else (0.0, 0.0)


@inline
def _near_lanes(gaussians: Array, place: int, block: int, distance: float) -> int:
    """A bit for each Gaussian of a block that is within `distance` of the one at `place`."""
    dx, dy = load(gaussians, (_X, block)) - gaussians[_X, place], load(gaussians, (_Y, block)) - gaussians[_Y, place]
    xx = load(gaussians, (_XX, block)) + gaussians[_XX, place]
    yy = load(gaussians, (_YY, block)) + gaussians[_YY, place]
    xy = load(gaussians, (_XY, block)) + gaussians[_XY, place]
    determinant = xx * yy - xy * xy
    # The distance is this term for the centres, plus log(determinant / (4 * both spreads)) / 2 for the shapes.
    of_centers = (yy * dx * dx - xy * dx * dy * 2 + xx * dy * dy) / (determinant * 4)
    spreads = load(gaussians, (_SPREAD, block)) * gaussians[_SPREAD, place]
    return bits(determinant * exp((of_centers - distance) * 2) < spreads * 4)


@inline
def _is_beaten(call: Call, tree: Tree, gaussians: Array, rank: int, distance: float) -> bool:
    place = tree.places[rank]
    span = class_span(tree, place)
    begin, end = nearby(call, tree, box_at(tree.columns, place), span, 0)
    for i in range(begin, end):
        block = np.int64(tree.found[i])
        better = bits(in_class(span, block) & (load_padded(tree.rows, block) < rank))
        if better and better & _near_lanes(gaussians, place, block, distance):
            return True
    return False


@function
def keep_unbeaten(call: Call, boxes: Array, radians: Array, labels: Array, distance: float, rule: Rule) -> Array:
    """The rows that stay, of cxcywh `boxes` that come best first. `rule` gives the limit."""
    count = len(boxes)
    by_rank, extents = empty(call, (count, _FIELDS), np.float64), empty(call, (count, 4), np.float64)
    for rank in range(count):
        spend(call, _WORK_PER_BOX)
        _set_gaussian(boxes[rank], np.float64(radians[rank]), by_rank[rank])
        _set_extent(by_rank[rank], distance, extents[rank])
    tree = build_tree(call, extents, count_up(call, count), labels, rule, 0.0)
    by_place = empty(call, (_FIELDS, count + LANES), np.float64)
    for place in range(count + LANES):
        for field in range(_FIELDS):
            by_place[field, place] = by_rank[tree.rows[place], field] if place < count else 0.0

    kept, total = empty(call, min(count, rule.limit), np.int64), 0
    for rank in range(count):
        if total == len(kept):
            break
        if not _is_beaten(call, tree, by_place, rank, distance):
            kept[total] = rank
            total += 1
    return kept[:total]
