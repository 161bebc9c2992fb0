"""YOLOv8 and YOLO11: detection, segmentation and pose."""

import dataclasses
from typing import Any

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense, masks
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import Decoder, Head, check_score_steps
from boxcull.heads.layout import Shape, Wanted
from boxcull.inputs import Tensor
from boxcull.kernels.settings import PLAIN_SIZE, Coding


def pixels_per_unit(normalized: Any, input_size: tuple[int, int] | None) -> tuple[int, int]:
    """The (x, y) factors that bring a model's coordinates to input pixels."""
    if not options.flag("normalized", normalized):
        return 1, 1
    if input_size is None:
        raise InputError("normalized=True needs input_size=(height, width), to give boxes in pixels; got None")
    return input_size[1], input_size[0]


def center_box_decoder(unit: tuple[int, int]) -> Decoder:
    """For boxes that the model has decoded to cxcywh: plain deltas against an anchor of one unit at the origin."""
    return Decoder(np.array([(0, 0, *unit)]), Coding(size_code=PLAIN_SIZE))


def what_would_fit(shape: Shape, num_classes: int) -> str:
    """A hint for a tensor of the YOLO family that has the wrong number of columns."""
    columns = min(shape[1:]) if len(shape) == 3 else 0
    extra = columns - 4 - num_classes
    heads = [f"YoloV8(num_classes={columns - 4})"] * (columns > 4)
    heads += [f"YoloV5 or YoloX with num_classes={columns - 5}"] * (columns > 5)
    heads += [f"YoloV8Seg(num_classes={num_classes}, num_masks={extra})"] * (extra > 1)
    heads += [f"YoloV8Pose(num_classes={num_classes}, num_keypoints={extra // 3})"] * (extra > 1 and extra % 3 == 0)
    heads += [f"YoloV8Obb(num_classes={num_classes})"] * (extra == 1)
    heads += ["YoloNmsFree"] * (columns == 6)
    return f". With {columns} values per box it would fit {'; '.join(heads)}" if heads else ""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloV8Family(Head):
    """What YOLOv8's tasks share: rows of cxcywh and class probabilities, and then each task's own columns."""

    num_classes: int
    input_size: tuple[int, int] | None = None
    normalized: bool = False
    layout: str | None = None

    _unit: tuple[int, int] = dataclasses.field(init=False, repr=False)
    _decoder: Decoder = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_num_classes(self.num_classes)
        layouts.allowed_axes(self.layout)
        if self.input_size is not None:
            self._set(input_size=options.image_size("input_size", self.input_size))
        unit = pixels_per_unit(self.normalized, self.input_size)
        self._set(_unit=unit, _decoder=center_box_decoder(unit))

    def _extra_columns(self) -> int:
        return 0

    def _fit(self, *shapes: Shape) -> tuple[list[int], dense.Plan]:
        hint = what_would_fit(shapes[0], self.num_classes)
        wanted = Wanted("output", shapes[:1], 4 + self.num_classes + self._extra_columns(), hint=hint)
        return layouts.column_axes(self.layout, wanted), self._plan(self.num_classes, 4)

    def _detect(self, raw: layouts.Raw, axis: int, plan: dense.Plan) -> tuple[Kept, tuple[Tensor]]:
        levels = (inputs.stored("output", raw, axis),)
        check_score_steps("output", levels, plan.scoring)
        return dense.detect(levels, self._decoder.boxes_of(levels), plan), levels

    def _extras(self, kept: Kept, levels: tuple[Tensor]) -> np.ndarray:
        """The columns behind the scores, for the kept rows alone."""
        out = np.empty((len(kept.rows), self._extra_columns()), kept.boxes.dtype)
        return dense.fetch(levels, kept.table(), out, 4 + self.num_classes)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloV8(YoloV8Family):
    """`head(output)` for [B, 4 + C, N] or its transpose: cxcywh, then class probabilities.

    Or `head(boxes, scores)`, where the model gives the two parts as separate tensors.

    Attributes:
        num_classes: C.
        normalized: the model gives coordinates from 0 to 1, as TFLite exports do. Needs `input_size`.
        input_size: (height, width).
        layout: "channels_first" or "channels_last"; needed only where the shape fits both.
    """

    def _fit(self, *shapes: Shape) -> tuple[list[int], dense.Plan]:
        if len(shapes) == 1:
            return super()._fit(*shapes)
        box_shape, score_shape = shapes
        rows = [(box_shape[2] if box_shape[1] == 4 else box_shape[1],)] if len(box_shape) == 3 else None
        wanted = Wanted("boxes", [box_shape], 4), Wanted("scores", [score_shape], self.num_classes, rows)
        return layouts.column_axes(self.layout, *wanted), self._plan(self.num_classes)

    def __call__(self, output: ArrayLike, scores: ArrayLike | None = None) -> list[Detections]:
        if scores is None and type(output) in (list, tuple) and len(parts := layouts.raw_levels("output", output)) == 2:
            output, scores = parts
        if scores is None:
            raw = layouts.only_level("output", output)
            (axis,), plan = self._fitted(raw.shape)
            return self._detect(raw, axis, plan)[0].detections()
        raw_boxes, raw_scores = inputs.raw_tensor("boxes", output), inputs.raw_tensor("scores", scores)
        (box_axis, score_axis), plan = self._fitted(raw_boxes.shape, raw_scores.shape)
        levels = (inputs.stored("scores", raw_scores, score_axis),)
        check_score_steps("scores", levels, plan.scoring)
        boxes_of = self._decoder.boxes_of((inputs.stored("boxes", raw_boxes, box_axis),))
        return dense.detect(levels, boxes_of, plan).detections()


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloV8Pose(YoloV8Family):
    """`head(output)` for [B, 4 + C + K * D, N] or its transpose. Fills `keypoints`. Other options are as in `YoloV8`.

    Attributes:
        num_keypoints: K.
        keypoint_dims: D; 3 for x, y and confidence, or 2.
    """

    num_keypoints: int
    keypoint_dims: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(
            num_keypoints=options.whole("num_keypoints", self.num_keypoints, 1),
            keypoint_dims=options.whole("keypoint_dims", self.keypoint_dims, 2, 3),
        )

    def _extra_columns(self) -> int:
        return self.num_keypoints * self.keypoint_dims

    def __call__(self, output: ArrayLike) -> list[Detections]:
        raw = layouts.only_level("output", output)
        (axis,), plan = self._fitted(raw.shape)
        kept, levels = self._detect(raw, axis, plan)
        keypoints = self._extras(kept, levels).reshape(-1, self.num_keypoints, self.keypoint_dims)
        if self.normalized:
            keypoints[..., :2] *= np.array(self._unit, keypoints.dtype)
        return kept.detections(keypoints=keypoints)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloV8Seg(YoloV8Family):
    """`head(output, prototypes)` for [B, 4 + C + M, N] and [B, M, h, w], in either axis order.

    Fills `masks`, at `input_size`: a pixel is set where it lies in the box and the bilinear enlargement of
    coefficients @ prototypes is above 0. Other options are as in `YoloV8`.

    Attributes:
        input_size: (height, width); required.
        num_masks: M.
    """

    input_size: tuple[int, int] = dataclasses.field()
    num_masks: int = 32

    def __post_init__(self) -> None:
        self._set(
            input_size=options.image_size("input_size", self.input_size),
            num_masks=options.whole("num_masks", self.num_masks, 1),
        )
        super().__post_init__()

    def _extra_columns(self) -> int:
        return self.num_masks

    def _fit(self, *shapes: Shape) -> tuple[list[int], dense.Plan]:
        (axis,), plan = super()._fit(shapes[0])
        shape, batch, count = shapes[1], shapes[0][0], self.num_masks
        fitting = [own for own in (layouts.FIRST, layouts.LAST) if len(shape) == 4 and shape[own] == count]
        if not fitting or shape[0] != batch or 0 in shape[1:]:
            raise inputs.wrong_shape("prototypes", f"[{batch}, {count}, h, w] or [{batch}, h, w, {count}]", shape)
        if len(fitting) > 1:  # a map covers the input, so it has the input's proportions
            height, width = self.input_size
            proportional = [
                own for own in fitting if (cells := layouts.cells_of(shape, own))[0] * width == cells[1] * height
            ]
            fitting = proportional if len(proportional) == 1 else list(layouts.allowed_axes(self.layout))
        if len(fitting) > 1:
            raise layouts.ambiguous("prototypes", [shape])
        return [axis, *fitting], plan

    def __call__(self, output: ArrayLike, prototypes: ArrayLike) -> list[Detections]:
        raw, raw_prototypes = inputs.raw_tensor("output", output), inputs.raw_tensor("prototypes", prototypes)
        (axis, prototype_axis), plan = self._fitted(raw.shape, raw_prototypes.shape)
        kept, levels = self._detect(raw, axis, plan)
        maps = inputs.stored("prototypes", raw_prototypes, prototype_axis)
        return kept.detections(masks=masks.assemble(maps, self._extras(kept, levels), kept, self.input_size))
