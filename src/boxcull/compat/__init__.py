"""Other runtimes' operators, with their argument names, layouts, defaults, order and padding."""

from boxcull.compat import acl, onnx, opencv, paddle, tensorflow, tensorrt, tflite, torchvision

__all__ = ["acl", "onnx", "opencv", "paddle", "tensorflow", "tensorrt", "tflite", "torchvision"]
