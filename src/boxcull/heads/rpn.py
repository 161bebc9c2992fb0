"""The region proposal network of Faster R-CNN and Mask R-CNN."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from boxcull import coders
from boxcull._checks import options, rules
from boxcull._checks.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import Head
from boxcull.heads.description import Boxes, Description, Maps, Scores
from boxcull.heads.layout import Shape
from boxcull.heads.translation import PER_CLASS_ACTIVATIONS, frozen_copy


def checked_coder(coder: object) -> coders.CenterSize:
    if not isinstance(coder, coders.CenterSize):
        raise InputError(f"coder must be a coders.CenterSize, got {type(coder).__name__}")
    return coder


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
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

    _boxes: Boxes = dataclasses.field(init=False, repr=False)

    _OLD_PICKLE_OPTIONS = "anchors", "input_size", "activation", "pre_nms_top_k", "min_size", "coder", "layout"

    def __post_init__(self) -> None:
        super().__post_init__()
        layouts.allowed_axes(self.layout)
        options.choice("activation", self.activation, PER_CLASS_ACTIVATIONS)
        rules.class_thresholds(self.score_threshold, self.classes, 1)
        options.limit("pre_nms_top_k", self.pre_nms_top_k)
        levels = tuple(frozen_copy("anchors", level) for level in layouts.raw_levels("anchors", self.anchors))
        if any(level.ndim != 4 for level in levels) or len({level.shape[2] for level in levels}) != 1:
            came = layouts.listed([level.shape for level in levels])
            raise InputError(f"anchors must be [H, W, A, 4] per level, with one A; got {came}")
        coder, size = checked_coder(self.coder), options.image_size("input_size", self.input_size)
        self._set(anchors=levels, input_size=size, min_size=options.number("min_size", self.min_size, 0))
        rows = np.concatenate([level.reshape(-1, 4) for level in levels])
        self._set(_boxes=Boxes("box", coder, rows, clip=size, min_size=self.min_size))
        self._refuse_unused("which has one class", "multi_label")

    def _describe(self, *shapes: Sequence[Shape]) -> Description:
        sizes, count = [level.shape[:2] for level in self.anchors], self.anchors[0].shape[2]
        if len(shapes[1]) != len(sizes):
            raise InputError(f"objectness must be a list of {len(sizes)} maps, got {layouts.listed(shapes[1])}")
        return Description(
            {
                "deltas": Maps(sizes, anchors_per_cell=count, layout=self.layout, box=4),
                "objectness": Maps(sizes, anchors_per_cell=count, layout=self.layout, score=1),
            },
            Scores("score", self.activation, level_top_k=self.pre_nms_top_k),
            self._boxes,
            suppress="by_level",
        )

    def _names(self, count: int) -> Sequence[str]:
        return "deltas", "objectness"

    def __call__(self, deltas: ArrayLike, objectness: ArrayLike) -> list[Detections]:
        return self._run(deltas, objectness)
