"""The options that the native interface shares, checked and turned into kernel settings."""

import math
from typing import Any

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import FLOAT32, FLOAT64, ArrayLike, as_array
from boxcull.engine import flat
from boxcull.errors import InputError
from boxcull.kernels.settings import (
    CENTER_SIZE,
    CORNER_SIZE,
    CORNERS,
    DROP,
    FLIPPED_IS_INVALID,
    IOS,
    IOU,
    RAISE,
    Rule,
)

MEASURES = {"iou": IOU, "ios": IOS}
BOX_FORMATS = {"xyxy": CORNERS, "xywh": CORNER_SIZE, "cxcywh": CENTER_SIZE, "yxyx": CORNERS}
ON_INVALID = {"raise": RAISE, "drop": DROP}


def pixel_offset(value: Any) -> float:
    offset = options.number("pixel_offset", value)
    if offset not in (0, 1):
        raise InputError(f"pixel_offset must be 0 or 1, got {value!r}")
    return offset


@options.remembered
def for_given_boxes(
    iou_threshold: Any, max_detections: Any, overlap: Any, box_format: Any, offset: Any, on_invalid: Any
) -> tuple[Rule, int]:
    """The rule for a caller's own boxes, and what to do about invalid rows."""
    rule = Rule(
        threshold=options.number("iou_threshold", iou_threshold, 0, 1),
        measure=options.choice("overlap", overlap, MEASURES),
        limit=options.limit("max_detections", max_detections),
        box_format=options.choice("box_format", box_format, BOX_FORMATS),
        pixel_offset=pixel_offset(offset),
        flipped=FLIPPED_IS_INVALID,
    )
    return rule, options.choice("on_invalid", on_invalid, ON_INVALID)


def class_thresholds(score_threshold: Any, classes: Any, count: int) -> tuple[np.ndarray, bool]:
    """Thresholds for `count` classes, NaN for those that `classes` leaves out, and whether they are inclusive."""
    everything = score_threshold is None
    thresholds = options.score_thresholds(-math.inf if everything else score_threshold, count)
    if classes is not None:
        chosen = list(class_list(classes, count))
        filtered = np.full(count, np.nan)
        filtered[chosen] = thresholds[chosen] if len(thresholds) > 1 else thresholds[0]
        thresholds = filtered
    return thresholds, everything


def class_list(classes: Any, count: float = math.inf) -> tuple[int, ...]:
    entries = sorted(classes) if isinstance(classes, set | frozenset) else classes
    if isinstance(entries, list | tuple) and not entries:
        return ()
    return options.sequence("classes", entries, lambda name, label: options.whole(name, label, 0, count - 1))


def ranked_scores(
    scores: ArrayLike, count: int, labels: np.ndarray, score_threshold: Any
) -> tuple[np.ndarray, float, bool]:
    """Floats that order and pass as `scores` do, the one threshold to hold them to, and whether it is inclusive."""
    given = scores if type(scores) is np.ndarray else as_array("scores", scores)
    if given.dtype is FLOAT32 or given.shape != (count,) or inputs.fits_float64(as_array("scores", given)):
        ranks = given = inputs.score_list("scores", given, count)
    else:
        ranks = np.where(given != given, np.nan, np.unique(given, return_inverse=True)[1].astype(FLOAT64))
        given = given.astype(np.longdouble)
    if score_threshold is None:
        return ranks, -math.inf, True
    thresholds = options.score_thresholds(score_threshold)
    if len(thresholds) > 1:
        thresholds = thresholds[_labels_within(labels, count, len(thresholds))]
    elif ranks is given:
        return ranks, thresholds.item(), False
    passes = flat.passing(given, thresholds, False) | (ranks != ranks)
    return np.where(passes, ranks, -np.inf), -math.inf, False


def _labels_within(labels: np.ndarray, count: int, classes: int) -> np.ndarray:
    if len(labels) != count:
        raise InputError(f"score_threshold must be one number where there are no labels, got {classes}")
    if (outside := np.flatnonzero((labels < 0) | (labels >= classes))).size:
        raise InputError(
            f"labels must be from 0 to {classes - 1} to go with {classes} values of score_threshold, "
            f"got {labels[outside[0]]} in row {outside[0]}"
        )
    return labels
