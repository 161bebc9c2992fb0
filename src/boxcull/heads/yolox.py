"""YOLOX."""

import dataclasses
from collections.abc import Sequence

from boxcull import anchors, inputs, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense
from boxcull.heads import layout as layouts
from boxcull.heads.base import Decoder, Head, check_score_steps
from boxcull.heads.layout import Shape, Wanted
from boxcull.kernels.settings import Coding


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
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

    _rows: int = dataclasses.field(init=False, repr=False)
    _decoder: Decoder = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_num_classes(self.num_classes)
        layouts.allowed_axes(self.layout)
        self._set(
            input_size=options.image_size("input_size", self.input_size),
            strides=options.sequence("strides", self.strides, options.positive),
        )
        cells = anchors.points(self.input_size, self.strides, offset=0)
        self._set(_rows=len(cells), _decoder=Decoder(cells, Coding()))

    def _fit(self, *shapes: Shape) -> tuple[list[int], dense.Plan]:
        hint = f". The rows follow from input_size={self.input_size} and strides, the columns from 5 + num_classes"
        wanted = Wanted("output", shapes, 5 + self.num_classes, [(self._rows,)], hint)
        return layouts.column_axes(self.layout, wanted), self._plan(self.num_classes, 5, gate_column=4)

    def __call__(self, output: ArrayLike) -> list[Detections]:
        raw = layouts.only_level("output", output)
        (axis,), plan = self._fitted(raw.shape)
        levels = (inputs.stored("output", raw, axis),)
        check_score_steps("output", levels, plan.scoring)
        return dense.detect(levels, self._decoder.boxes_of(levels), plan).detections()
