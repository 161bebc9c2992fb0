"""ONNX models that hold a post-processing node."""

from boxcull.errors import import_extra

import_extra("onnxruntime", "onnx")
