"""TFLite models, run by LiteRT without their TFLite_Detection_PostProcess node. Needs the `tflite` extra."""

from boxcull.tflite.graph import PostProcess, TensorInfo
from boxcull.tflite.model import Model

__all__ = ["Model", "PostProcess", "TensorInfo"]
