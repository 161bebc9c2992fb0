"""Single-shot detectors with anchors: SSD, RetinaNet, EfficientDet, and most face detectors."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from boxcull import coders, formats, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.heads import layout as layouts
from boxcull.heads.base import ACTIVATIONS, BACKGROUNDS, Decoder, Head, check_score_steps, own_copy
from boxcull.heads.layout import Shape
from boxcull.inputs import Tensor


@dataclasses.dataclass(frozen=True, eq=False)
class Ssd(Head):
    """`head(deltas, scores)` for [B, N, 4] and [B, N, C + 1], or for lists of such tensors, one for each level.

    Labels count from 0 and leave the background out. Boxes come in the units of the anchors.

    Attributes:
        anchors: [N, 4], as from `boxcull.anchors`.
        activation: "none" for probabilities; "sigmoid" or "softmax" for logits.
        background: which score column is the background: "first", "last" or "none".
        variances: multiply the deltas, as x, y, w, h. RetinaNet and EfficientDet have all 1.
        anchor_format: how the anchors are given.
        delta_order: "xywh", or TensorFlow's "yxhw". Keypoints follow it.
        log_sizes: False where size deltas are plain ratios, as BlazeFace's are.
        input_size: (height, width), to get boxes in pixels from normalised anchors.
        num_keypoints: how many pairs of deltas follow the box's four.
        num_classes: C, to have it checked.
    """

    anchors: ArrayLike = dataclasses.field(repr=False)
    _: dataclasses.KW_ONLY
    activation: str
    background: str = "first"
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2)
    anchor_format: str = "cxcywh"
    delta_order: str = "xywh"
    log_sizes: bool = True
    input_size: tuple[int, int] | None = None
    num_keypoints: int = 0
    num_classes: int | None = None

    _centers: np.ndarray = dataclasses.field(init=False, repr=False)
    _decoder: Decoder = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_classes is not None:
            self._set_num_classes(self.num_classes)
        options.choice("activation", self.activation, ACTIVATIONS)
        options.choice("background", self.background, BACKGROUNDS)
        self._set(
            anchors=own_copy("anchors", self.anchors).reshape(-1, 4),
            variances=options.sequence("variances", self.variances, options.positive, 4),
            num_keypoints=options.whole("num_keypoints", self.num_keypoints),
        )
        coder = coders.CenterSize(
            variances=self.variances,
            anchor_format=self.anchor_format,
            delta_order=self.delta_order,
            log_sizes=self.log_sizes,
        )
        centers = formats.convert(self.anchors, self.anchor_format, "cxcywh")
        if self.input_size is not None:
            self._set(input_size=(size := options.image_size("input_size", self.input_size)))
            if centers[:, :2].max(initial=0) > 2:
                raise InputError(
                    f"anchors must be normalised to go with input_size, "
                    f"got a centre at {centers[:, :2].max():g}: leave input_size out"
                )
            centers = centers * (size[::-1] * 2)
        settings = dataclasses.replace(coder, anchor_format="cxcywh").settings()
        self._set(_centers=centers, _decoder=Decoder(centers, settings, coder.factors()))

    def _fit(self, *shapes: Sequence[Shape]) -> dense.Plan:
        count, width = len(self.anchors), 4 + 2 * self.num_keypoints
        batch = shapes[0][0][:1]
        for name, levels, columns in zip(("deltas", "scores"), shapes, (width, None), strict=True):
            last = (columns,) if columns else levels[0][-1:]
            alike = all(len(shape) == 3 and shape[::2] == (*batch, *last) for shape in levels)
            if not alike or sum(shape[1] for shape in levels) != count:
                raise InputError(
                    f"{name} must have shape [B, {count}, {columns or 'C'}], a row for each anchor, whole or as a list "
                    f"of levels; got {layouts.listed(levels)}"
                    + f". The {width} columns are the box and num_keypoints={self.num_keypoints}"
                    * (columns is not None)
                )
        return self._plan_with_background(shapes[1][0][2], self.num_classes, self.activation, self.background)

    def _keypoints(self, kept: Kept, deltas: Sequence[Tensor]) -> np.ndarray:
        real = kept.boxes.dtype
        offsets = dense.fetch(deltas, kept.table(), np.empty((len(kept.rows), 2 * self.num_keypoints), real), 4)
        pairs = offsets.reshape(-1, self.num_keypoints, 2)[..., :: 1 if self.delta_order == "xywh" else -1]
        anchors = self._centers[kept.rows, None].astype(real)
        with np.errstate(all="ignore"):
            return pairs * np.array(self.variances[:2], real) * anchors[..., 2:] + anchors[..., :2]

    def __call__(self, deltas: ArrayLike, scores: ArrayLike) -> list[Detections]:
        raw_deltas, raw_scores = layouts.raw_levels("deltas", deltas), layouts.raw_levels("scores", scores)
        plan = self._fitted(layouts.shapes_of(raw_deltas), layouts.shapes_of(raw_scores))
        offsets, levels = (
            layouts.as_rows("deltas", raw_deltas, layouts.LAST),
            layouts.as_rows("scores", raw_scores, layouts.LAST),
        )
        check_score_steps("scores", levels, plan.scoring)
        kept = dense.detect(levels, self._decoder.boxes_of(offsets), plan)
        return kept.detections(keypoints=self._keypoints(kept, offsets)) if self.num_keypoints else kept.detections()
