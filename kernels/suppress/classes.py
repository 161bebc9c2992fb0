"""Candidates, grouped by class."""

from typing import NamedTuple

import numpy as np

from kernels.arrays import Indices, Labels
from kernels.runtime.call import Call, empty, mark, release
from kernels.scores.order import sort_by_label
from toolchain.language import inline, shared


class Classes(NamedTuple):
    """Classes are numbered in the order of their labels."""

    starts: Indices  # each one's first place; the last entry is the end
    of_place: Indices  # empty where there is one class


@shared
def _group_by_label(call: Call, rows: Indices, labels: Labels, ranks: Indices) -> Classes:
    starts, of_place, start = empty(call, len(rows) + 1, np.int32), empty(call, len(rows), np.int32), mark(call)
    ranked_labels = empty(call, len(rows), np.int64)
    for rank in range(len(rows)):
        ranked_labels[rank] = labels[np.uint32(rows[rank])]
    sort_by_label(call, ranks, ranked_labels)
    count, previous = 0, ~ranked_labels[ranks[0]]
    for place in range(len(rows)):
        label = ranked_labels[np.uint32(ranks[place])]
        starts[np.uint32(count)] = place
        count += label != previous
        of_place[place], previous = count - 1, label
    starts[count] = len(rows)
    release(call, start)
    return Classes(starts[: count + 1], of_place)


@inline
def group_by_class(call: Call, rows: Indices, labels: Labels, ranks: Indices) -> Classes:
    """Sort `ranks`, which are positions in `rows`, stably by label."""
    if len(labels) and len(rows):
        return _group_by_label(call, rows, labels, ranks)
    starts = empty(call, 2, np.int32)
    starts[0], starts[1] = 0, len(rows)
    return Classes(starts, starts[:0])


@inline
def class_at(classes: Classes, place: int) -> int:
    return np.uint32(classes.of_place[np.uint32(place)] if len(classes.of_place) else 0)
