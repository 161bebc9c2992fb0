"""TFLite (LiteRT): TFLite_Detection_PostProcess."""

from boxcull.arrays import FLOAT64
from boxcull.compat.postprocess import DetectionPostProcess

__all__ = ["detection_postprocess"]

detection_postprocess = DetectionPostProcess(FLOAT64, lenient=True).detection_postprocess
