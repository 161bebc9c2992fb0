"""Greedy NMS of a caller's flat list, from its raw scores on."""

import numpy as np

from boxcull._engine.settings import DROP, NO_IMAGE, NO_LIMIT, Rule, ScoreFilter
from kernels.arrays import Indices, Labels, Scores
from kernels.boxes.columns import find_problems
from kernels.runtime.call import Call, empty, mark, release
from kernels.scores.ranking import list_best, refuse_box
from kernels.scores.threshold import lowest_passing
from kernels.simd.vector import LANES
from kernels.suppress.few import FEW, NOT_PLAIN, keep_of_few
from kernels.suppress.greedy import MET_INVALID_BOX, keep_unsorted
from toolchain.annotations import Array
from toolchain.language import inline, shared
from toolchain.tensors import Tensor


@inline
def _drop_invalid(
    call: Call, boxes: Tensor, problems: Array, rows: Array, values: Array, on_invalid: int, image: int
) -> int:
    """In place, or else refuse the first. Returns how many rows are left."""
    count = 0
    for i in range(len(rows)):
        row = rows[count] = rows[i]
        values[count] = values[i]
        if problems[row] and on_invalid != DROP:
            refuse_box(call, boxes, row, problems[row], (image, np.int64(row)), on_invalid)
        count += problems[row] == 0
    return count


@shared
def keep_of_list(
    call: Call,
    boxes: Tensor,
    scores: Scores,
    labels: Labels,
    passing: ScoreFilter,
    rule: Rule,
    image: int,
    kept: Indices,
) -> int:
    """Write to `kept`, which is as long as `scores`, the rows that stay, best first. Returns their number."""
    start = mark(call)
    rows, values, problems = empty(call, len(scores), np.int32), empty(call, len(scores), scores), kept[:0]
    floor = lowest_passing(passing.threshold, passing.inclusive, scores)
    # A box's fate depends only on better ones, so the best few are enough if they reach the limit.
    wanted, total = min(2 * rule.limit + LANES, rule.class_top_k if not len(labels) else NO_LIMIT, NO_LIMIT), 0
    # A cut must not hide an invalid box; but in a batch, each class would have to read them all.
    if image == NO_IMAGE and wanted < len(scores):
        problems = find_problems(call, boxes, rule)
    while True:
        count, cut = list_best(
            call, scores, floor, NO_LIMIT if len(problems) else wanted, passing.on_invalid, rows, values
        )
        if len(problems):
            count = _drop_invalid(call, boxes, problems, rows[:count], values, passing.on_invalid, image)
        total = keep_unsorted(call, boxes, rows[:count], values[:count], labels, rule, kept) if count else 0
        if total == MET_INVALID_BOX and not len(problems):
            problems = find_problems(call, boxes, rule)
            if len(problems):
                continue
        if total in (MET_INVALID_BOX, rule.limit) or not cut > floor or (count >= rule.class_top_k and not len(labels)):
            break
        wanted = min(max(4 * max(wanted, count), count * (2 * rule.limit // (total + 1))), NO_LIMIT)
    release(call, start)
    return max(total, 0)  # only another thread can make a box invalid and then valid again


@inline
def upright_nms(call: Call, boxes: Tensor, scores: Tensor, labels: Array, passing: ScoreFilter, rule: Rule) -> Array:
    """The rows that stay, best first, of a list that is no part of a batch."""
    kept, count = empty(call, boxes.shape[0], np.int32), NOT_PLAIN
    if len(kept) <= FEW:
        count = keep_of_few(call, boxes, scores, labels, passing, rule, kept)
    if count == NOT_PLAIN:
        count = keep_of_list(call, boxes, scores, labels, passing, rule, NO_IMAGE, kept)
    return kept[:count]
