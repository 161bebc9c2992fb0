"""Candidates, grouped by class."""

from typing import NamedTuple

import numpy as np

from kernels.arrays import Indices, Integers, Labels
from kernels.runtime.call import Call, empty
from kernels.scores.order import count_up, sort_by_label
from toolchain.language import inline, shared


class ByClass(NamedTuple):
    ranks: Indices  # positions in the order by score: class after class, and best first within each
    labels: Integers  # for each rank; empty for one class


@shared
def group_by_class(call: Call, order: Indices, labels: Labels) -> ByClass:
    ranks, ranked_labels = count_up(call, len(order)), empty(call, len(order) if len(labels) else 0, np.int64)
    for rank in range(len(ranked_labels)):
        ranked_labels[rank] = labels[np.uint32(order[rank])]
    if len(labels):
        sort_by_label(call, ranks, ranked_labels)
    return ByClass(ranks, ranked_labels)


@inline
def class_end(by_class: ByClass, first: int) -> int:
    """Where the class ends that starts at `ranks[first]`."""
    ranks, labels = by_class
    if not len(labels):
        return len(ranks)
    end, label = first + 1, labels[np.uint32(ranks[first])]
    while end < len(ranks) and labels[np.uint32(ranks[np.uint32(end)])] == label:
        end += 1
    return end
