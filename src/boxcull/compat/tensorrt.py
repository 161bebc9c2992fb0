"""TensorRT's NMS plugins, as their documentation and source describe them. Not compared with TensorRT itself."""

from typing import Any

import numpy as np

from boxcull import formats, inputs, options
from boxcull.arrays import FLOAT32, ArrayLike, all_returned_like, as_array
from boxcull.compat.background import plan_without
from boxcull.engine import coding, dense
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.inputs import Tensor
from boxcull.kernels.settings import FLIPPED_IS_SORTED, PADDLE_IOU, Coding, Rule

__all__ = ["batched_nms", "efficient_nms"]

_LOWEST_LOGIT = -32768.0  # what the plugin takes for a score threshold of 0
_CENTER_SIZE = Coding()


def _plan(classes: int, background: int, threshold: float, inclusive: bool, rule: Rule) -> dense.Plan:
    return plan_without(background, classes, threshold, rule._replace(flipped=FLIPPED_IS_SORTED), inclusive)


@options.remembered
def efficient_plan(
    classes: int,
    score_threshold: Any,
    iou_threshold: Any,
    max_output_boxes: Any,
    background_class: Any,
    score_activation: Any,
    box_coding: Any,
    class_agnostic: Any,
) -> dense.Plan:
    options.flag("box_coding", box_coding)
    logits = options.flag("score_activation", score_activation)
    floor = np.float32(options.number("score_threshold", score_threshold, 0, 1 if logits else 1e38))
    if logits:
        floor = np.float32(_LOWEST_LOGIT if floor == 0 else np.inf if floor == 1 else np.log(floor / (1 - floor)))
    # This plugin also drops a box at the threshold, which is to be above the float32 before it.
    above = np.nextafter(np.float32(options.positive("iou_threshold", iou_threshold)), np.float32(0))
    rule = Rule(float(above), limit=options.whole("max_output_boxes", max_output_boxes, 1, inputs.MAX_ROWS))
    plan = _plan(classes, options.whole("background_class", background_class, -1), float(floor), True, rule)
    return plan._replace(by_class=not options.flag("class_agnostic", class_agnostic))


@options.remembered
def batched_plan(
    shared: Any,
    background: Any,
    classes: Any,
    top_k: Any,
    keep_top_k: Any,
    score_threshold: Any,
    iou_threshold: Any,
    normalized: Any,
    clips: Any,
    caffe_semantics: Any,
) -> dense.Plan:
    options.flag("shareLocation", shared)
    options.flag("clipBoxes", clips)
    rule = Rule(
        options.number("iouThreshold", iou_threshold, 0),
        limit=options.whole("keepTopK", keep_top_k, 1, inputs.MAX_ROWS),
        class_top_k=options.whole("topK", top_k, 1, options.NO_LIMIT),
        class_first_ties=True,
    )
    if not options.flag("isNormalized", normalized):
        if not options.flag("caffeSemantics", caffe_semantics):
            raise InputError(
                "caffeSemantics must be 1 where isNormalized is 0, got 0: "
                "adding a pixel to the areas but not to their intersection is not supported"
            )
        rule = rule._replace(measure=PADDLE_IOU, pixel_offset=1.0)
    return _plan(
        options.whole("numClasses", classes, 1, inputs.MAX_ROWS),
        options.whole("backgroundLabelId", background, -1),
        options.number("scoreThreshold", score_threshold),
        False,
        rule,
    )


def _single(name: str, value: ArrayLike) -> np.ndarray:
    return inputs.real_array(name, value).astype(FLOAT32, copy=False)


def _score_tensor(scores: ArrayLike) -> Tensor:
    values = as_array("scores", scores)
    if values.ndim != 3 and values.shape[3:] != (1,):
        raise inputs.wrong_shape("scores", "[B, N, C]", values.shape)
    return inputs.stored("scores", values if values.ndim == 3 else values[..., 0])


def _detect(scores: Tensor, boxes_of: dense.BoxSource, plan: dense.Plan) -> Kept:
    inputs.check_size("the padded output", len(scores.values) * plan.rule.limit, inputs.MAX_ROWS, "rows")
    return dense.detect((scores,), boxes_of, plan)


def _box_source(boxes: np.ndarray, first_class: int) -> dense.BoxSource:
    if boxes.ndim == 4:
        boxes = boxes[:, :, 0] if boxes.shape[2] == 1 else boxes[:, :, first_class:]
    return dense.given_boxes(boxes)


def _counts(kept: Kept) -> np.ndarray:
    return np.array(kept.counts(), np.int32)[:, None]


def _sorted_corners(boxes: np.ndarray) -> np.ndarray:
    return np.sort(boxes.reshape(-1, 2, 2), axis=1).reshape(-1, 4)


