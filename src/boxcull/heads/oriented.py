"""YOLOv8's and YOLO11's oriented boxes."""

import dataclasses

import numpy as np

from boxcull import inputs
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections, assembled
from boxcull.engine import dense, shapes, validity
from boxcull.engine.kept import Kept
from boxcull.engine.neighbours import Candidates
from boxcull.heads import layout as layouts
from boxcull.heads.base import check_score_steps
from boxcull.heads.yolov8 import YoloV8Family
from boxcull.kernels.settings import DROP, RAISE


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class YoloV8Obb(YoloV8Family):
    """`head(output)` for [B, 4 + C + 1, N] or its transpose: cxcywh, class probabilities, and an angle.

    The model's angle is in radians, clockwise on the screen. Boxes come as "cxcywhr", in degrees anticlockwise,
    and are suppressed by their true polygon overlap. The options are those of `YoloV8`.
    """

    def _extra_columns(self) -> int:
        return 1

    def __call__(self, output: ArrayLike) -> list[Detections]:
        raw = layouts.only_level("output", output)
        (axis,), plan = self._fitted(raw.shape)
        levels = (inputs.stored("output", raw, axis),)
        check_score_steps("output", levels, plan.scoring)
        real = levels[0].real_type
        best = dense.select(levels, plan)
        table, boxes = best.table(), np.empty((len(best.rows), 5), real)
        dense.fetch(levels, table, boxes[:, :4])
        dense.fetch(levels, table, boxes[:, 4:], 4 + self.num_classes)
        with np.errstate(over="ignore", invalid="ignore"):
            boxes *= np.array((*self._unit, *self._unit, -180 / np.pi), real)
            boxes[:, 2:4] *= boxes[:, 2:4] >= 0  # inside out is just empty
        return [self._suppressed(boxes[part], best, part, image, plan) for image, part in enumerate(best.parts())]

    def _suppressed(self, boxes: np.ndarray, best: Kept, part: slice, image: int, plan: dense.Plan) -> Detections:
        scores, labels, rows = best.scores[part], best.labels[part], best.rows[part]
        groups = labels if plan.by_class else inputs.NO_LABELS
        kept = shapes.suppress_rotated(Candidates(boxes, scores, groups, -np.inf, True, plan.rule, DROP))
        counted = boxes if len(kept) < plan.rule.limit else boxes[: kept.max(initial=0)]
        if plan.scoring.on_invalid == RAISE and not np.isfinite(counted).all():
            at = np.isfinite(counted).all(axis=1).argmin()
            raise validity.refusal("be finite", plan.place(image, rows[at]), counted[at], can_drop=True)
        return assembled(boxes.take(kept, axis=0), scores[kept], labels[kept], rows[kept], "cxcywhr")
