"""Models that give finished detections: YOLOv10, YOLO26, and exports with NMS inside."""

import dataclasses

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import INT64, ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense, flat
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import Head, check_score_steps
from boxcull.heads.layout import Shape
from boxcull.heads.yolov8 import pixels_per_unit, what_would_fit
from boxcull.kernels.settings import KEEP_ALL, LABEL, ROW, Rule

_SCORE, _CLASS = 4, 5


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloNmsFree(Head):
    """`head(output)` for [B, N, 6]: xyxy, score, class. It only filters, sorts and cuts.

    Nothing is suppressed, so `iou_threshold`, `multi_label` and `class_agnostic` have no effect.

    Attributes:
        num_classes: how many the model knows.
        normalized: the model gives coordinates from 0 to 1, as TFLite exports do. Needs `input_size`.
        input_size: (height, width).
    """

    num_classes: int
    input_size: tuple[int, int] | None = None
    normalized: bool = False

    _unit: np.ndarray = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_num_classes(self.num_classes)
        if self.input_size is not None:
            self._set(input_size=options.image_size("input_size", self.input_size))
        self._set(_unit=np.array(pixels_per_unit(self.normalized, self.input_size) * 2, np.float32))

    def _fit(self, *shapes: Shape) -> tuple[dense.Plan, np.ndarray | None]:
        """A plan that reads the score column as one class, and the classes' own thresholds where they differ."""
        (shape,) = shapes
        if len(shape) != 3 or shape[2] != 6:
            raise InputError(
                f"output must have shape [B, N, 6], got {list(shape)}{what_would_fit(shape, self.num_classes)}"
            )
        scoring, thresholds, rule, *_ = self._plan(self.num_classes, _SCORE)
        lowest = np.fmin.reduce(thresholds, keepdims=True)
        plan = dense.Plan(scoring._replace(classes=1), lowest, Rule(KEEP_ALL, limit=rule.limit), by_class=False)
        return plan, thresholds if len(thresholds) > 1 else None

    def __call__(self, output: ArrayLike) -> list[Detections]:
        raw = layouts.only_level("output", output)
        plan, thresholds = self._fitted(raw.shape)
        levels = (inputs.stored("output", raw),)
        check_score_steps("output", levels, plan.scoring)

        def boxes_of(table: np.ndarray) -> np.ndarray:
            return dense.fetch(levels, table, np.empty((len(table), 4), levels[0].real_type))

        kept = dense.detect(levels, boxes_of, plan) if thresholds is None else dense.select(levels, plan)
        table = kept.table()
        table[:, LABEL] = labels = self._labels(levels[0], table)
        if thresholds is None:
            kept = Kept(kept.boxes, kept.scores, labels, kept.rows, kept.ends)
        else:
            passing = flat.passing(kept.scores, thresholds[labels], plan.scoring.inclusive)
            kept = dense.suppress(boxes_of(table[passing]), kept.scores[passing], table[passing], len(kept.ends), plan)
        return (kept._replace(boxes=kept.boxes * self._unit) if self.normalized else kept).detections()

    def _labels(self, output: inputs.Tensor, table: np.ndarray) -> np.ndarray:
        classes = dense.fetch((output,), table, np.empty((len(table), 1), output.real_type), _CLASS)[:, 0]
        if output.steps is not None:
            classes = classes.round()
        labels = np.fmin(np.fmax(classes, 0), self.num_classes - 1).astype(INT64)
        if (wrong := labels != classes).any():
            at = wrong.argmax()
            raise InputError(
                f"output must have a class from 0 to {self.num_classes - 1} in its last column, got {classes[at]:g} "
                f"in row {table[at, ROW]}. Raw rows of 6 fit YoloV8(num_classes=2) or YoloV5(num_classes=1)"
            )
        return labels
