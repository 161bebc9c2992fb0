"""DetectionPostProcess, which Arm Compute Library and TFLite share but for their precision."""

from typing import Any, NamedTuple

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import FLOAT32, ArrayLike, all_returned_like
from boxcull.engine import coding, dense
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.inputs import Tensor
from boxcull.kernels.settings import SKIP_NAN_SCORES, Coding, Rule, Scoring

_CODING = Coding(divide=True)


class _Settings(NamedTuple):
    plans: tuple[dense.Plan, dense.Plan]  # for scores without and with a background column
    scales: np.ndarray
    classes_per_detection: int
    output_rows: int


@options.remembered
def _settings(
    work_code: str,
    max_detections: Any,
    max_classes_per_detection: Any,
    nms_score_threshold: Any,
    nms_iou_threshold: Any,
    num_classes: Any,
    use_regular_nms: Any,
    detections_per_class: Any,
    *scales: Any,
) -> _Settings:
    most = options.whole("max_detections", max_detections, 0, inputs.MAX_ROWS)
    per_detection = options.whole("max_classes_per_detection", max_classes_per_detection, 1, inputs.MAX_ROWS)
    regular = options.flag("use_regular_nms", use_regular_nms)
    rule = Rule(options.number("nms_iou_threshold", nms_iou_threshold, 0, 1), limit=most)
    if rule.threshold == 0:
        raise InputError("nms_iou_threshold must be above 0 and at most 1, got 0")
    if regular:
        rule = rule._replace(
            class_limit=options.limit("detections_per_class", detections_per_class, 1), class_first_ties=True
        )
    classes = options.whole("num_classes", num_classes, 1, options.NO_LIMIT)
    thresholds = np.array([options.number("nms_score_threshold", nms_score_threshold)])
    without, with_background = (
        dense.Plan(
            Scoring(classes, first, multi_label=regular, inclusive=True, on_invalid=SKIP_NAN_SCORES),
            thresholds,
            rule,
            regular,
        )
        for first in (0, 1)
    )
    checked = [options.positive(f"{axis}_scale", scale) for axis, scale in zip("yxhw", scales, strict=True)]
    return _Settings(
        (without, with_background),
        np.array([checked], FLOAT32).astype(work_code),
        1 if regular else per_detection,
        most * per_detection,
    )


class DetectionPostProcess(NamedTuple):
    """SSD's decoding and NMS as one operator, in one runtime's dialect."""

    work: np.dtype  # in which centres and sizes are decoded
    lenient: bool  # takes scores with no background column, and encodings longer than 4

    def detection_postprocess(
        self,
        box_encodings: ArrayLike,
        class_scores: ArrayLike,
        anchors: ArrayLike,
        *,
        max_detections: int,
        max_classes_per_detection: int,
        nms_score_threshold: float,
        nms_iou_threshold: float,
        num_classes: int,
        y_scale: float,
        x_scale: float,
        h_scale: float,
        w_scale: float,
        use_regular_nms: bool = False,
        detections_per_class: int = 100,
        _output_quantized: bool = False,
        _support_output_type_float_in_quantized_op: bool = False,
    ) -> tuple[Any, Any, Any, Any]:
        """Decode SSD's boxes and suppress them.

        Takes `box_encodings` [B, N, 4] as ty, tx, th, tw; `class_scores` [B, N, 1 + num_classes] with the
        background first; and `anchors` [N, 4] as cy, cx, h, w. Each is floats or `Quantized`.

        Returns float32 boxes [B, R, 4] as yxyx, classes [B, R], scores [B, R] and counts [B], padded with zeros
        to R = max_detections * max_classes_per_detection. The last two options stand in many model
        files, but only TFLite's converter reads them.
        """
        work = self.work
        plans, scales, per_detection, length = _settings(
            work.char, max_detections, max_classes_per_detection, nms_score_threshold, nms_iou_threshold, num_classes,
            use_regular_nms, detections_per_class, y_scale, x_scale, h_scale, w_scale,
        )  # fmt: skip
        classes = plans[0].scoring.classes
        encodings, scores, priors = _tensors(self.lenient, box_encodings, class_scores, anchors, classes)
        plan = plans[scores.values.shape[2] - classes]
        inputs.check_size("the padded output", len(scores.values) * length, inputs.MAX_ROWS, "rows")

        # Every input has y before x, and the coder treats both axes alike: so boxes come out as yxyx.
        def decoded(table: np.ndarray) -> np.ndarray:
            deltas = dense.fetch((encodings,), table, np.empty((len(table), 4), work))
            centers = dense.fetch((priors,), table, np.empty((len(table), 4), work))
            return coding.decode_rows(deltas, centers, scales, _CODING, FLOAT32)

        kept = dense.detect((scores,), decoded, plan)
        counts = np.array(kept.counts(), FLOAT32)
        if per_detection > 1:
            kept = _with_best_classes(kept, scores, plan.scoring, per_detection)
        padded = (
            kept.padded(kept.boxes, length),
            kept.padded(kept.labels, length),
            kept.padded(kept.scores, length),
        )
        return all_returned_like((*padded, counts), box_encodings)


def _tensors(
    lenient: bool, box_encodings: ArrayLike, class_scores: ArrayLike, anchors: ArrayLike, classes: int
) -> tuple[Tensor, Tensor, Tensor]:
    encodings = inputs.stored("box_encodings", inputs.raw_tensor("box_encodings", box_encodings))
    scores = inputs.stored("class_scores", inputs.raw_tensor("class_scores", class_scores))
    priors = inputs.stored("anchors", inputs.raw_tensor("anchors", anchors))
    shape = encodings.values.shape
    if len(shape) != 3 or not (shape[2] >= 4 if lenient else shape[2] == 4):
        raise inputs.wrong_shape("box_encodings", "[B, N, 4 or more]" if lenient else "[B, N, 4]", shape)
    batch, rows, _ = shape
    if scores.values.shape != (batch, rows, classes + 1) and not (
        lenient and scores.values.shape == (batch, rows, classes)
    ):
        expected = f"[{batch}, {rows}, {classes + 1}]: the background, then num_classes" + " (or those alone)" * lenient
        raise inputs.wrong_shape("class_scores", expected, scores.values.shape)
    if priors.values.shape != (rows, 4):
        raise inputs.wrong_shape("anchors", f"[{rows}, 4]", priors.values.shape)
    return encodings, scores, priors.viewed(priors.values[None])


def _with_best_classes(kept: Kept, scores: Tensor, scoring: Scoring, count: int) -> Kept:
    """`count` rows for each kept box: its best classes, lower class first among equals, then zeros."""
    total, filled = len(kept.rows), min(count, scoring.classes)
    rows = dense.fetch(
        (scores,), kept.table(), np.empty((total, scoring.classes), scores.real_type), scoring.first_column
    )
    best = np.argsort(-rows, axis=1, kind="stable")[:, :filled]
    boxes, values, labels = (
        np.zeros((total, count, 4), FLOAT32),
        np.zeros((total, count), FLOAT32),
        np.zeros((total, count), np.int64),
    )
    boxes[:, :filled], labels[:, :filled] = kept.boxes[:, None], best
    values[:, :filled] = np.take_along_axis(rows, best, axis=1)
    values[values != values] = 0
    return Kept(boxes.reshape(-1, 4), values.ravel(), labels.ravel(), kept.rows.repeat(count), kept.ends * count)
