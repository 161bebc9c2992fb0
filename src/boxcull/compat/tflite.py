"""TFLite (LiteRT): TFLite_Detection_PostProcess."""

from boxcull.compat.postprocess import DetectionPostProcess

__all__ = ["detection_postprocess"]

detection_postprocess = DetectionPostProcess(in_float64=True, lenient=True).detection_postprocess
