"""tf.image: non_max_suppression, its padded and soft forms, and combined_non_max_suppression."""

import math
from typing import Any

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import ArrayLike, all_returned_like, returned_like
from boxcull.engine import dense, flat, neighbours
from boxcull.kernels.settings import FLIPPED_IS_SORTED, SKIP_NAN_SCORES, Decay, Rule, Scoring

__all__ = [
    "combined_non_max_suppression",
    "non_max_suppression",
    "non_max_suppression_padded",
    "non_max_suppression_v5",
    "non_max_suppression_with_scores",
]


@options.remembered
def _settings(max_output_size: Any, iou_threshold: Any, score_threshold: Any) -> tuple[float, Rule]:
    limit = options.limit("max_output_size", options.whole("max_output_size", max_output_size))
    rule = Rule(options.number("iou_threshold", iou_threshold, 0, 1), limit=limit, flipped=FLIPPED_IS_SORTED)
    return options.number("score_threshold", score_threshold), rule


def _candidates(boxes: ArrayLike, scores: ArrayLike, threshold: float, rule: Rule) -> neighbours.Candidates:
    corners = inputs.box_list("boxes", boxes)
    scores = inputs.score_list("scores", scores, len(corners))
    return neighbours.Candidates(corners, scores, inputs.NO_LABELS, threshold, False, rule, SKIP_NAN_SCORES)


def non_max_suppression(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    name: str | None = None,
) -> Any:
    """The int32 rows of `boxes` [N, 4] that stay, best first. A box is any two opposite corners; `name` is unused."""
    given = _candidates(boxes, scores, *_settings(max_output_size, iou_threshold, score_threshold))
    return returned_like(flat.suppress(*given).astype(np.int32), boxes)


def non_max_suppression_padded(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """NonMaxSuppressionV4: the rows, padded with zeros if asked, and an int32 count of the valid ones."""
    rows, _, count = non_max_suppression_v5(
        boxes, scores, max_output_size, iou_threshold, score_threshold, 0.0, pad_to_max_output_size
    )
    return rows, count


def non_max_suppression_with_scores(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
    soft_nms_sigma: float = 0.0,
    name: str | None = None,
) -> tuple[Any, Any]:
    """The rows and their scores. With a positive `soft_nms_sigma`, `iou_threshold` is not used, and an IoU of u
    multiplies a score by exp(-0.5 * u**2 / soft_nms_sigma).
    """
    return non_max_suppression_v5(boxes, scores, max_output_size, iou_threshold, score_threshold, soft_nms_sigma)[:2]


def non_max_suppression_v5(
    boxes: ArrayLike,
    scores: ArrayLike,
    max_output_size: int,
    iou_threshold: float,
    score_threshold: float,
    soft_nms_sigma: float,
    pad_to_max_output_size: bool = False,
    name: str | None = None,
) -> tuple[Any, Any, Any]:
    """tf.raw_ops.NonMaxSuppressionV5: rows and scores, padded with zeros if asked, and an int32 count."""
    threshold, rule = _settings(max_output_size, iou_threshold, score_threshold)
    sigma, padded = (
        options.number("soft_nms_sigma", soft_nms_sigma, 0),
        options.flag("pad_to_max_output_size", pad_to_max_output_size),
    )
    inputs.check_size("the padded output", rule.limit * padded, inputs.MAX_ROWS, "rows")
    given = _candidates(boxes, scores, threshold, rule)
    if sigma:
        rows, kept_scores = neighbours.soften(given, Decay(True, 0.5 / options.positive("soft_nms_sigma", sigma)))
    else:
        kept_scores = given.scores[rows := flat.suppress(*given)]
    count = len(rows)
    outputs = rows.astype(np.int32), kept_scores
    if padded:
        outputs = np.pad(outputs[0], (0, rule.limit - count)), np.pad(kept_scores, (0, rule.limit - count))
    return all_returned_like((*outputs, np.array(count, np.int32)), boxes)


@options.remembered
def _combined_plan(
    classes: int, per_class: Any, total: Any, iou_threshold: Any, score_threshold: Any, pad_per_class: Any
) -> dense.Plan:
    per_class = options.whole("max_output_size_per_class", per_class, 1, options.NO_LIMIT)
    total = options.whole("max_total_size", total, 1, options.NO_LIMIT)
    if options.flag("pad_per_class", pad_per_class):
        total = min(total, classes * per_class)
    threshold, rule = _settings(total, iou_threshold, score_threshold)
    return dense.Plan(
        Scoring(classes, on_invalid=SKIP_NAN_SCORES),
        np.array([threshold]),
        rule._replace(class_limit=per_class),
    )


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
) -> tuple[Any, Any, Any, Any]:
    """NMS per class of `boxes` [B, N, 1 or C, 4] with `scores` [B, N, C], then the best of each image.

    Returns float32 boxes [B, R, 4], scores [B, R] and classes [B, R], padded with zeros, and int32 counts [B].
    `clip_boxes` clamps the kept boxes to [0, 1].
    """
    corners, given = inputs.real_array("boxes", boxes), inputs.any_tensor("scores", scores)
    if len(given.shape) != 3:
        raise inputs.wrong_shape("scores", "[B, N, C]", given.shape)
    batch, count, classes = given.shape
    if corners.shape not in ((batch, count, 1, 4), (batch, count, classes, 4)):
        raise inputs.wrong_shape("boxes", f"[{batch}, {count}, 1 or {classes}, 4]", corners.shape)
    plan = _combined_plan(
        classes, max_output_size_per_class, max_total_size, iou_threshold, score_threshold, pad_per_class
    )
    clips, length = options.flag("clip_boxes", clip_boxes), plan.rule.limit
    inputs.check_size("the padded output", batch * length, inputs.MAX_ROWS, "rows")
    boxes_of = dense.given_boxes(corners[:, :, 0] if corners.shape[2] == 1 else corners)
    kept = dense.detect((inputs.stored("scores", given),), boxes_of, plan)
    outputs = (kept.boxes.clip(0, 1) if clips else kept.boxes), kept.scores, kept.labels
    return all_returned_like(
        (*(kept.padded(values, length) for values in outputs), np.array(kept.counts(), np.int32)), boxes
    )
