"""Select, order and suppress, chained into one call for a flat list of candidates."""

import numpy as np

from boxcull.kernels.columns import INVALID, IRREGULAR, fill_columns, new_columns
from boxcull.kernels.jit import Array, Real, kernel, loop, packed, stage, strided
from boxcull.kernels.order import sort_by_label, sort_by_score, workspace_size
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


@stage
def _suppress_classes(
    boxes: Array, labels: Array, order: Array, rule: Rule, kept: Array, workspace: Array, stop: Array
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
    columns = new_columns(count, boxes)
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


def _nms(
    boxes: Array,
    scores: Array,
    labels: Array,
    score_threshold: float,
    inclusive: bool,
    rule: Rule,
    stop: Array,
) -> tuple[Array, bool]:
    """The rows that stay, best first, and whether the input was free of NaN scores and invalid boxes.

    NaN scores are left out. After an invalid box the rows mean nothing. Empty `labels` mean one class.
    """
    size = len(scores)
    memory = np.empty(3 * size + workspace_size(size), np.int32)
    kept, workspace = memory[size : 2 * size], memory[2 * size :]
    count, any_nan = _passing_rows(scores, lowest_passing(score_threshold, inclusive, scores), memory)
    order = memory[:count]
    if rule.class_first_ties and len(labels):
        for row in range(size):
            kept[row] = row
        sort_by_label(order, kept, labels, workspace)
    sort_by_score(order, scores, workspace)

    # A box's fate depends only on better ones. So with a limit, a prefix that reaches it is enough.
    prefix = min(count, max(_FIRST_PREFIX, 8 * rule.limit)) if min(rule.limit, rule.class_limit) else 0
    total = 0
    if rule.flipped == FLIPPED_IS_INVALID and prefix < count:  # a caller's boxes are all checked
        total = -(fill_columns(new_columns(count, boxes), boxes, order, rule) & INVALID)
    while prefix and total >= 0:
        total = _suppress_classes(boxes, labels, order[:prefix], rule, kept, workspace, stop)
        prefix = 0 if total >= rule.limit or prefix == count else min(count, 4 * prefix)

    rows = np.empty(max(0, min(total, rule.limit)), np.int64)
    for i in range(len(rows)):
        rows[i] = order[np.uint32(kept[i])]
    return rows, total >= 0 and not any_nan


nms_stage = stage(_nms)
nms = kernel(
    lambda real, score: (
        strided(real, 2),
        strided(score, 1),
        strided(np.int64, 1),
        float,
        bool,
        Rule,
        packed(np.uint8, 1),
    )
)(_nms)
