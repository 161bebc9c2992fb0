"""Select, order and suppress for scores that lie class by class, where no limit ties the classes together.

Each class is finished straight after its one read, so nothing is sorted by label.
"""

import numpy as np

from boxcull._engine.settings import SKIP_NAN_SCORES, Rule
from kernels.arrays import Indices, Scores
from kernels.boxes.columns import find_problems
from kernels.runtime.call import Call, empty, mark, release
from kernels.runtime.python import spend
from kernels.scores.order import sort_by_score
from kernels.scores.ranking import refuse_box, without_problems
from kernels.scores.threshold import Score, raised_floor
from kernels.simd.access import load_padded
from kernels.simd.vector import LANES, bits, lane_numbers, lowest_bit
from kernels.suppress.greedy import MET_INVALID_BOX, keep_best
from toolchain.annotations import Array, Real
from toolchain.language import function, inline, shared
from toolchain.tensors import Tensor

_WORD = 4 * LANES  # scores that are compared before any branch
_WORTH_A_CUT = 128  # fewer candidates are sorted sooner than cut


@inline
def _reaching(scores: Array, start: int, floor: Real) -> int:
    """A bit for each of _WORD scores that reaches `floor`."""
    word = 0
    if start + _WORD <= len(scores):
        for offset in range(0, _WORD, LANES):
            word |= bits(load_padded(scores, start + offset) >= floor) << offset
        return word
    for at in range(start, len(scores), LANES):
        word |= bits((load_padded(scores, at) >= floor) & (lane_numbers() < len(scores) - at)) << (at - start)
    return word


@function
def _list_best(call: Call, scores: Array, floor: Real, wanted: int, rows: Array, values: Array) -> tuple[int, Real]:
    """List the rows that reach `floor`, raising it while `wanted` still do. Returns their number, and the floor."""
    count, crowded = 0, max(2 * wanted, _WORTH_A_CUT)
    for start in range(0, len(scores), _WORD):
        word = _reaching(scores, start, floor)
        while word:
            row = np.uint32(start + lowest_bit(word))
            word &= word - 1
            rows[np.uint32(count)], values[np.uint32(count)] = row, scores[row]
            count += 1
        if count > crowded:
            floor = raised_floor(call, values[:count], floor, wanted)
            listed, count = count, 0
            for i in range(listed):
                value = values[i]
                rows[np.uint32(count)], values[np.uint32(count)] = rows[i], value
                count += value >= floor
            crowded = max(crowded, 2 * count)  # ties may leave many
    return count, floor


@shared
def keep_of_class(
    call: Call, boxes: Tensor, scores: Scores, floor: Score, rule: Rule, image: int, kept: Indices
) -> int:
    """Write to `kept`, which is as long as `scores`, the rows that stay, best first. Returns their number."""
    start = mark(call)
    rows, values = empty(call, len(scores), np.int32), empty(call, len(scores), scores)
    wanted, total = 2 * min(rule.limit, len(scores)) + LANES, 0
    while True:  # a box's fate depends only on better ones, so the best few are enough if they reach the limit
        spend(call, len(scores) + LANES)
        count, cut = _list_best(call, scores, floor, wanted, rows, values)
        if count == 0:
            break
        sort_by_score(call, rows[:count], scores)
        total = keep_best(call, boxes, rows[:count], empty(call, 0, np.int64), rule, kept)
        if total == MET_INVALID_BOX:
            problems = find_problems(call, boxes, rule)
            _, row = without_problems(call, rows[:count], problems)
            if row >= 0:
                refuse_box(call, boxes, row, problems[row], (image, row), SKIP_NAN_SCORES)
        if total in (MET_INVALID_BOX, rule.limit) or cut == floor:
            break
        wanted = 4 * min(max(wanted, count), len(scores))
    release(call, start)
    return max(total, 0)  # a box that was invalid and then valid again is another thread's doing
