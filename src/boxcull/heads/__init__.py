"""Heads: each is built once, is immutable, and maps a batch of raw tensors to one `Detections` per image."""

from boxcull.heads.base import Head
from boxcull.heads.dfl import Dfl
from boxcull.heads.nms_free import YoloNmsFree
from boxcull.heads.oriented import YoloV8Obb
from boxcull.heads.rcnn import Rcnn
from boxcull.heads.rpn import Rpn
from boxcull.heads.ssd import Ssd
from boxcull.heads.yolov5 import YoloV5
from boxcull.heads.yolov8 import YoloV8, YoloV8Pose, YoloV8Seg
from boxcull.heads.yolox import YoloX

__all__ = [
    "Dfl",
    "Head",
    "Rcnn",
    "Rpn",
    "Ssd",
    "YoloNmsFree",
    "YoloV5",
    "YoloV8",
    "YoloV8Obb",
    "YoloV8Pose",
    "YoloV8Seg",
    "YoloX",
]
