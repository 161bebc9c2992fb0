"""ONNX: NonMaxSuppression, as onnxruntime computes it."""

import math
from typing import Any

from boxcull import inputs, options
from boxcull.arrays import ArrayLike, returned_like
from boxcull.engine import classwise
from boxcull.kernels.settings import CENTER_SIZE, FLIPPED_IS_SORTED, Rule

__all__ = ["non_max_suppression"]


@options.remembered
def _plan(most: Any, iou_threshold: Any, score_threshold: Any, center_point_box: Any) -> tuple[float, bool, Rule]:
    """The score threshold, whether a score equal to it passes, and the rule."""
    most = 0 if most is None else options.whole("max_output_boxes_per_class", most, -math.inf)
    threshold = 0.0 if iou_threshold is None else options.number("iou_threshold", iou_threshold, 0, 1)
    rule = Rule(threshold, limit=min(max(most, 0), options.NO_LIMIT))
    centered = options.flag("center_point_box", center_point_box)
    rule = rule._replace(box_format=CENTER_SIZE) if centered else rule._replace(flipped=FLIPPED_IS_SORTED)
    floor = -math.inf if score_threshold is None else options.number("score_threshold", score_threshold)
    return floor, score_threshold is None, rule


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_boxes_per_class: int | ArrayLike | None = 0,
    iou_threshold: float | ArrayLike | None = 0.0,
    score_threshold: float | ArrayLike | None = None,
    center_point_box: int = 0,
) -> Any:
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
    return returned_like(classwise.suppress(corners, values, *plan), boxes)