def efficient_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    anchors: ArrayLike | None = None,
    *,
    score_threshold: float = 0.5,
    iou_threshold: float = 0.5,
    max_output_boxes: int = 100,
    background_class: int = -1,
    score_activation: bool = False,
    box_coding: int = 0,
    class_agnostic: bool = False,
) -> tuple[Any, Any, Any, Any]:
    """EfficientNMS_TRT, on `boxes` [B, N, 4] or [B, N, 1 or C, 4] and `scores` [B, N, C].

    Boxes are corners, or cxcywh with `box_coding` 1. With `anchors` [1 or B, N, 4] in the same coding, they
    are deltas. With `score_activation`, scores are logits. A score equal to its threshold passes, and an
    overlap equal to its threshold suppresses.

    Returns int32 counts [B, 1], float32 corners [B, R, 4] and scores [B, R], and int32 classes [B, R], best
    first and padded with zeros to R = `max_output_boxes`.
    """
    given, tensor = _single("boxes", boxes), _score_tensor(scores)
    batch, count, classes = tensor.values.shape
    if given.shape not in ((batch, count, 4), (batch, count, 1, 4), (batch, count, classes, 4)):
        raise inputs.wrong_shape("boxes", f"[{batch}, {count}, 4] or [{batch}, {count}, {classes}, 4]", given.shape)
    plan = efficient_plan(
        classes, score_threshold, iou_threshold, max_output_boxes, background_class, score_activation, box_coding,
        class_agnostic,
    )  # fmt: skip
    priors = None if anchors is None else _single("anchors", anchors)
    if priors is not None and priors.shape not in ((1, count, 4), (batch, count, 4)):
        raise inputs.wrong_shape("anchors", f"[1 or {batch}, {count}, 4]", priors.shape)
    first, length = plan.scoring.first_column, plan.rule.limit
    stored = _box_source(given, first)

    def corners(table: np.ndarray) -> np.ndarray:
        own = stored(table)
        with np.errstate(over="ignore", invalid="ignore"):  # the engine reports such a box, with its row
            if priors is None:
                return formats.convert(own, "cxcywh", "xyxy")
            theirs = dense.given_boxes(priors)(table)
            if box_coding:
                return coding.decode_rows(own, theirs, coding.UNIT_WEIGHTS[FLOAT32], _CENTER_SIZE, FLOAT32)
            return _sorted_corners(own) + _sorted_corners(theirs)

    kept = _detect(tensor, corners if box_coding or priors is not None else stored, plan)
    reported = np.exp(-np.logaddexp(0, -kept.scores, dtype=np.float64)) if score_activation else kept.scores
    padded = kept.padded(kept.boxes, length), kept.padded(reported, length)
    return all_returned_like((_counts(kept), *padded, kept.padded(kept.labels + first, length).astype(np.int32)), boxes)


def batched_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    shareLocation: bool,
    backgroundLabelId: int,
    numClasses: int,
    topK: int,
    keepTopK: int,
    scoreThreshold: float,
    iouThreshold: float,
    isNormalized: bool = True,
    clipBoxes: bool = True,
    caffeSemantics: bool = True,
) -> tuple[Any, Any, Any, Any]:
    """BatchedNMSDynamic_TRT, on corners [B, N, C, 4], or [B, N, 1, 4] with `shareLocation`, and `scores` [B, N, C].

    `topK` cuts each class before NMS. Without `isNormalized`, a side is x2 - x1 + 1 and nothing is clipped;
    with it, `clipBoxes` clamps the kept boxes to [0, 1].

    Returns int32 counts [B, 1], and float32 boxes [B, R, 4], scores [B, R] and classes [B, R], best first and
    padded to R = `keepTopK` with zeros and class -1.
    """
    plan = batched_plan(
        shareLocation, backgroundLabelId, numClasses, topK, keepTopK, scoreThreshold, iouThreshold, isNormalized,
        clipBoxes, caffeSemantics,
    )  # fmt: skip
    given, tensor = _single("boxes", boxes), _score_tensor(scores)
    batch, count, classes = tensor.values.shape
    if classes != numClasses:
        raise inputs.wrong_shape("scores", f"[B, N, {numClasses}], as numClasses says", tensor.values.shape)
    if given.shape != (expected := (batch, count, 1 if shareLocation else classes, 4)):
        raise inputs.wrong_shape("boxes", f"{list(expected)} with shareLocation {int(shareLocation)}", given.shape)
    first, length = plan.scoring.first_column, plan.rule.limit
    kept = _detect(tensor, _box_source(given, first), plan)
    corners = kept.boxes.clip(0, 1) if clipBoxes and isNormalized else kept.boxes
    labels = kept.padded(kept.labels + (first + 1), length) - 1
    return all_returned_like(
        (_counts(kept), kept.padded(corners, length), kept.padded(kept.scores, length), labels), boxes
    )
