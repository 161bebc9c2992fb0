"""Heads: each is built once, is immutable, and maps a batch of raw tensors to one `Detections` per image."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxcull.heads.base import Head
    from boxcull.heads.custom import Custom
    from boxcull.heads.description import Angle, Boxes, Maps, Masks, Points, Prototypes, Rows, Scores
    from boxcull.heads.detr import Detr
    from boxcull.heads.dfl import Dfl
    from boxcull.heads.faces import BlazeFace, Scrfd, YuNet
    from boxcull.heads.nms_free import YoloNmsFree
    from boxcull.heads.oriented import YoloV8Obb
    from boxcull.heads.rcnn import Rcnn
    from boxcull.heads.rpn import Rpn
    from boxcull.heads.ssd import Ssd
    from boxcull.heads.yolov5 import YoloV5
    from boxcull.heads.yolov8 import YoloV8, YoloV8Pose, YoloV8Seg
    from boxcull.heads.yolox import YoloX

__all__ = [
    "Angle", "BlazeFace", "Boxes", "Custom", "Detr", "Dfl", "Head", "Maps", "Masks", "Points", "Prototypes", "Rcnn",
    "Rows", "Rpn", "Scores", "Scrfd", "Ssd", "YoloNmsFree", "YoloV5", "YoloV8", "YoloV8Obb", "YoloV8Pose", "YoloV8Seg",
    "YoloX", "YuNet",
]  # fmt: skip

# A family loads on first use: making all their classes would take as long as the rest of a first call.
_FAMILIES = {
    "base": ("Head",),
    "custom": ("Custom",),
    "description": ("Angle", "Boxes", "Maps", "Masks", "Points", "Prototypes", "Rows", "Scores"),
    "detr": ("Detr",),
    "dfl": ("Dfl",),
    "faces": ("BlazeFace", "Scrfd", "YuNet"),
    "nms_free": ("YoloNmsFree",),
    "oriented": ("YoloV8Obb",),
    "rcnn": ("Rcnn",),
    "rpn": ("Rpn",),
    "ssd": ("Ssd",),
    "yolov5": ("YoloV5",),
    "yolov8": ("YoloV8", "YoloV8Pose", "YoloV8Seg"),
    "yolox": ("YoloX",),
}


def __getattr__(name: str) -> Any:
    for family, names in _FAMILIES.items():
        if name in names:
            globals()[name] = value = getattr(importlib.import_module(f"{__name__}.{family}"), name)
            return value
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
