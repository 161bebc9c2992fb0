"""A flat list of candidates, as the native functions take it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boxcull._engine.code import native
from boxcull._engine.problems import box_error
from boxcull._engine.settings import NO_LIMIT, Rule, ScoreFilter

_EVERY_SCORE = ScoreFilter()


class BoxList(NamedTuple):
    """The first arguments of `native.nms` and its variants."""

    boxes: np.ndarray  # or masks
    scores: np.ndarray
    labels: np.ndarray  # empty for one class
    passing: ScoreFilter
    rule: Rule


def passes(scores: np.ndarray, threshold: float | np.ndarray, inclusive: bool) -> np.ndarray:
    """A mask of the scores that pass a threshold, which is rounded to their type."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(threshold).astype(scores.dtype)
    return scores >= rounded if inclusive else scores > rounded


def order_of(scores: np.ndarray) -> np.ndarray:
    """The rows by falling score, stably; several times faster than NumPy's stable sort."""
    return native.best_first(scores, _EVERY_SCORE)


def best_first(rows: np.ndarray, scores: np.ndarray, limit: int = NO_LIMIT) -> np.ndarray:
    """The places in `rows` by falling score, then by row."""
    by_row = rows.argsort()
    return by_row[order_of(scores[by_row])[:limit]]


def check_boxes(boxes: np.ndarray, rule: Rule, place_of: Callable[[int], str]) -> None:
    """Raise for the first invalid box, upright or rotated."""
    row, problem = native.first_problem(boxes, rule)
    if problem:
        raise box_error(problem, place_of(row), boxes[row])
