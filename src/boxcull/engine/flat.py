"""Greedy NMS of a flat list of candidates."""

import numpy as np

from boxcull import kernels
from boxcull.arrays import FLOAT32
from boxcull.engine import threads, validity
from boxcull.inputs import NO_LABELS
from boxcull.kernels.settings import DROP, FLIPPED_IS_INVALID, KEEP_ALL, RAISE, Rule

_ZERO = bytes(4)
_ONLY_ORDER = Rule(KEEP_ALL)


def passing(scores: np.ndarray, threshold: float | np.ndarray, inclusive: bool) -> np.ndarray:
    """A mask of the scores that pass a threshold, which is rounded to their type."""
    with np.errstate(over="ignore"):
        rounded = np.asarray(threshold).astype(scores.dtype)
    return scores >= rounded if inclusive else scores > rounded


def no_boxes(count: int) -> np.ndarray:
    """Boxes of no area, which take no memory."""
    return np.ndarray((count, 4), FLOAT32, _ZERO, strides=(0, 0))


def order_of(scores: np.ndarray) -> np.ndarray:
    """The rows by falling score, stably; several times faster than NumPy's stable sort."""
    return suppress(no_boxes(len(scores)), scores, NO_LABELS, -np.inf, True, _ONLY_ORDER, RAISE)


def suppress(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    score_threshold: float,
    inclusive: bool,
    rule: Rule,
    on_invalid: int,
) -> np.ndarray:
    """The int64 rows that stay, best first. Empty `labels` mean one class."""
    nms = kernels.greedy.nms[boxes.dtype, scores.dtype]
    if len(scores) <= threads.LONG_CALL_BOXES:
        rows, clean = nms(boxes, scores, labels, score_threshold, inclusive, rule, threads.NEVER_STOP)
    else:
        rows, clean = threads.call(nms, True, boxes, scores, labels, score_threshold, inclusive, rule)
    if clean:
        return rows

    can_drop = rule.flipped == FLIPPED_IS_INVALID  # only the native interface has the option
    if on_invalid == RAISE and (nan_rows := np.flatnonzero(scores != scores)).size:
        raise validity.nan_error(f"row {nan_rows[0]}", can_drop)
    candidates = passing(scores, score_threshold, inclusive)
    invalid = candidates & validity.invalid_boxes(boxes, rule)
    if on_invalid != DROP and invalid.any():
        row = invalid.argmax()
        raise validity.box_error(f"row {row}", boxes[row], rule, can_drop)
    rest = np.flatnonzero(candidates & ~invalid)
    rest_labels = labels[rest] if len(labels) else labels
    return rest[suppress(boxes[rest], scores[rest], rest_labels, -np.inf, True, rule, RAISE)]
