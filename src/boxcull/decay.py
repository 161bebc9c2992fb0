"""Suppression that lowers scores rather than drop boxes."""

import numpy as np

from boxcull import options, rules
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import flat, neighbours
from boxcull.errors import InputError
from boxcull.kernels.settings import Decay

_METHODS = {"gaussian": True, "linear": False}


def _decay(method: str, sigma: float) -> Decay:
    return Decay(options.choice("method", method, _METHODS), 1 / options.positive("sigma", sigma))


def _passing_scores(
    given: neighbours.Candidates, score_threshold: ArrayLike, rows: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """The places in `rows` whose lowered scores still pass, best first."""
    thresholds = options.score_thresholds(-np.inf if score_threshold is None else score_threshold)
    own = thresholds[given.labels[rows]] if len(thresholds) > 1 else thresholds
    passing = np.flatnonzero(flat.passing(scores, own, score_threshold is None))
    return passing[neighbours.best_first(rows[passing], scores[passing], given.rule.limit)]


def _refuse_negative(given: neighbours.Candidates) -> None:
    """Scaling a negative score down would raise it."""
    scores = given.scores
    if (
        given.score_threshold < 0
        and (wrong := flat.passing(scores, given.score_threshold, given.inclusive) & (scores < 0)).any()
    ):
        raise InputError(
            f"scores must be at least 0 to be lowered, got {scores[wrong.argmax()]:g} in row {wrong.argmax()}"
        )


def soft_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    method: str = "gaussian",
    sigma: float = 0.5,
    iou_threshold: float = 0.3,
    score_threshold: float | ArrayLike | None = 0.001,
    labels: ArrayLike | None = None,
    max_detections: int | None = None,
    overlap: str = "iou",
    box_format: str = "xyxy",
    pixel_offset: int = 0,
    on_invalid: str = "raise",
) -> Detections:
    """Take the best box, lower the scores of those that it overlaps, and repeat. Other arguments are as in `nms`.

    Args:
        method: "gaussian" multiplies a score by exp(-overlap**2 / sigma); "linear" by 1 - overlap.
        sigma: for "gaussian". TensorFlow's is half of this one, and Paddle's is its inverse.
        iou_threshold: for "linear", which leaves alone an overlap that is not above it.
        score_threshold: a box is out once its score is not above it.

    Returns:
        The boxes that stay, in `box_format`, with their lowered scores.
    """
    decay = _decay(method, sigma)
    given = rules.candidates(
        boxes,
        scores,
        labels,
        score_threshold,
        iou_threshold,
        max_detections,
        overlap,
        box_format,
        pixel_offset,
        on_invalid,
    )
    _refuse_negative(given)
    if score_threshold is None or np.size(score_threshold) == 1:
        return rules.detections(given, *neighbours.soften(given, decay), box_format)
    # A class's boxes are taken best first, so those under its threshold come last, and lower only each other.
    rows, lowered = neighbours.soften(given._replace(rule=given.rule._replace(limit=options.NO_LIMIT)), decay)
    best = _passing_scores(given, score_threshold, rows, lowered)
    return rules.detections(given, rows[best], lowered[best], box_format)


def matrix_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    method: str = "linear",
    sigma: float = 0.5,
    score_threshold: float | ArrayLike | None = 0.001,
    labels: ArrayLike | None = None,
    max_detections: int | None = None,
    overlap: str = "iou",
    box_format: str = "xyxy",
    pixel_offset: int = 0,
    on_invalid: str = "raise",
) -> Detections:
    """Lower each score once, by the better box that threatens it most. Other arguments are as in `soft_nms`.

    With u the overlap with a better box, and m that box's own largest overlap with a still better one, a score
    is multiplied by the least, over all better boxes, of (1 - u) / (1 - m) for "linear", or of
    exp((m**2 - u**2) / sigma) for "gaussian". `score_threshold` applies before and after.
    """
    decay = _decay(method, sigma)
    given = rules.candidates(
        boxes, scores, labels, score_threshold, 0.0, max_detections, overlap, box_format, pixel_offset, on_invalid
    )
    _refuse_negative(given)
    rows, lowered = neighbours.decay_at_once(given, decay)
    best = _passing_scores(given, score_threshold, rows, lowered)
    return rules.detections(given, rows[best], lowered[best], box_format)
