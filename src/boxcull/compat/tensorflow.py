"""tf.image: non_max_suppression, its padded and soft forms, and combined_non_max_suppression."""

import math
from typing import Any

import numpy as np

from boxcull._checks import inputs, options
from boxcull._checks.arrays import ArrayLike, all_returned_like, returned_like
from boxcull._checks.results import Float32s, Int32s, Reals, tensor_for_tensor, tensors_for_tensor
from boxcull._engine import plans
from boxcull._engine.code import native
from boxcull._engine.lists import BoxList
from boxcull._engine.settings import (
    FLIPPED_IS_SORTED,
    SKIP_NAN_SCORES,
    Decay,
    Decoding,
    Reformatting,
    Rule,
    ScoreFilter,
    Scoring,
    Task,
)

__all__ = [
    "combined_non_max_suppression",
    "non_max_suppression",
    "non_max_suppression_padded",
    "non_max_suppression_v5",
    "non_max_suppression_with_scores",
]


@options.remembered
def _settings(max_output_size: Any, iou_threshold: Any, score_threshold: Any) -> tuple[ScoreFilter, Rule]:
    limit = options.limit("max_output_size", options.whole("max_output_size", max_output_size))
    rule = Rule(options.number("iou_threshold", iou_threshold, 0, 1), limit=limit, flipped=FLIPPED_IS_SORTED)
    return ScoreFilter(options.number("score_threshold", score_threshold), False, SKIP_NAN_SCORES), rule


def _box_list(boxes: ArrayLike, scores: ArrayLike, passing: ScoreFilter, rule: Rule) -> BoxList:
    corners = inputs.box_list("boxes", boxes)
    scores = inputs.score_list("scores", scores, len(corners))
    return BoxList(corners, scores, inputs.NO_LABELS, passing, rule)


@tensor_for_tensor
def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    name: str | None = None,
) -> Int32s:
    """The int32 rows of `boxes` [N, 4] that stay, best first. A box is any two opposite corners; `name` is unused."""
    box_list = _box_list(boxes, scores, *_settings(max_output_size, iou_threshold, score_threshold))
    return returned_like(native.nms(*box_list).astype(np.int32), boxes)


@tensors_for_tensor
def non_max_suppression_padded(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> tuple[Int32s, Int32s]:
    """NonMaxSuppressionV4: the rows, padded with zeros if asked, and an int32 count of the valid ones."""
    rows, _, count = non_max_suppression_v5(
        boxes, scores, max_output_size, iou_threshold, score_threshold, 0.0, pad_to_max_output_size
    )
    return rows, count


@tensors_for_tensor
def non_max_suppression_with_scores(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    soft_nms_sigma: float = 0.0,
    name: str | None = None,
) -> tuple[Int32s, Reals]:
    """The rows and their scores. With a positive `soft_nms_sigma`, `iou_threshold` is not used, and an IoU of u
    multiplies a score by exp(-0.5 * u**2 / soft_nms_sigma).
    """
    return non_max_suppression_v5(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)[:2]


@tensors_for_tensor
def non_max_suppression_v5(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float,
    score_threshold: float,
    soft_nms_sigma: float,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> tuple[Int32s, Reals, Int32s]:
    """tf.raw_ops.NonMaxSuppressionV5: rows and scores, padded with zeros if asked, and an int32 count."""
    passing, rule = _settings(max_output_size, iou_threshold, score_threshold)
    sigma, padded = (
        options.number("soft_nms_sigma", soft_nms_sigma, 0),
        options.flag("pad_to_max_output_size", pad_to_max_output_size),
    )
    inputs.check_size("the padded output", rule.limit if padded else 0, inputs.MAX_ROWS, "rows")
    box_list = _box_list(boxes, scores, passing, rule)
    if sigma:
        rows, kept_scores = native.soft_nms(*box_list, Decay(True, 0.5 / options.positive("soft_nms_sigma", sigma)))
    else:
        kept_scores = box_list.scores[rows := native.nms(*box_list)]
    count = len(rows)
    outputs = rows.astype(np.int32), kept_scores
    if padded:
        outputs = np.pad(outputs[0], (0, rule.limit - count)), np.pad(kept_scores, (0, rule.limit - count))
    return all_returned_like((*outputs, np.array(count, np.int32)), boxes)


@options.remembered
def _combined_plan(
    classes: int,
    boxes_by_class: bool,
    per_class: Any,
    total: Any,
    pad_per_class: Any,
    clip_boxes: Any,
    *thresholds: Any,
) -> plans.Plan:
    per_class = options.whole("max_output_size_per_class", per_class, 1, options.NO_LIMIT)
    total = options.whole("max_total_size", total, 1, options.NO_LIMIT)
    if options.flag("pad_per_class", pad_per_class):
        total = min(total, classes * per_class)
    passing, rule = _settings(total, *thresholds)
    finishing = Reformatting(max_x=1.0, max_y=1.0) if options.flag("clip_boxes", clip_boxes) else Reformatting()
    task = Task(
        Scoring(classes, on_invalid=SKIP_NAN_SCORES),
        rule._replace(class_limit=per_class),
        decoding=Decoding(finishing=finishing),
    )
    table = plans.table_of(plans.scores_and_boxes(task, boxes_by_class=boxes_by_class))
    return plans.Plan(task, table, np.array([passing.threshold]))


@tensors_for_tensor
def combined_non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size_per_class: int,
    max_total_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> tuple[Float32s, Float32s, Float32s, Int32s]:
    """NMS per class of `boxes` [B, N, 1 or C, 4] with `scores` [B, N, C], then the best of each image.

    Returns float32 boxes [B, R, 4], scores [B, R] and classes [B, R], padded with zeros, and int32 counts [B].
    `clip_boxes` clamps the kept boxes to [0, 1].
    """
    corners, values = inputs.real_array("boxes", boxes), inputs.any_tensor("scores", scores)
    if len(values.shape) != 3:
        raise inputs.wrong_shape("scores", "[B, N, C]", values.shape)
    batch, count, classes = values.shape
    if corners.shape not in ((batch, count, 1, 4), (batch, count, classes, 4)):
        raise inputs.wrong_shape("boxes", f"[{batch}, {count}, 1 or {classes}, 4]", corners.shape)
    plan = _combined_plan(
        classes, corners.shape[2] != 1, max_output_size_per_class, max_total_size, pad_per_class, clip_boxes,
        iou_threshold, score_threshold,
    )  # fmt: skip
    tensors = inputs.stored("scores", values), plans.box_rows(corners)
    return all_returned_like(plans.detect_padded(plan, tensors, batch, plan.task.rule.limit), boxes)
