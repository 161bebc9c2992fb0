"""Select, order and suppress, chained into one call for a flat list of candidates."""

from typing import Any

import numpy as np

from boxcull.kernels.columns import INVALID, IRREGULAR, fill_columns, padded_length
from boxcull.kernels.jit import Array, Real, inline, kernel, loop, packed, strided
from boxcull.kernels.memory import empty, returned
from boxcull.kernels.order import sort_by_label, sort_by_score, workspace_size
from boxcull.kernels.overlap import FIELDS
from boxcull.kernels.settings import FLIPPED_IS_INVALID, Rule
from boxcull.kernels.suppress import suppress_class
from boxcull.kernels.threshold import lowest_passing

_FIRST_PREFIX = 1024


@loop
def _passing_rows(scores: Array, floor: Real, rows: Array) -> tuple[int, bool]:
    """List the rows that reach `floor`. Returns their number, and whether any score is NaN."""
    count = 0
    any_nan = False
    for row in range(len(scores)):
        score = scores[row]
        rows[np.uint32(count)] = row
        count += score >= floor
        any_nan |= score != score
    return count, any_nan


@loop
def _suppress_classes(
    boxes: Array, labels: Array, order: Array, rule: Rule, columns: Array, kept: Array, workspace: Array, stop: Array
) -> int:
    """Write to `kept` the places in `order` that stay, rising. Returns their number, or -1 for a bad box."""
    count = len(order)
    places, rows = workspace[:count], order
    if len(labels):
        for place in range(count):
            places[place] = place
        sort_by_label(places, order, labels, workspace[count:])
        rows = workspace[count : 2 * count]
        for i in range(count):
            rows[i] = order[np.uint32(places[i])]
    findings = fill_columns(columns, boxes, rows, rule)
    if findings & INVALID:
        return -1

    first = total = 0
    while first < count:
        end = first + 1 if len(labels) else count
        while end < count and labels[np.uint32(rows[end])] == labels[np.uint32(rows[first])]:
            end += 1
        last = min(end, first + rule.class_top_k)
        total += suppress_class(columns, first, last, rule, not findings & IRREGULAR, kept[total:], stop)
        first = end

    if len(labels):  # back from class order to score order
        stays = workspace[count : 2 * count]
        for place in range(count):
            stays[place] = 0
        for i in range(total):
            stays[np.uint32(places[np.uint32(kept[i])])] = 1
        total = 0
        for place in range(count):
            kept[np.uint32(total)] = place
            total += stays[place]
    return total


@loop
def order_candidates(
    scores: Array, floor: Real, labels: Array, rule: Rule, order: Array, workspace: Array
) -> tuple[int, bool]:
    """List in `order` the rows that reach `floor`, best first. Returns their number, and whether any score is NaN."""
    count, any_nan = _passing_rows(scores, floor, order)
    if rule.class_first_ties and len(labels):
        rows = workspace[: len(scores)]
        for row in range(len(rows)):
            rows[row] = row
        sort_by_label(order[:count], rows, labels, workspace[len(rows) :])
    sort_by_score(order[:count], scores, workspace)
    return count, any_nan


@inline
def memory_size(count: int) -> int:
    """How many int32 `keep_best` needs."""
    return 3 * count + workspace_size(count)


@loop
def keep_best(
    boxes: Array, scores: Array, labels: Array, floor: Real, rule: Rule, columns: Array, memory: Array, stop: Array
) -> tuple[int, bool]:
    """Write the rows that stay to the start of `memory`, best first.

    Returns their number, and whether the input was free of NaN scores and invalid boxes. NaN scores
    are left out. After an invalid box the rows mean nothing. Empty `labels` mean one class.
    """
    size = len(scores)
    kept, workspace = memory[:size], memory[2 * size :]
    count, any_nan = order_candidates(scores, floor, labels, rule, memory[size:], workspace)
    order = memory[size : size + count]

    # A box's fate depends only on better ones. So with a limit, a prefix that reaches it is enough.
    prefix = min(count, max(_FIRST_PREFIX, 8 * rule.limit)) if min(rule.limit, rule.class_limit) else 0
    total = 0
    if rule.flipped == FLIPPED_IS_INVALID and prefix < count:  # a caller's boxes are all checked
        total = -(fill_columns(columns, boxes, order, rule) & INVALID)
    while prefix and total >= 0:
        total = _suppress_classes(boxes, labels, order[:prefix], rule, columns, kept, workspace, stop)
        prefix = 0 if total >= rule.limit or prefix == count else min(count, 4 * prefix)

    for i in range(min(total, rule.limit)):
        kept[i] = order[np.uint32(kept[i])]
    return max(0, min(total, rule.limit)), total >= 0 and not any_nan


def _signature(real: Any, score: Any) -> tuple[Any, ...]:
    return strided(real, 2), strided(score, 1), strided(np.int64, 1), float, bool, Rule, packed(np.uint8, 1)


@kernel(_signature)
def nms(
    boxes: Array, scores: Array, labels: Array, threshold: float, inclusive: bool, rule: Rule, stop: Array
) -> tuple[Array, bool]:
    """The int64 rows that stay, and whether the input was clean, as `keep_best` has them."""
    columns, memory = empty((FIELDS, padded_length(len(scores))), boxes), empty(memory_size(len(scores)), np.int32)
    floor = lowest_passing(threshold, inclusive, scores)
    count, clean = keep_best(boxes, scores, labels, floor, rule, columns, memory, stop)
    rows = empty(count, np.int64)
    for i in range(count):
        rows[i] = memory[i]
    return returned(rows), clean
