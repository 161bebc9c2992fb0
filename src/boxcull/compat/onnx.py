"""ONNX: NonMaxSuppression, as onnxruntime computes it."""

import math
from typing import Any

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import INT64, ArrayLike, returned_like
from boxcull.engine import dense, flat
from boxcull.kernels.settings import CENTER_SIZE, FLIPPED_IS_SORTED, SKIP_NAN_SCORES, Rule, Scoring

__all__ = ["non_max_suppression"]


@options.remembered
def _plan(most: Any, iou_threshold: Any, score_threshold: Any, center_point_box: Any) -> dense.Plan:
    most = 0 if most is None else options.whole("max_output_boxes_per_class", most, -math.inf)
    threshold = 0.0 if iou_threshold is None else options.number("iou_threshold", iou_threshold, 0, 1)
    rule = Rule(threshold, limit=min(max(most, 0), options.NO_LIMIT))
    centered = options.flag("center_point_box", center_point_box)
    rule = rule._replace(box_format=CENTER_SIZE) if centered else rule._replace(flipped=FLIPPED_IS_SORTED)
    floor = -math.inf if score_threshold is None else options.number("score_threshold", score_threshold)
    return dense.Plan(
        Scoring(1, inclusive=score_threshold is None, on_invalid=SKIP_NAN_SCORES),
        np.array([floor]),
        rule,
        False,
    )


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
    classes = values.shape[1]

    if batch * classes == 1:
        rows = flat.suppress(
            inputs.box_list("boxes", corners[0]), values[0, 0], inputs.NO_LABELS,
            plan.thresholds.item(), plan.scoring.inclusive, plan.rule, SKIP_NAN_SCORES,
        )  # fmt: skip
        selected = np.zeros((len(rows), 3), INT64)
    else:
        inputs.check_size("scores", values.size)
        # The limit is per class, so each class counts as an image of its own, and stops early by itself.
        tensor = inputs.unscaled(values.reshape(batch * classes, count, 1))
        boxes_of = dense.given_boxes(corners)
        kept = dense.detect(
            (tensor,), boxes_of if batch == 1 else lambda table: boxes_of(table // (classes, 1, 1)), plan
        )
        rows = kept.rows
        selected = np.empty((len(rows), 3), INT64)
        selected[:, 0], selected[:, 1] = np.divmod(kept.images(), max(classes, 1))
    selected[:, 2] = rows
    return returned_like(selected, boxes)
