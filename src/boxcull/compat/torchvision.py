"""torchvision.ops: nms and batched_nms."""

from typing import Any

import numpy as np

from boxcull._checks import inputs, options
from boxcull._checks.arrays import ArrayLike, returned_like
from boxcull._checks.results import Int64s, tensor_for_tensor
from boxcull._engine.code import native
from boxcull._engine.settings import Rule, ScoreFilter

__all__ = ["batched_nms", "nms"]

_EVERY_SCORE = ScoreFilter()


@options.remembered
def rule_for(iou_threshold: Any, itemsize: int) -> Rule:
    threshold = min(options.number("iou_threshold", iou_threshold, 0), 2.0)
    if itemsize == 4:  # torchvision holds a float32 IoU to the float64 threshold: the same as rounding that down
        nearest = np.float32(threshold)
        threshold = float(np.nextafter(nearest, np.float32(0)) if float(nearest) > threshold else nearest)
    return Rule(threshold)


@tensor_for_tensor
def batched_nms(boxes: ArrayLike, scores: ArrayLike, idxs: ArrayLike | None, iou_threshold: float) -> Int64s:
    """`nms` within each category of `idxs` [N]. Categories never meet, whatever the coordinates."""
    corners = inputs.box_list("boxes", boxes)
    count = len(corners)
    labels = inputs.NO_LABELS if idxs is None else inputs.label_list("idxs", idxs, count)
    rule = rule_for(iou_threshold, corners.itemsize)
    rows = native.nms(corners, inputs.score_list("scores", scores, count), labels, _EVERY_SCORE, rule)
    return returned_like(rows, boxes)


@tensor_for_tensor
def nms(boxes: ArrayLike, scores: ArrayLike, iou_threshold: float) -> Int64s:
    """The int64 rows of xyxy `boxes` [N, 4] that stay, best first."""
    return batched_nms(boxes, scores, None, iou_threshold)
