"""Other runtimes' operators, with their argument names, layouts, defaults, order and padding."""

from boxcull.compat import acl, onnx, opencv, paddle, tensorflow, tensorrt, tflite, torchvision, ultralytics

__all__ = ["acl", "onnx", "opencv", "paddle", "tensorflow", "tensorrt", "tflite", "torchvision", "ultralytics"]
