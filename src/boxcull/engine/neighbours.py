"""The variants that work on each box's neighbours: select and order, build a tree, run the variant's own loop."""

import functools
from typing import Any, NamedTuple

import numpy as np

from boxcull import inputs, kernels
from boxcull.arrays import FLOAT64, INT64
from boxcull.engine import flat, threads
from boxcull.kernels.settings import KEEP_ALL, NO_LIMIT, Decay, Rule

_LONG_CALL_PAIRS = 20_000_000  # so many polygons take some tenths of a second


@functools.lru_cache(maxsize=64)
def _without_suppression(rule: Rule) -> Rule:
    return rule._replace(threshold=KEEP_ALL, limit=NO_LIMIT)


class Candidates(NamedTuple):
    """The arguments of `flat.suppress`."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    score_threshold: float
    inclusive: bool
    rule: Rule
    on_invalid: int

    def order(self) -> np.ndarray:
        """The rows that pass, checked, best first."""
        rule = _without_suppression(self.rule)
        labels = self.labels if rule.class_top_k < NO_LIMIT else inputs.NO_LABELS
        return flat.suppress(
            self.boxes, self.scores, labels, self.score_threshold, self.inclusive, rule, self.on_invalid
        )

    def tree(self, order: np.ndarray) -> Any:
        return kernels.tree.build[self.boxes.dtype](self.boxes, order, self.labels, self.rule)


def run(kernel: Any, tree: Any, *arguments: Any) -> Any:
    """Handing a call to another thread can take a millisecond, so a crowd must be likely first."""
    count = len(tree.rows)
    long = count * count > 2 * _LONG_CALL_PAIRS and (
        count > threads.LONG_CALL_BOXES or kernels.tree.estimate_meetings[tree.columns.dtype](tree) > _LONG_CALL_PAIRS
    )
    return threads.call(kernel, long, tree, *arguments)


def best_first(rows: np.ndarray, scores: np.ndarray, limit: int = NO_LIMIT) -> np.ndarray:
    """The places in `rows` by falling score, then by row."""
    by_row = rows.argsort()
    return by_row[flat.order_of(scores[by_row])[:limit]]


def soften(given: Candidates, decay: Decay) -> tuple[np.ndarray, np.ndarray]:
    """Soft NMS: rows and lowered scores, in the order in which they are taken."""
    order = given.order()
    if not len(order):
        return order, given.scores[order]
    kernel = kernels.decay.soft[given.boxes.dtype, given.scores.dtype]
    return run(kernel, given.tree(order), given.scores, given.score_threshold, given.inclusive, given.rule, decay)


def decay_at_once(given: Candidates, decay: Decay) -> tuple[np.ndarray, np.ndarray]:
    """Matrix NMS: all passing rows, best first as they came, and their lowered scores."""
    order = given.order()
    factors = np.empty(len(order), given.boxes.dtype)
    if len(order):
        run(kernels.decay.matrix[factors.dtype], given.tree(order), given.rule, decay, factors)
    with np.errstate(invalid="ignore"):
        return order, given.scores[order] * factors.astype(given.scores.dtype, copy=False)


def merge(given: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's best row and the corners around it, best first; and each row's group, or -1."""
    order = given.order()
    groups = np.full(len(given.scores), -1, np.int32)
    if not len(order):
        return order, given.boxes[order], groups
    tree, kept = given.tree(order), order[: given.rule.limit]  # the order has done its work, so its memory is free
    corners = run(kernels.claim.merge[given.boxes.dtype], tree, given.rule, kept, groups)
    return kept[: len(corners)].copy(), corners, groups


def fuse(given: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Weighted boxes fusion, in float64: each cluster's best row, mean corners, sum of scores and size."""
    order = given.order()
    founders, sums = np.empty(len(order), INT64), np.empty((len(order), 6), FLOAT64)
    count = (
        run(kernels.fusion.fuse[()], given.tree(order), given.scores, given.rule, founders, sums) if len(order) else 0
    )
    return founders[:count], sums[:count, :4], sums[:count, 4], sums[:count, 5]
