"""The loops behind joining tiles."""

from typing import Annotated

import numpy as np

from boxcull._engine.settings import IOU, MAX_ROWS, Rule
from kernels.arrays import Doubles, Indices, Labels, Scores
from kernels.boxes.quads import WORK_PER_QUAD, as_quads, quad_overlap
from kernels.entries.checks import check_rule, check_upright
from kernels.runtime.call import Call, empty, require
from kernels.runtime.python import spend
from kernels.scores.order import count_up
from kernels.suppress.tree import build_tree
from kernels.variants import seams
from toolchain.annotations import Array, strided, writable
from toolchain.language import entry
from toolchain.tensors import Tensor, as_tensor

_Tiles = Annotated[Array, strided(np.int32, 1)]
_PAIRS_PER_BOX = 8  # in one call, which builds the tree anew


@entry
def meeting_pairs(
    call: Call,
    boxes: Annotated[Array, strided(np.float64, 2)],
    labels: Labels,
    tiles: _Tiles,
    rule: Rule,
    askers: int,
    start: int,
) -> tuple[Annotated[Array, writable(np.int32, 2)], int]:
    """Some pairs of a row below `askers` and a later one of another tile, and the `start` for the next call."""
    check_upright(as_tensor(boxes))
    check_rule(rule)
    require(len(labels) in (0, len(boxes)) and len(tiles) == len(boxes) and start >= 0)
    tree = build_tree(call, boxes, count_up(call, len(boxes)), labels, rule, 0.0)
    pairs = empty(call, (_PAIRS_PER_BOX * len(boxes), 2), np.int32)
    end, count = seams.list_pairs(call, tree, tiles, askers, start, pairs)
    return pairs[:count], end


@entry
def paired_overlaps(call: Call, first: Tensor, second: Tensor) -> Doubles:
    """The IoU of each polygon [8] with the one in the same row."""
    require(first.shape[0] == second.shape[0] <= MAX_ROWS and first.shape[1] == second.shape[1] == 8)
    ones, others, ratios = (
        as_quads(call, first).shapes,
        as_quads(call, second).shapes,
        empty(call, first.shape[0], np.float64),
    )
    for row in range(len(ratios)):
        spend(call, WORK_PER_QUAD)
        ratios[row] = quad_overlap(ones[row], others[row], IOU)
    return ratios


@entry
def link(
    call: Call, pairs: Annotated[Array, strided(np.int32, 2)], scores: Scores, tiles: _Tiles, tile_count: int
) -> Indices:
    """The best row of each row's group. Pairs are united in turn, but never two rows of one tile."""
    require(pairs.shape[1] == 2 and len(tiles) == len(scores) <= MAX_ROWS and 0 <= tile_count <= MAX_ROWS)
    checked_tiles = empty(call, len(tiles), np.int32)
    for row in range(len(tiles)):
        checked_tiles[row] = tiles[row]
        require(0 <= checked_tiles[row] < tile_count)
    return seams.link(call, pairs, scores, checked_tiles, tile_count)
