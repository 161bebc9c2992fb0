"""ONNX: NonMaxSuppression, as onnxruntime computes it."""

import math
from typing import Any

import numpy as np

from boxcull._checks import inputs, options
from boxcull._checks.arrays import ArrayLike, returned_like
from boxcull._checks.results import Int64s, tensor_for_tensor
from boxcull._engine import threads
from boxcull._engine.code import native
from boxcull._engine.problems import too_many_kept
from boxcull._engine.settings import (
    CENTER_SIZE,
    FLIPPED_IS_SORTED,
    MAX_CANDIDATES,
    MAX_ROWS,
    SKIP_NAN_SCORES,
    Rule,
    ScoreFilter,
)

__all__ = ["non_max_suppression"]


@options.remembered
def _plan(most: Any, iou_threshold: Any, score_threshold: Any, center_point_box: Any) -> tuple[ScoreFilter, Rule]:
    most = 0 if most is None else options.whole("max_output_boxes_per_class", most, -math.inf)
    threshold = 0.0 if iou_threshold is None else options.number("iou_threshold", iou_threshold, 0, 1)
    rule = Rule(threshold, limit=min(max(most, 0), options.NO_LIMIT))
    centered = options.flag("center_point_box", center_point_box)
    rule = rule._replace(box_format=CENTER_SIZE) if centered else rule._replace(flipped=FLIPPED_IS_SORTED)
    floor = -math.inf if score_threshold is None else options.number("score_threshold", score_threshold)
    return ScoreFilter(floor, score_threshold is None, SKIP_NAN_SCORES), rule


@tensor_for_tensor
def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_boxes_per_class: int | ArrayLike | None = 0,
    iou_threshold: float | ArrayLike | None = 0.0,
    score_threshold: float | ArrayLike | None = None,
    center_point_box: int = 0,
) -> Int64s:
    """int64 [K, 3] as image, class, box, from `boxes` [B, N, 4] and `scores` [B, C, N].

    Boxes are any two opposite corners, or cxcywh with `center_point_box`. As in ONNX, the default
    `max_output_boxes_per_class` of 0 selects nothing.
    """
    settings = max_output_boxes_per_class, iou_threshold, score_threshold
    plan = _plan(*(settings if type(iou_threshold) is float else map(options.scalar, settings)), center_point_box)
    corners, values = inputs.real_array("boxes", boxes), inputs.real_array("scores", scores)
    if corners.ndim != 3 or corners.shape[2] != 4:
        raise inputs.wrong_shape("boxes", "[B, N, 4]", corners.shape)
    batch, count, _ = corners.shape
    if values.ndim != 3 or values.shape[::2] != (batch, count):
        raise inputs.wrong_shape("scores", f"[{batch}, C, {count}]", values.shape)
    if batch == 1 and 0 < values.size <= MAX_ROWS:
        return returned_like(native.nms_by_class(corners, values, 0, MAX_CANDIDATES, *plan), boxes)
    return returned_like(_of_batch(corners, values, plan), boxes)


def _of_batch(boxes: np.ndarray, scores: np.ndarray, plan: tuple[ScoreFilter, Rule]) -> np.ndarray:
    images, classes, rows = scores.shape
    inputs.check_size("scores", scores.size)
    inputs.check_size("scores", rows, MAX_ROWS, "rows per image")
    inputs.check_size("scores", images * classes, MAX_ROWS, "classes in all images together")
    counts: list[int] = []

    def of_run(run: tuple[int, int]) -> np.ndarray:
        some = slice(*run)
        selected = native.nms_by_class(boxes[some], scores[some], run[0], MAX_CANDIDATES, *plan)
        counts.append(len(selected))
        if sum(counts) > MAX_CANDIDATES:
            raise too_many_kept(MAX_CANDIDATES, run[1] - 1)
        return selected

    return np.concatenate(threads.spread_batch(of_run, images, scores.nbytes))
