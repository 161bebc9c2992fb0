"""The second stage of Faster R-CNN and Mask R-CNN, which refines each proposal once for each class."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from boxcull import coders, formats, inputs, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import coding, dense
from boxcull.errors import InputError
from boxcull.heads.base import ACTIVATIONS, BACKGROUNDS, Head, check_score_steps
from boxcull.heads.layout import Shape
from boxcull.heads.rpn import checked_coder
from boxcull.inputs import Tensor
from boxcull.kernels.settings import Coding


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Rcnn(Head):
    """`head(proposals, deltas, scores)` for [B, N, 4], [B, N, 4 * (C + 1)] and [B, N, C + 1].

    Or, as torchvision has them: a list with each image's proposals (arrays, or what `Rpn` returns), and `deltas`
    and `scores` of two axes, with all images' rows in turn. Deltas may also leave the background out, or be one
    box for all classes. Labels count from 0 and leave the background out. torchvision's settings are
    `score_threshold=0.05, iou_threshold=0.5, max_detections=100, multi_label=True, min_size=1e-2`.

    Attributes:
        input_size: (height, width), to which boxes are clipped.
        activation: "softmax" or "sigmoid" for logits, or "none".
        background: which score column is the background: "first", "last" (detectron2) or "none".
        min_size: boxes with a shorter side are left out.
        coder: how deltas and proposals become boxes. Its `pixel_offset` applies to sizes and overlaps too.
        num_classes: C, to have it checked.
    """

    input_size: tuple[int, int]
    activation: str
    background: str = "first"
    min_size: float = 0.0
    coder: coders.CenterSize = coders.CenterSize(weights=(10, 10, 5, 5), max_log_size=coders.RCNN_MAX_LOG_SIZE)
    num_classes: int | None = None

    _coding: Coding = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_classes is not None:
            self._set_num_classes(self.num_classes)
        options.choice("activation", self.activation, ACTIVATIONS)
        options.choice("background", self.background, BACKGROUNDS)
        size = options.image_size("input_size", self.input_size)
        self._set(
            input_size=size,
            min_size=options.number("min_size", self.min_size, 0),
            _coding=checked_coder(self.coder).clipping_to(size),
        )

    def _fit(self, *shapes: Shape) -> tuple[dense.Plan, int, int]:
        """From the widths of deltas and scores: the plan, class 0's first delta column, and the step per class."""
        (width,), (columns,) = shapes
        plan = self._plan_with_background(columns, self.num_classes, self.activation, self.background)
        plan = plan._replace(rule=plan.rule._replace(pixel_offset=self._coding.pixel_offset), min_size=self.min_size)
        if width not in (4, 4 * plan.scoring.classes, 4 * columns):
            raise InputError(
                f"deltas must have {4 * columns}, {4 * plan.scoring.classes} or 4 columns "
                f"to go with {columns} of scores, got {width}"
            )
        return plan, 4 * plan.scoring.first_column * (width == 4 * columns), 4 * (width > 4)

    def _detect(self, proposals: np.ndarray, deltas: Tensor, scores: Tensor, first_image: int = 0) -> list[Detections]:
        plan, first_column, label_step = self._fitted(deltas.values.shape[2:], scores.values.shape[2:])
        check_score_steps("scores", (scores,), plan.scoring)
        real = deltas.real_type
        anchors = (inputs.unscaled(self.coder.prepared(proposals)),)
        factors = self.coder.factors().astype(real)

        def decoded(table: np.ndarray) -> np.ndarray:
            offsets = dense.fetch((deltas,), table, np.empty((len(table), 4), real), first_column, label_step)
            return coding.decode_rows(
                offsets, dense.fetch(anchors, table, np.empty_like(offsets)), factors, self._coding, real
            )

        return dense.detect(
            (scores,), decoded, plan._replace(origin=(first_image, 0)) if first_image else plan
        ).detections()

    def __call__(
        self, proposals: ArrayLike | Sequence[Detections], deltas: ArrayLike, scores: ArrayLike
    ) -> list[Detections]:
        offsets = inputs.stored("deltas", inputs.raw_tensor("deltas", deltas))
        values = inputs.stored("scores", inputs.raw_tensor("scores", scores))
        in_turn = values.values.ndim == 2 and isinstance(proposals, list | tuple)
        if in_turn:
            images = [
                inputs.box_list(
                    "proposals",
                    formats.convert(own.boxes, own.box_format, "xyxy") if isinstance(own, Detections) else own,
                )
                for own in proposals
            ]
            rows: Shape = (sum(map(len, images)),)
        else:
            boxes = inputs.box_array("proposals", proposals)
            if boxes.ndim != 3:
                raise inputs.wrong_shape("proposals", "[B, N, 4], or be a list of [N, 4]", boxes.shape)
            rows = boxes.shape[:2]
        for name, tensor in (("deltas", offsets), ("scores", values)):
            if tensor.values.shape[:-1] != rows:
                raise inputs.wrong_shape(
                    name, f"[{', '.join(map(str, rows))}, K], a row for each proposal", tensor.values.shape
                )
        if not in_turn:
            return self._detect(boxes, offsets, values)

        batch: list[Detections] = []
        first = 0
        for own in images:
            part = np.s_[None, first : first + len(own)]
            batch += self._detect(
                own[None], offsets.viewed(offsets.values[part]), values.viewed(values.values[part]), len(batch)
            )
            first += len(own)
        return batch
