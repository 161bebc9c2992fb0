"""The region proposal network of Faster R-CNN and Mask R-CNN."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from boxcull import coders, inputs, options
from boxcull.arrays import INT64, ArrayLike
from boxcull.detections import Detections, assembled
from boxcull.engine import coding, dense, flat
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import PER_CLASS_ACTIVATIONS, Head, check_score_steps, own_copy
from boxcull.heads.layout import Shape, Wanted
from boxcull.inputs import Tensor
from boxcull.kernels.settings import KEEP_ALL, LABEL, RAISE, ROW, Coding, Rule


def checked_coder(coder: object) -> coders.CenterSize:
    if not isinstance(coder, coders.CenterSize):
        raise InputError(f"coder must be a coders.CenterSize, got {type(coder).__name__}")
    return coder


@dataclasses.dataclass(frozen=True, eq=False)
class Rpn(Head):
    """`head(deltas, objectness)` for lists of maps [B, A * 4, H, W] and [B, A, H, W], or their NHWC forms.

    Each level's best `pre_nms_top_k` are decoded and clipped, small ones are left out, and levels are suppressed
    apart. Labels are all 0, and rows are numbered by level, y, x and anchor. torchvision's settings are
    `score_threshold=None, iou_threshold=0.7, pre_nms_top_k=1000, max_detections=1000, min_size=1e-3`.

    Attributes:
        anchors: [H, W, A, 4] for each level, as from `boxcull.anchors.grid`.
        input_size: (height, width), to which boxes are clipped.
        activation: "sigmoid" where objectness is logits, or "none".
        pre_nms_top_k: candidates per level; all by default.
        min_size: boxes with a shorter side are left out.
        coder: how deltas and anchors become boxes. Its `pixel_offset` applies to sizes and overlaps too.
        class_agnostic: here, levels suppress each other.
        layout: "channels_first" or "channels_last"; needed only where the shapes fit both.
    """

    anchors: ArrayLike = dataclasses.field(repr=False)
    _: dataclasses.KW_ONLY
    input_size: tuple[int, int]
    activation: str
    pre_nms_top_k: int | None = None
    min_size: float = 0.0
    coder: coders.CenterSize = coders.CenterSize(max_log_size=coders.RCNN_MAX_LOG_SIZE)
    layout: str | None = None

    _coding: Coding = dataclasses.field(init=False, repr=False)
    _tables: list[np.ndarray] = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        layouts.allowed_axes(self.layout)
        options.choice("activation", self.activation, PER_CLASS_ACTIVATIONS)
        options.score_thresholds(self.score_threshold or 0.0, 1)
        options.limit("pre_nms_top_k", self.pre_nms_top_k)
        levels = tuple(own_copy("anchors", level) for level in layouts.raw_levels("anchors", self.anchors))
        if any(level.ndim != 4 for level in levels) or len({level.shape[2] for level in levels}) > 1:
            raise InputError(
                f"anchors must be [H, W, A, 4] per level, with one A; got {layouts.listed(layouts.shapes_of(levels))}"
            )
        coder, size = checked_coder(self.coder), options.image_size("input_size", self.input_size)
        self._set(
            anchors=levels,
            input_size=size,
            min_size=options.number("min_size", self.min_size, 0),
            _coding=coder.clipping_to(size),
            _tables=[coder.prepared(level.reshape(-1, 4)) for level in levels],
        )

    def _fit(self, *shapes: Sequence[Shape]) -> tuple[list[int], dense.Plan, Rule]:
        """The column axes; a plan that picks a level's best, with its anchors as classes; and the rule for NMS."""
        sizes, count = [level.shape[:2] for level in self.anchors], self.anchors[0].shape[2]
        wanted = Wanted("deltas", shapes[0], 4 * count, sizes), Wanted("objectness", shapes[1], count, sizes)
        scoring, thresholds, rule, *_ = self._plan(1, activation=PER_CLASS_ACTIVATIONS[self.activation])
        best = Rule(KEEP_ALL, limit=options.limit("pre_nms_top_k", self.pre_nms_top_k))
        plan = dense.Plan(scoring._replace(classes=count, multi_label=True), thresholds, best, by_class=False)
        return (
            layouts.column_axes(self.layout, *wanted),
            plan,
            rule._replace(pixel_offset=self._coding.pixel_offset),
        )

    def _best_of_level(self, deltas: Tensor, objectness: Tensor, anchors: np.ndarray, plan: dense.Plan) -> Kept:
        count, real = plan.scoring.classes, deltas.real_type

        def decoded(table: np.ndarray) -> np.ndarray:
            offsets = dense.fetch((deltas,), table, np.empty((len(table), 4), real), label_step=4)
            own = anchors.take(table[:, ROW] * count + table[:, LABEL], axis=0).astype(real, copy=False)
            return coding.decode_rows(offsets, own, self.coder.factors().astype(real), self._coding, real)

        return dense.detect((objectness,), decoded, plan)

    def __call__(self, deltas: ArrayLike, objectness: ArrayLike) -> list[Detections]:
        raw_deltas, raw_scores = (
            layouts.raw_levels("deltas", deltas),
            layouts.raw_levels("objectness", objectness),
        )
        (delta_axis, score_axis), plan, rule = self._fitted(
            layouts.shapes_of(raw_deltas), layouts.shapes_of(raw_scores)
        )
        offsets, scores = (
            layouts.as_rows("deltas", raw_deltas, delta_axis),
            layouts.as_rows("objectness", raw_scores, score_axis),
        )
        check_score_steps("objectness", scores, plan.scoring)

        by_level, first_row = [], 0
        for level, tensors in enumerate(zip(offsets, scores, self._tables, strict=True)):
            best = self._best_of_level(*tensors, plan)
            rows = best.rows * plan.scoring.classes + (best.labels + first_row)
            by_level.append(best._replace(rows=rows, labels=np.full(len(rows), level, INT64)).detections())
            first_row += math.prod(self.anchors[level].shape[:3])
        return [self._proposals(levels, rule) for levels in zip(*by_level, strict=True)]

    def _proposals(self, levels: Sequence[Detections], rule: Rule) -> Detections:
        boxes, scores, labels, rows = (
            np.concatenate([getattr(level, field) for level in levels])
            for field in ("boxes", "scores", "labels", "indices")
        )
        if self.min_size and len(large := dense.large_enough(boxes, self.min_size, rule.pixel_offset)) < len(boxes):
            boxes, scores, labels, rows = boxes.take(large, axis=0), scores[large], labels[large], rows[large]
        keep = flat.suppress(
            boxes, scores, inputs.NO_LABELS if self.class_agnostic else labels, -math.inf, True, rule, RAISE
        )
        return assembled(boxes.take(keep, axis=0), scores[keep], np.zeros(len(keep), INT64), rows[keep])
