"""TFLite (LiteRT): TFLite_Detection_PostProcess."""

from boxcull._checks.results import tensors_for_tensor
from boxcull.compat.postprocess import DetectionPostProcess

__all__ = ["detection_postprocess"]

detection_postprocess = tensors_for_tensor(DetectionPostProcess(in_float64=True, lenient=True).detection_postprocess)
