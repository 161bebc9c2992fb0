"""The region proposal network of Faster R-CNN and Mask R-CNN."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from boxcull import coders, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import coding, dense
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import PER_CLASS_ACTIVATIONS, Head, check_score_steps, own_copy
from boxcull.heads.layout import Shape, Wanted
from boxcull.inputs import Tensor
from boxcull.kernels.settings import IMAGE, LABEL, ROW, Coding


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

    def _fit(self, *shapes: Sequence[Shape]) -> tuple[list[int], list[dense.Plan], dense.Plan]:
        """The column axes, a plan for each level, and one for the NMS of all, with levels as classes."""
        sizes, count = [level.shape[:2] for level in self.anchors], self.anchors[0].shape[2]
        wanted = Wanted("deltas", shapes[0], 4 * count, sizes), Wanted("objectness", shapes[1], count, sizes)
        plan = self._plan(1, activation=PER_CLASS_ACTIVATIONS[self.activation])
        first_rows = itertools.accumulate(map(len, self._tables[:-1]), initial=0)
        last = plan._replace(rule=plan.rule._replace(pixel_offset=self._coding.pixel_offset), min_size=self.min_size)
        return layouts.column_axes(self.layout, *wanted), [plan._replace(origin=(0, row)) for row in first_rows], last

    def _best_of_level(
        self, level: int, deltas: Tensor, objectness: Tensor, plan: dense.Plan
    ) -> tuple[np.ndarray, ...]:
        """Boxes, scores, and a candidate table with the level as label."""
        best = dense.select(
            (layouts.as_one_column(objectness),), plan, options.limit("pre_nms_top_k", self.pre_nms_top_k)
        )
        table, real = best.table(), deltas.real_type
        table[:, ROW], table[:, LABEL] = np.divmod(best.rows, objectness.values.shape[2])  # the cell, and its anchor
        offsets = dense.fetch((deltas,), table, np.empty((len(table), 4), real), label_step=4)
        anchors = self._tables[level].take(best.rows, axis=0).astype(real, copy=False)
        table[:, ROW], table[:, LABEL] = best.rows + plan.origin[1], level
        return (
            coding.decode_rows(offsets, anchors, self.coder.factors().astype(real), self._coding, real),
            best.scores,
            table,
        )

    def __call__(self, deltas: ArrayLike, objectness: ArrayLike) -> list[Detections]:
        raw_deltas, raw_scores = layouts.raw_levels("deltas", deltas), layouts.raw_levels("objectness", objectness)
        axes, level_plans, plan = self._fitted(layouts.shapes_of(raw_deltas), layouts.shapes_of(raw_scores))
        offsets, levels = (
            layouts.as_rows("deltas", raw_deltas, axes[0]),
            layouts.as_rows("objectness", raw_scores, axes[1]),
        )
        check_score_steps("objectness", levels, plan.scoring._replace(classes=self.anchors[0].shape[2]))

        by_level = map(self._best_of_level, itertools.count(), offsets, levels, level_plans)
        boxes, scores, table = map(np.concatenate, zip(*by_level, strict=True))
        order = table[:, IMAGE].argsort(kind="stable")
        kept = dense.suppress(
            boxes.take(order, axis=0), scores[order], table.take(order, axis=0), len(levels[0].values), plan
        )
        return kept._replace(labels=np.zeros_like(kept.labels)).detections()
