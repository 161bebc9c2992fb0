"""The candidates of a flat list: the rows that pass, best first, and what becomes of the invalid ones."""

import numpy as np

from boxcull._engine.settings import DROP, NAN_SCORE, NO_IMAGE, RAISE, REFUSE, ScoreFilter
from kernels.arrays import Boxes, Indices, Scores
from kernels.runtime.call import Call, empty, quote, refuse
from kernels.scores.order import sort_by_score
from kernels.scores.threshold import lowest_passing
from toolchain.language import shared, unlikely


@shared
def ranked_rows(call: Call, scores: Scores, passing: ScoreFilter) -> Indices:
    rows, floor = empty(call, len(scores), np.int32), lowest_passing(passing.threshold, passing.inclusive, scores)
    count = 0
    for row in range(len(scores)):
        score = scores[row]
        rows[np.uint32(count)] = row
        count += score >= floor
        if unlikely(score != score) and passing.on_invalid in (RAISE, REFUSE):
            refuse(call, NAN_SCORE, NO_IMAGE, row, passing.on_invalid == RAISE)
    sort_by_score(call, rows[:count], scores)
    return rows[:count]


@shared
def refuse_box(call: Call, boxes: Boxes, at: int, problem: int, place: tuple[int, int], on_invalid: int) -> None:
    """Fail because of `boxes[at]`, whose `place` in the caller's input is an image and a row."""
    quote(call, boxes[at])
    refuse(call, problem, place[0], place[1], on_invalid == RAISE)


@shared
def without_problems(call: Call, order: Indices, problems: Indices) -> tuple[Indices, int]:
    """The rows of `order` that have no problem, and the lowest that has one, or -1."""
    if not len(problems):
        return order, -1
    valid, count, lowest = empty(call, len(order), np.int32), 0, len(problems)
    for i in range(len(order)):
        valid[count] = row = order[i]
        count += problems[row] == 0
        lowest = min(lowest, row) if problems[row] else lowest
    return valid[:count], lowest if count < len(order) else -1


@shared
def valid_rows(call: Call, boxes: Boxes, order: Indices, problems: Indices, on_invalid: int) -> Indices:
    """`order` without the invalid boxes, if they may be dropped."""
    valid, row = without_problems(call, order, problems)
    if row >= 0 and on_invalid != DROP:
        refuse_box(call, boxes, row, problems[row], (NO_IMAGE, row), on_invalid)
    return valid
