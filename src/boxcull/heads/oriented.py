"""YOLOv8's and YOLO11's oriented boxes."""

import dataclasses
from collections.abc import Sequence

from boxcull._checks.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.heads.description import Angle, Description
from boxcull.heads.layout import Shape
from boxcull.heads.yolov8 import YoloV8Family


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class YoloV8Obb(YoloV8Family):
    """`head(output)` for [B, 4 + C + 1, N] or its transpose: cxcywh, class probabilities, and an angle.

    The model's angle is in radians, clockwise on the screen. Boxes come as "cxcywhr", in degrees anticlockwise,
    and are suppressed by their true polygon overlap. The options are those of `YoloV8`.
    """

    def _describe(self, *shapes: Sequence[Shape]) -> Description:
        return self._rows_with(shapes[0], angle=1)._replace(angle=Angle("angle"))

    def __call__(self, output: ArrayLike) -> list[Detections]:
        return self._run(output)
