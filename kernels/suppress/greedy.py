"""Greedy NMS of candidates that come best first, class by class."""

import numpy as np

from boxcull._engine.settings import FLIPPED_IS_INVALID, Rule
from kernels.arrays import Boxes, Indices, Labels
from kernels.boxes.columns import INVALID, IRREGULAR, fill_columns, new_columns
from kernels.runtime.call import Call, empty, mark, release
from kernels.suppress.classes import class_end, group_by_class
from kernels.suppress.walk import suppress_class
from toolchain.annotations import Array
from toolchain.language import inline, shared

MET_INVALID_BOX = -1  # in place of a count

_FIRST_PREFIX = 1024


@inline
def _suppress_one_class(call: Call, boxes: Array, order: Array, rule: Rule, kept: Array) -> int:
    """Write to `kept` the ranks that stay, rising. Returns their number."""
    columns = new_columns(call, len(order), boxes)
    findings = fill_columns(call, columns, boxes, order, rule)
    if findings & INVALID:
        return MET_INVALID_BOX
    return suppress_class(call, columns, 0, min(len(order), rule.class_top_k), rule, not findings & IRREGULAR, kept)


@inline
def _suppress_classes(call: Call, boxes: Array, order: Array, labels: Array, rule: Rule, kept: Array) -> int:
    """The same with labels."""
    count, by_class = len(order), group_by_class(call, order, labels)
    rows, columns = empty(call, count, np.int32), new_columns(call, count, boxes)
    for i in range(count):
        rows[i] = order[np.uint32(by_class.ranks[i])]
    findings = fill_columns(call, columns, boxes, rows, rule)
    if findings & INVALID:
        return MET_INVALID_BOX

    first = total = 0
    while first < count:
        end = class_end(by_class, first)
        last = min(end, first + rule.class_top_k)
        total += suppress_class(call, columns, first, last, rule, not findings & IRREGULAR, kept[total:])
        first = end

    stays = rows  # back from the order by class to that by score
    for rank in range(count):
        stays[rank] = 0
    for i in range(total):
        stays[np.uint32(by_class.ranks[np.uint32(kept[i])])] = 1
    total = 0
    for rank in range(count):
        kept[np.uint32(total)] = rank
        total += stays[rank]
    return total


@shared
def keep_best(call: Call, boxes: Boxes, order: Indices, labels: Labels, rule: Rule, kept: Indices) -> int:
    """Write the rows of `order` that stay to `kept`, which is as long. Returns their number, or MET_INVALID_BOX."""
    count, start = len(order), mark(call)
    # A box's fate depends only on better ones. So with a limit, a prefix that reaches it is enough.
    prefix = min(count, max(_FIRST_PREFIX, 8 * rule.limit)) if min(rule.limit, rule.class_limit) else 0
    total = 0
    if rule.flipped == FLIPPED_IS_INVALID and prefix < count:  # a caller's boxes are all checked
        if fill_columns(call, new_columns(call, count, boxes), boxes, order, rule) & INVALID:
            total = MET_INVALID_BOX
        release(call, start)
    while prefix and total != MET_INVALID_BOX:
        if len(labels):
            total = _suppress_classes(call, boxes, order[:prefix], labels, rule, kept)
        else:
            total = _suppress_one_class(call, boxes, order[:prefix], rule, kept)
        release(call, start)
        prefix = 0 if total >= rule.limit or prefix == count else min(count, 4 * prefix)

    total = min(total, rule.limit)
    for i in range(total):
        kept[i] = order[np.uint32(kept[i])]
    return total
