"""YOLOX."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from boxcull import anchors, coders
from boxcull._checks import options
from boxcull._checks.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.heads import layout as layouts
from boxcull.heads.base import Head
from boxcull.heads.description import Boxes, Description, Rows, Scores
from boxcull.heads.layout import Shape


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class YoloX(Head):
    """`head(output)` for [B, N, 5 + C] or its transpose: four offsets that are not yet decoded, objectness, classes.

    Objectness and classes are probabilities, and a score is their product. A model that was exported with
    its decoding takes `YoloV5` instead.

    Attributes:
        num_classes: C.
        input_size: (height, width).
        strides: of the levels whose cells make up N.
        layout: "channels_first" or "channels_last"; needed only where the shape fits both.
    """

    num_classes: int
    input_size: tuple[int, int]
    strides: Sequence[float] = (8, 16, 32)
    layout: str | None = None

    _cells: np.ndarray = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_num_classes(self.num_classes)
        layouts.allowed_axes(self.layout)
        self._set(
            input_size=options.image_size("input_size", self.input_size),
            strides=options.sequence("strides", self.strides, options.positive),
        )
        self._set(_cells=anchors.points(self.input_size, self.strides, offset=0))

    def _describe(self, *shapes: Sequence[Shape]) -> Description:
        hint = f". The rows follow from input_size={self.input_size} and strides, the columns from 5 + num_classes"
        return Description(
            {"output": Rows(len(self._cells), offsets=4, objectness=1, classes=self.num_classes, layout=self.layout)},
            Scores("classes", times="objectness"),
            Boxes("offsets", coders.CenterSize(anchor_format="cxcywh"), self._cells),
            hints={"output": hint},
        )

    def __call__(self, output: ArrayLike) -> list[Detections]:
        return self._run(output)
