"""Select, order and suppress for scores that lie class by class, where no limit ties the classes together.

Each class is finished straight after its one read, so nothing is sorted by label.
"""

from typing import Any

import numpy as np

from boxcull.kernels.access import fetch, is_raised
from boxcull.kernels.columns import INVALID, IRREGULAR, fill_columns, padded_length
from boxcull.kernels.jit import Array, Real, inline, kernel, loop, packed, strided
from boxcull.kernels.memory import empty, returned
from boxcull.kernels.order import sort_by_score, workspace_size
from boxcull.kernels.overlap import FIELDS
from boxcull.kernels.settings import LANES, Rule
from boxcull.kernels.simd import bits, lane_numbers, lowest_bit
from boxcull.kernels.suppress import suppress_class
from boxcull.kernels.threshold import lowest_passing, raised_floor

_WORD = 4 * LANES  # scores that are compared before any branch
_WORTH_A_CUT = 128  # fewer candidates are sorted sooner than cut


@inline
def _reaching(scores: Array, start: int, floor: Real) -> int:
    """A bit for each of _WORD scores that reaches `floor`."""
    word = 0
    if start + _WORD <= len(scores):
        for offset in range(0, _WORD, LANES):
            word |= bits(fetch(scores, start + offset) >= floor) << offset
        return word
    for at in range(start, len(scores), LANES):
        word |= bits((fetch(scores, at) >= floor) & (lane_numbers() < len(scores) - at)) << (at - start)
    return word


@loop
def _list_best(scores: Array, floor: Real, wanted: int, rows: Array, values: Array) -> tuple[int, Real]:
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
            floor = raised_floor(values[:count], floor, wanted)
            listed, count = count, 0
            for i in range(listed):
                value = values[i]
                rows[np.uint32(count)], values[np.uint32(count)] = rows[i], value
                count += value >= floor
            crowded = max(crowded, 2 * count)  # ties may leave many
    return count, floor


@loop
def _keep_of_class(
    boxes: Array,
    scores: Array,
    floor: Real,
    rule: Rule,
    columns: Array,
    values: Array,
    memory: Array,
    kept: Array,
    stop: Array,
) -> int:
    """Write to `kept` the rows that stay, best first. Returns their number, or -1 for a bad box."""
    rows, workspace = memory[: len(scores)], memory[len(scores) :]
    wanted = 2 * min(rule.limit, len(scores)) + LANES
    while True:  # a box's fate depends only on better ones, so the best few are enough if they reach the limit
        count, cut = _list_best(scores, floor, wanted, rows, values)
        if count == 0:
            return 0
        sort_by_score(rows[:count], scores, workspace)
        findings = fill_columns(columns, boxes, rows[:count], rule)
        if findings & INVALID:
            return -1
        total = suppress_class(columns, 0, count, rule, not findings & IRREGULAR, kept, stop)
        if total == rule.limit or cut == floor or is_raised(stop):
            for i in range(total):
                kept[i] = rows[np.uint32(kept[i])]
            return total
        wanted = 4 * max(wanted, count)


def _signature(real: Any, score: Any) -> tuple[Any, ...]:
    return strided(real, 3), strided(score, 3), int, int, float, bool, Rule, packed(np.uint8, 1)


@kernel(_signature)
def nms(
    boxes: Array, scores: Array, first: int, most: int, threshold: float, inclusive: bool, rule: Rule, stop: Array
) -> tuple[Array, int]:
    """NMS of each class, from boxes [B, N, 4] and scores [B, C, N]. A NaN never passes.

    Returns int64 [K, 3] as `first` + image, class and row; and -1, or the image in which it gave up: at an invalid
    box, or with more than `most` kept.
    """
    images, classes, size = scores.shape
    lists = images * classes if rule.limit and size else 0
    columns, values = empty((FIELDS, padded_length(size)), boxes), empty(size, scores)
    memory = empty(size + workspace_size(size), np.int32)
    ends, kept = empty(lists, np.int64), empty(min(lists * min(size, rule.limit), most + size), np.int32)
    floor = lowest_passing(threshold, inclusive, scores)
    total = 0
    for at in range(lists):
        image = at // classes
        own = scores[image, at % classes]
        count = _keep_of_class(boxes[image], own, floor, rule, columns, values, memory, kept[total:], stop)
        if count < 0 or total + count > most or is_raised(stop):
            return returned(empty((0, 3), np.int64)), image
        ends[at] = total = total + count

    selected = empty((total, 3), np.int64)
    for at in range(lists):
        image, label = first + at // classes, at % classes
        for i in range(ends[at - 1] if at else 0, ends[at]):
            selected[i, 0], selected[i, 1], selected[i, 2] = image, label, kept[i]
    return returned(selected), -1
