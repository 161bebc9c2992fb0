"""YOLOv8's and YOLO11's oriented boxes."""

import dataclasses

import numpy as np

from boxcull import inputs
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import dense, shapes, validity
from boxcull.engine.neighbours import Candidates
from boxcull.heads import layout as layouts
from boxcull.heads.base import check_score_steps
from boxcull.heads.yolov8 import YoloV8Family
from boxcull.kernels.settings import DROP, KEEP_ALL, RAISE, Rule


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
        best = dense.detect(
            levels, lambda table: np.zeros((len(table), 4), real), plan._replace(rule=Rule(KEEP_ALL), by_class=False)
        )
        with np.errstate(all="ignore"):
            upright = dense.fetch(levels, best.table(), best.boxes) * np.array(self._unit * 2, real)
            upright[:, 2:][np.isfinite(upright[:, 2:]) & (upright[:, 2:] < 0)] = 0  # inside out is just empty
            boxes = np.concatenate((upright, -np.degrees(self._extras(best, levels))), axis=1)
        batch = best._replace(boxes=boxes).detections("cxcywhr")
        return [self._suppressed(found, image, plan) for image, found in enumerate(batch)]

    def _suppressed(self, found: Detections, image: int, plan: dense.Plan) -> Detections:
        labels = found.labels if plan.by_class else inputs.NO_LABELS
        kept = shapes.suppress_rotated(Candidates(found.boxes, found.scores, labels, -np.inf, True, plan.rule, DROP))
        counted = found.boxes if len(kept) < plan.rule.limit else found.boxes[: kept.max(initial=0)]
        if plan.scoring.on_invalid == RAISE and not np.isfinite(counted).all():
            at = np.isfinite(counted).all(axis=1).argmin()
            raise validity.refusal("be finite", f"row {found.indices[at]} of image {image}", counted[at], can_drop=True)
        return found[kept]
