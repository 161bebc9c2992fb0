"""What all heads share: the options, and the way from them to a plan for the engine."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from boxcull import inputs, options, rules
from boxcull.arrays import FLOAT32, FLOAT64, ArrayLike
from boxcull.engine import coding, dense
from boxcull.errors import InputError
from boxcull.inputs import Tensor
from boxcull.kernels.settings import NO_ACTIVATION, NO_COLUMN, ROW, SIGMOID, SOFTMAX, Coding, Rule, Scoring

ACTIVATIONS = {"none": NO_ACTIVATION, "sigmoid": SIGMOID, "softmax": SOFTMAX}
PER_CLASS_ACTIVATIONS = {"none": NO_ACTIVATION, "sigmoid": SIGMOID}
BACKGROUNDS = {"first": 0, "last": -1, "none": None}

_SHAPES_REMEMBERED = 64


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Head:
    """The options of every head.

    Attributes:
        score_threshold: a score must be above it. One number, one for each class, or None to pass all.
        iou_threshold: a box goes when its IoU with a kept one is above it.
        max_detections: per image. With it, a low `score_threshold` costs little more than a high one.
        multi_label: a box may stand for every class that passes, not only for its best.
        class_agnostic: boxes suppress each other whatever their classes.
        classes: the labels to report; all by default.
        on_invalid: "raise" or "drop", for rows with a NaN score or a box that decodes to no finite one.
    """

    score_threshold: float | Sequence[float] | None = 0.25
    iou_threshold: float = 0.45
    max_detections: int | None = None
    multi_label: bool = False
    class_agnostic: bool = False
    classes: Sequence[int] | None = None
    on_invalid: str = "raise"

    _by_shapes: dict[Any, Any] = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.score_threshold is not None:
            thresholds = options.score_thresholds(self.score_threshold).tolist()
            self._set(score_threshold=tuple(thresholds) if len(thresholds) > 1 else thresholds[0])
        self._set(
            iou_threshold=options.number("iou_threshold", self.iou_threshold, 0, 1),
            max_detections=None
            if self.max_detections is None
            else options.whole("max_detections", self.max_detections),
            multi_label=options.flag("multi_label", self.multi_label),
            class_agnostic=options.flag("class_agnostic", self.class_agnostic),
            classes=None if self.classes is None else rules.class_list(self.classes),
            _by_shapes={},
        )
        options.choice("on_invalid", self.on_invalid, rules.ON_INVALID)

    def replace(self, **changes: Any) -> Self:
        """A head like this one with some options changed, as in `head.replace(score_threshold=0.001)`."""
        return dataclasses.replace(self, **changes)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the options alone."""
        return functools.partial(
            type(self),
            **{field.name: getattr(self, field.name) for field in dataclasses.fields(self) if field.init},
        ), ()

    def _set(self, **values: Any) -> None:
        """For `__post_init__` alone."""
        self.__dict__.update(values)

    def _set_num_classes(self, num_classes: Any) -> None:
        self._set(num_classes=(count := options.whole("num_classes", num_classes, 1, inputs.MAX_ROWS)))
        rules.class_thresholds(self.score_threshold, self.classes, count)

    def _fit(self, *shapes: Any) -> Any:
        """Check the shapes of a call's tensors, and work out whatever depends on them alone."""
        raise NotImplementedError

    def _fitted(self, *shapes: Any) -> Any:
        by_shapes = self._by_shapes
        fitted = by_shapes.get(shapes)
        if fitted is None:
            if len(by_shapes) >= _SHAPES_REMEMBERED:
                by_shapes.clear()
            fitted = by_shapes[shapes] = self._fit(*shapes)
        return fitted

    def _plan(
        self,
        classes: int,
        first_column: int = 0,
        activation: int = NO_ACTIVATION,
        gate_column: int = NO_COLUMN,
    ) -> dense.Plan:
        thresholds, inclusive = rules.class_thresholds(self.score_threshold, self.classes, classes)
        scoring = Scoring(
            classes,
            first_column,
            activation,
            gate_column,
            self.multi_label,
            inclusive,
            rules.ON_INVALID[self.on_invalid],
        )
        rule = Rule(self.iou_threshold, limit=options.limit("max_detections", self.max_detections))
        return dense.Plan(scoring, thresholds, rule, not self.class_agnostic)

    def _plan_with_background(
        self, columns: int, num_classes: int | None, activation: str, background: str
    ) -> dense.Plan:
        """For score rows of `columns` entries, of which one may be the background."""
        position, code = BACKGROUNDS[background], ACTIVATIONS[activation]
        classes = columns - (position is not None)
        if classes < 1 or num_classes not in (None, classes):
            expected = f"{num_classes or 'one or more'} classes" + " and the background" * (position is not None)
            raise InputError(
                f"scores must have a column for each of {expected} (background={background!r}), got {columns}"
            )
        gate = position % columns if position is not None and code == SOFTMAX else NO_COLUMN
        return self._plan(classes, int(position == 0), code, gate)


def check_score_steps(name: str, levels: Sequence[Tensor], scoring: Scoring) -> None:
    """Refuse probabilities that were quantised on one scale with pixel coordinates, which leaves nothing of them."""
    for level in levels:
        if (scales := level.steps) is not None and scoring.activation == NO_ACTIVATION:
            first = scoring.first_column if scoring.gate_column == NO_COLUMN else scoring.gate_column
            step = scales[0] if len(scales) == 1 else scales[first : scoring.first_column + scoring.classes].max()
            if step > 1:
                raise InputError(
                    f"{name} must have a quantisation step within the scores' range of 0 to 1, got {step:g}: "
                    "export boxes and scores as separate tensors, or normalise the boxes"
                )


def own_copy(name: str, value: ArrayLike) -> np.ndarray:
    """Finite boxes [..., 4] that the caller can no longer change."""
    boxes = np.array(inputs.box_array(name, value), order="C")
    if not np.isfinite(boxes).all():
        raise InputError(
            f"{name} must be finite, got NaN or infinity in row {np.isfinite(boxes).all(axis=-1).argmin()}"
        )
    boxes.flags.writeable = False
    return boxes


class Decoder:
    """Decodes candidates' deltas with the centre-size coder, against one anchor for all rows or one for each."""

    def __init__(self, anchors: np.ndarray, settings: Coding, factors: np.ndarray | None = None) -> None:
        factors = np.ones((1, 4)) if factors is None else factors
        self._settings = settings
        # In any other order, `take` would copy the whole table at each call.
        self._tables = {
            real: (anchors.astype(real, order="C"), factors.astype(real, order="C")) for real in (FLOAT32, FLOAT64)
        }

    def boxes_of(self, levels: Sequence[Tensor]) -> dense.BoxSource:
        """For deltas in the first four columns of `levels`."""
        real = levels[0].real_type
        anchors, factors = self._tables[real]

        def decoded(table: np.ndarray) -> np.ndarray:
            deltas = dense.fetch(levels, table, np.empty((len(table), 4), real))
            own_anchors = anchors if len(anchors) == 1 else anchors.take(table[:, ROW], axis=0)
            own_factors = factors if len(factors) == 1 else factors.take(table[:, ROW], axis=0)
            return coding.decode_rows(deltas, own_anchors, own_factors, self._settings, real)

        return decoded
