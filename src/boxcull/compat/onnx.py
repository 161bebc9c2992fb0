"""ONNX: NonMaxSuppression, as onnxruntime computes it."""

import math
from typing import Any

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import INT64, ArrayLike, returned_like
from boxcull.engine import dense, flat
from boxcull.kernels.settings import CENTER_SIZE, FLIPPED_IS_SORTED, SKIP_NAN_SCORES, Rule, Scoring

__all__ = ["non_max_suppression"]

_SAMPLE_STEP = 101  # a prime, so that it keeps no step with a grid of cells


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
        selected[:, 2] = rows
        return returned_like(selected, boxes)

    inputs.check_size("scores", values.size)
    sample = values[:, :, ::_SAMPLE_STEP]
    passing = np.count_nonzero(flat.passing(sample, plan.thresholds, plan.scoring.inclusive))
    by_image = passing * _SAMPLE_STEP <= batch * classes * plan.rule.limit
    pairs, rows = (_image_by_image if by_image else _class_by_class)(corners, values, plan)
    selected = np.empty((len(rows), 3), INT64)
    np.divmod(pairs, max(classes, 1), out=(selected[:, 0], selected[:, 1]))
    selected[:, 2] = rows
    return returned_like(selected, boxes)


def _image_by_image(boxes: np.ndarray, scores: np.ndarray, plan: dense.Plan) -> tuple[np.ndarray, np.ndarray]:
    """Each selected box's image * C + class, and its row. The faster way where few scores pass."""
    classes, rule = scores.shape[1], plan.rule._replace(limit=options.NO_LIMIT, class_limit=plan.rule.limit)
    plan = dense.Plan(plan.scoring._replace(classes=classes), plan.thresholds, rule)
    kept = dense.detect((inputs.stored("scores", scores, 1),), dense.given_boxes(boxes), plan)
    pairs = kept.labels if len(boxes) == 1 else kept.images() * classes + kept.labels
    order = pairs.argsort(kind="stable")
    return pairs[order], kept.rows[order]


def _class_by_class(boxes: np.ndarray, scores: np.ndarray, plan: dense.Plan) -> tuple[np.ndarray, np.ndarray]:
    """The same where many do: each class counts as an image of its own, so it stops early at its limit."""
    batch, classes, count = scores.shape
    boxes_of = dense.given_boxes(boxes)
    tensor = inputs.unscaled(scores.reshape(batch * classes, count, 1))
    kept = dense.detect((tensor,), boxes_of if batch == 1 else lambda table: boxes_of(table // (classes, 1, 1)), plan)
    return kept.images(), kept.rows
