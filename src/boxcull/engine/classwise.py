"""Greedy NMS of each class on its own, for scores [images, classes, rows]."""

import numpy as np

from boxcull import inputs, kernels
from boxcull.engine import flat, threads, validity
from boxcull.errors import InputError
from boxcull.kernels.settings import MAX_CANDIDATES, Rule

_READ_IN_PAIRS = 100  # listing a score costs at most as much as comparing this many pairs of boxes


def suppress(boxes: np.ndarray, scores: np.ndarray, threshold: float, inclusive: bool, rule: Rule) -> np.ndarray:
    """int64 [K, 3] as image, class and row, each class best first. `rule.limit` holds for each class."""
    count, classes, rows = scores.shape
    if count == 1 and 0 < scores.size <= threads.LONG_CALL_BOXES:
        return _of_images(boxes, scores, 0, False, threshold, inclusive, rule)
    inputs.check_size("scores", scores.size)
    inputs.check_size("scores", rows, inputs.MAX_ROWS, "rows per image")
    inputs.check_size("scores", count * classes, inputs.MAX_ROWS, "classes in all images together")

    def of_run(run: slice) -> np.ndarray:
        long = scores[run].size * max(min(rows, rule.limit), _READ_IN_PAIRS) > threads.LONG_CALL_BOXES**2
        return _of_images(boxes[run], scores[run], run.start, long, threshold, inclusive, rule)

    if count <= 1:
        return of_run(slice(0, count))
    return np.concatenate(threads.spread_batch(of_run, count, scores.nbytes))


def _of_images(
    boxes: np.ndarray, scores: np.ndarray, first: int, long: bool, threshold: float, inclusive: bool, rule: Rule
) -> np.ndarray:
    nms = kernels.classwise.nms[boxes.dtype, scores.dtype]
    selected, image = threads.call(nms, long, boxes, scores, first, MAX_CANDIDATES, threshold, inclusive, rule)
    if image < 0:
        return selected
    invalid = validity.invalid_boxes(boxes[image], rule) & flat.passing(scores[image], threshold, inclusive).any(axis=0)
    if invalid.any():
        row = invalid.argmax()
        raise validity.box_error(f"row {row} of image {first + image}", boxes[image, row], rule, can_drop=False)
    raise InputError(
        f"scores must leave at most {MAX_CANDIDATES:,} boxes, got more in image {first + image}: raise score_threshold"
    )
