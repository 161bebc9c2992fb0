"""The second stage of Faster R-CNN and Mask R-CNN, which refines each proposal once for each class."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from boxcull import coders, formats
from boxcull._checks import inputs, options
from boxcull._checks.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.heads import layout as layouts
from boxcull.heads.base import Head
from boxcull.heads.description import Boxes, Description, Rows, Scores
from boxcull.heads.layout import Shape
from boxcull.heads.rpn import checked_coder
from boxcull.heads.translation import ACTIVATIONS, BACKGROUNDS
from boxcull.quantized import Quantized


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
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
            coder=checked_coder(self.coder),
        )

    def _describe(self, *shapes: Sequence[Shape]) -> Description:
        rows = shapes[0][0][1]
        hint = ": a row for each proposal"
        return Description(
            {
                "proposals": Rows(rows, layout="channels_last", proposals=4),
                "deltas": Rows(rows, layout="channels_last", deltas=None),
                "scores": Rows(rows, layout="channels_last", classes=None),
            },
            Scores("classes", self.activation, background=self.background),
            Boxes("deltas", self.coder, "proposals", clip=self.input_size, min_size=self.min_size),
            hints={"deltas": hint, "scores": hint},
        )

    def _names(self, count: int) -> Sequence[str]:
        return "proposals", "deltas", "scores"

    def __call__(
        self, proposals: ArrayLike | Sequence[Detections], deltas: ArrayLike, scores: ArrayLike
    ) -> list[Detections]:
        if arrays := layouts.torch_as_arrays((proposals, deltas, scores)):
            proposals, deltas, scores = arrays
        if isinstance(proposals, list | tuple):
            scores = inputs.raw_tensor("scores", scores)
            if len(scores.shape) == 2:
                return self._in_turn(proposals, inputs.raw_tensor("deltas", deltas), scores)
        boxes = inputs.box_array("proposals", proposals)
        if boxes.ndim != 3:
            raise inputs.wrong_shape("proposals", "[B, N, 4], or be a list of [N, 4]", boxes.shape)
        return self._run(self.coder.prepared(boxes), deltas, scores)

    def _in_turn(self, proposals: Sequence[Any], deltas: layouts.Raw, scores: layouts.Raw) -> list[Detections]:
        images = [
            inputs.box_list(
                "proposals",
                formats.convert(each.boxes, each.box_format, "xyxy") if isinstance(each, Detections) else each,
            )
            for each in proposals
        ]
        for name, tensor in (("deltas", deltas), ("scores", scores)):
            if tensor.shape[:-1] != (rows := sum(map(len, images)),):
                raise inputs.wrong_shape(name, f"[{rows}, K], a row for each proposal", tensor.shape)
        batch: list[Detections] = []
        first = 0
        for boxes in images:
            some = slice(first, first + len(boxes))
            first = some.stop
            batch += self._run(
                self.coder.prepared(boxes)[None],
                _as_image(deltas, some),
                _as_image(scores, some),
                first_image=len(batch),
            )
        return batch


def _as_image(tensor: layouts.Raw, rows: slice) -> layouts.Raw:
    """Some rows of [N, K] as a batch of one image."""
    if not isinstance(tensor, Quantized):
        return tensor[None, rows]
    if tensor.axis == 0:
        return tensor.dequantize()[None, rows]
    return Quantized(tensor.values[None, rows], tensor.scale, tensor.zero_point, -1)
