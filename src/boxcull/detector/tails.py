"""Heads for models that hold some or all of their post-processing."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from boxcull import formats, inputs, options, rules
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense
from boxcull.errors import InputError
from boxcull.heads import Head, Ssd, YoloNmsFree
from boxcull.heads import layout as layouts
from boxcull.heads.base import BACKGROUNDS, PER_CLASS_ACTIVATIONS, check_score_steps
from boxcull.heads.layout import Shape
from boxcull.heads.yolov8 import pixels_per_unit
from boxcull.kernels.settings import FLIPPED_IS_SORTED, PADDLE_IOU

_BOX_FORMATS = dict.fromkeys(("xyxy", "yxyx", "cxcywh"))
# How each kind of ONNX node measures overlap and breaks ties, as fields of the engine's rule.
_NODE_RULES: dict[str, dict] = {
    "MultiClassNMS": {"measure": PADDLE_IOU, "class_first_ties": True},
    "EfficientNMS_TRT": {"flipped": FLIPPED_IS_SORTED},
    "BatchedNMSDynamic_TRT": {"flipped": FLIPPED_IS_SORTED, "class_first_ties": True},
    "NonMaxSuppression": {"flipped": FLIPPED_IS_SORTED, "class_first_ties": True},
}


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class DecodedBoxes(Head):
    """`head(boxes, scores)` for a model that decodes its boxes itself: [B, N, 4] and [B, N, C].

    Attributes:
        layout: "channels_first" for scores [B, C, N].
        background: which score column is the background: "first", "last" or "none".
        activation: "sigmoid" where the scores are logits, or "none".
        box_format: "xyxy", "yxyx" or "cxcywh".
        normalized: the coordinates run from 0 to 1. Needs `input_size`.
        class_top_k, class_limit: the most boxes of a class before NMS, and after it.
        eta: below 1, it scales an IoU threshold above 0.5 after each kept box.
        pixel_offset: 1 counts a side as x2 - x1 + 1.
        node: the kind of ONNX node whose ways with ties, thresholds and flipped boxes to follow.
    """

    num_classes: int
    layout: str = "channels_last"
    background: str = "none"
    activation: str = "none"
    box_format: str = "xyxy"
    normalized: bool = False
    input_size: tuple[int, int] | None = None
    class_top_k: int | None = None
    class_limit: int | None = None
    eta: float = 1.0
    pixel_offset: int = 0
    node: str | None = None

    _rule_changes: dict = dataclasses.field(init=False, repr=False)
    _unit: np.ndarray = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_num_classes(self.num_classes)
        layouts.allowed_axes(self.layout)
        options.choice("background", self.background, BACKGROUNDS)
        options.choice("activation", self.activation, PER_CLASS_ACTIVATIONS)
        options.choice("box_format", self.box_format, _BOX_FORMATS)
        self._set(_unit=np.array(pixels_per_unit(self.normalized, self.input_size) * 2, np.float32))
        changes = {
            "class_top_k": options.limit("class_top_k", self.class_top_k),
            "class_limit": options.limit("class_limit", self.class_limit),
            "eta": float(np.float32(options.number("eta", self.eta, 0, 1e38))),
            "pixel_offset": rules.pixel_offset(self.pixel_offset),
        }
        if self.node is not None:
            changes |= options.choice("node", self.node, _NODE_RULES)
        if self.node == "BatchedNMSDynamic_TRT" and self.pixel_offset:
            changes["measure"] = PADDLE_IOU
        if self.node == "EfficientNMS_TRT" and self.iou_threshold < 1:  # it drops a box at the threshold too
            changes["threshold"] = float(np.nextafter(np.float32(self.iou_threshold), np.float32(0)))
        self._set(_rule_changes=changes)

    def _fit(self, *shapes: Shape) -> tuple[int, dense.Plan]:
        boxes, scores = shapes
        if len(boxes) != 3 or boxes[2] != 4:
            raise inputs.wrong_shape("boxes", "[B, N, 4]", boxes)
        if scores[:1] != boxes[:1]:
            raise inputs.wrong_shape("scores", f"[{boxes[0]}, ...], to go with the boxes", scores)
        (axis,) = layouts.column_axes(self.layout, layouts.Wanted("scores", [scores], None, [boxes[1:2]]))
        plan = self._plan_with_background(scores[axis], self.num_classes, self.activation, self.background)
        if self.node == "EfficientNMS_TRT":
            plan = plan._replace(scoring=plan.scoring._replace(inclusive=True))
        return axis, plan._replace(rule=plan.rule._replace(**self._rule_changes))

    def __call__(self, boxes: ArrayLike, scores: ArrayLike) -> list[Detections]:
        raw_boxes, raw_scores = inputs.raw_tensor("boxes", boxes), inputs.raw_tensor("scores", scores)
        axis, plan = self._fitted(raw_boxes.shape, raw_scores.shape)
        sides, levels = (inputs.stored("boxes", raw_boxes),), (inputs.stored("scores", raw_scores, axis),)
        check_score_steps("scores", levels, plan.scoring)

        def corners(table: np.ndarray) -> np.ndarray:
            given = dense.fetch(sides, table, np.empty((len(table), 4), sides[0].real_type))
            return np.ascontiguousarray(formats.convert(given, self.box_format, "xyxy"))

        kept = dense.detect(levels, corners, plan)
        return (kept._replace(boxes=kept.boxes * self._unit) if self.normalized else kept).detections()


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class RegularSsd(Ssd):
    """`Ssd` as TFLite's regular NMS has it: at most `class_limit` boxes of a class, and ties by class."""

    class_limit: int | None = None

    def _fit(self, *shapes: Sequence[Shape]) -> dense.Plan:
        plan, most = super()._fit(*shapes), options.limit("class_limit", self.class_limit)
        return plan._replace(rule=plan.rule._replace(class_limit=most, class_first_ties=True))


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Finished(YoloNmsFree):
    """`head(boxes, classes, scores, counts)` for a model that has done its NMS: [B, K, 4], [B, K], [B, K] and [B].

    It only filters, sorts and cuts. Other options are as in `YoloNmsFree`.

    Attributes:
        box_format: "xyxy", "yxyx" or "cxcywh".
        either_order: classes and scores may come the other way round, and are told apart by their values.
    """

    box_format: str = "xyxy"
    either_order: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        options.choice("box_format", self.box_format, _BOX_FORMATS)

    def __call__(  # type: ignore[override]
        self, boxes: ArrayLike, classes: ArrayLike, scores: ArrayLike, counts: ArrayLike
    ) -> list[Detections]:
        totals = inputs.real_array("counts", counts).ravel().round()
        corners = inputs.box_array("boxes", boxes)
        columns = [inputs.real_array(name, given) for name, given in (("classes", classes), ("scores", scores))]
        if corners.shape[:-2] != totals.shape or any(column.shape != corners.shape[:-1] for column in columns):
            shapes = layouts.listed([array.shape for array in (corners, *columns, totals)])
            raise InputError(f"the outputs must have shapes [B, K, 4], [B, K], [B, K] and [B], got {shapes}")
        if not ((totals >= 0) & (totals <= corners.shape[1])).all():
            raise InputError(f"counts must be from 0 to {corners.shape[1]}, got {totals.tolist()}")
        batch = []
        for image, count in enumerate(totals.astype(int)):
            labels, confidences = (column[image, :count] for column in columns)
            if self.either_order:
                labels, confidences = _classes_first(labels, confidences)
            sides = formats.convert(corners[image, :count], self.box_format, "xyxy")
            batch += super().__call__(np.column_stack((sides, confidences, labels)).astype(corners.dtype)[None])
        return batch


def _classes_first(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    orders = [
        (classes, scores)
        for classes, scores in ((first, second), (second, first))
        if (classes == classes.round()).all() and ((scores >= 0) & (scores <= 1)).all()
    ]
    if len(orders) != 1 and not (orders and np.array_equal(first, second)):
        raise InputError(
            f"the model's classes and scores cannot be told apart, got {first[:5].tolist()} and {second[:5].tolist()}: "
            'export it with outputs named "classes" and "scores"'
        )
    return orders[0]
