"""YOLOv5 and YOLOv7."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxcull import anchors as anchor_grids
from boxcull import inputs, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import PER_CLASS_ACTIVATIONS, Decoder, Head, check_score_steps
from boxcull.heads.layout import Shape, Wanted
from boxcull.heads.yolov8 import center_box_decoder, pixels_per_unit, what_would_fit
from boxcull.inputs import Tensor
from boxcull.kernels.settings import NO_ACTIVATION, SIGMOID, YOLOV5_SIZE, Coding

_ANCHOR_AXIS = 0  # in place of a column axis: the maps are [B, A, H, W, 5 + C]


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloV5(Head):
    """`head(output)` for [B, N, 5 + C] or its transpose: cxcywh, objectness, classes. A score is their product.

    With `anchors`, `output` is instead a list of raw maps, one for each stride: [B, A * (5 + C), H, W],
    [B, H, W, A * (5 + C)] or [B, A, H, W, 5 + C]. Rows are numbered by level, anchor, y and x.

    Attributes:
        num_classes: C.
        anchors: for raw maps, [levels, A, 2] or [levels, 2 * A]: widths and heights in pixels.
        activation: for raw maps, "sigmoid" where they are logits, or "none" where the model has applied it.
        strides: of the raw maps.
        input_size: (height, width); needed with `anchors` or `normalized`.
        normalized: the model gives decoded coordinates from 0 to 1, as TFLite exports do.
        layout: "channels_first" or "channels_last"; needed only where the shapes fit both.
    """

    num_classes: int
    anchors: ArrayLike = None
    activation: str | None = None
    strides: Sequence[float] = (8, 16, 32)
    input_size: tuple[int, int] | None = None
    normalized: bool = False
    layout: str | None = None

    _decoder: Decoder = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_num_classes(self.num_classes)
        layouts.allowed_axes(self.layout)
        self._set(strides=options.sequence("strides", self.strides, options.positive))
        if self.input_size is not None or self.anchors is not None:
            self._set(input_size=options.image_size("input_size", self.input_size))
        if self.anchors is not None:
            self._set(anchors=self._checked_anchors())
            self._set(_decoder=self._map_decoder())
        elif self.activation in (None, "none"):
            self._set(_decoder=center_box_decoder(pixels_per_unit(self.normalized, self.input_size)))
        else:
            raise InputError(
                f"activation is for raw maps, which need anchors too; got {self.activation!r} and no anchors"
            )

    def _checked_anchors(self) -> tuple[Any, ...]:
        sizes, levels = inputs.real_array("anchors", self.anchors), len(self.strides)
        if (
            sizes.shape[:1] != (levels,)
            or sizes.shape[2:] not in ((), (2,))
            or not sizes.size
            or sizes.size % (2 * levels)
        ):
            raise inputs.wrong_shape(
                "anchors", f"[{levels}, A, 2] or [{levels}, 2 * A], for {levels} strides", sizes.shape
            )
        return options.sequence(
            "anchors",
            sizes.reshape(levels, -1),
            lambda name, level: options.sequence(name, level, options.positive),
        )

    def _map_decoder(self) -> Decoder:
        """Each cell is an anchor one stride wide, and its true anchor's size is a factor on the deltas."""
        activation = options.choice("activation", self.activation, PER_CLASS_ACTIVATIONS)
        assert self.input_size is not None
        cells, factors = [], []
        for stride, sizes in zip(self.strides, np.reshape(self.anchors, (len(self.strides), -1, 2)), strict=True):
            level = anchor_grids.points(self.input_size, [stride], offset=0)
            cells += [level] * len(sizes)
            factors += [np.broadcast_to((1, 1, *(size / stride)), level.shape) for size in sizes]
        return Decoder(
            np.concatenate(cells),
            Coding(size_code=YOLOV5_SIZE, sigmoid=activation == SIGMOID),
            np.concatenate(factors),
        )

    def _fit(self, *shapes: Shape) -> tuple[int, dense.Plan]:
        columns = 5 + self.num_classes
        plan = self._plan(self.num_classes, 5, SIGMOID if self.activation == "sigmoid" else NO_ACTIVATION, 4)
        if self.anchors is None:
            if len(shapes) > 1 or len(shapes[0]) > 3:
                raise InputError(
                    f"output must be one tensor [B, N, {columns}], got {layouts.listed(shapes)}: "
                    "for raw maps, give the head anchors, activation and input_size"
                )
            wanted = Wanted("output", shapes, columns, hint=what_would_fit(shapes[0], self.num_classes))
            return layouts.column_axes(self.layout, wanted)[0], plan
        assert self.input_size is not None
        count, sizes = len(self.anchors[0]) // 2, anchor_grids.map_sizes(self.input_size, self.strides)
        split = [(count, *size, columns) for size in sizes]
        if [shape[1:] for shape in shapes] == split and len({shape[0] for shape in shapes}) == 1:
            return _ANCHOR_AXIS, plan
        hint = f". These would do too: {layouts.listed([('B', *shape) for shape in split])}"
        return layouts.column_axes(self.layout, Wanted("output", shapes, count * columns, sizes, hint))[0], plan

    def _anchor_levels(self, maps: Sequence[layouts.Raw], axis: int) -> list[Tensor]:
        """A tensor [B, cells, 5 + C] for each level and anchor."""
        columns, levels = 5 + self.num_classes, []
        if axis == _ANCHOR_AXIS:
            for tensor in (inputs.stored("output", level) for level in maps):
                batch, *cells, _ = tensor.values.shape
                levels.append(tensor.viewed(tensor.values.reshape(batch, math.prod(cells), columns)))
            return levels
        for tensor in layouts.as_rows("output", maps, axis):
            levels += [
                layouts.columns_of(tensor, first, columns) for first in range(0, tensor.values.shape[2], columns)
            ]
        return levels

    def __call__(self, output: ArrayLike) -> list[Detections]:
        maps = layouts.raw_levels("output", output)
        axis, plan = self._fitted(*layouts.shapes_of(maps))
        levels = [inputs.stored("output", maps[0], axis)] if self.anchors is None else self._anchor_levels(maps, axis)
        check_score_steps("output", levels, plan.scoring)
        return dense.detect(levels, self._decoder.boxes_of(levels), plan).detections()
