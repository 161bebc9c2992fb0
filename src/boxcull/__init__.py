"""Exact, fast post-processing for object detectors: box decoding and non-maximum suppression."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from boxcull import anchors, boxes, coders, compat, detector, draw, files, heads, onnx, tflite, tiles
    from boxcull.decay import matrix_nms, soft_nms
    from boxcull.detections import Detections
    from boxcull.detector import Detector
    from boxcull.engine.threads import get_num_threads, set_num_threads
    from boxcull.errors import InputError, MissingExtraError
    from boxcull.fusion import fuse, merge
    from boxcull.letterbox import Letterbox
    from boxcull.quantized import Quantized
    from boxcull.suppression import mask_nms, multiclass_nms, nms
    from boxcull.warming import warmup

__all__ = [
    "Detections",
    "Detector",
    "InputError",
    "Letterbox",
    "MissingExtraError",
    "Quantized",
    "anchors",
    "boxes",
    "coders",
    "compat",
    "detector",
    "draw",
    "files",
    "fuse",
    "get_num_threads",
    "heads",
    "mask_nms",
    "matrix_nms",
    "merge",
    "multiclass_nms",
    "nms",
    "onnx",
    "set_num_threads",
    "soft_nms",
    "tflite",
    "tiles",
    "warmup",
]

# Names load on first use, so that a program pays only for what it calls. Those not listed are modules.
_HOMES = {
    "Detections": "detections",
    "Detector": "detector",
    "InputError": "errors",
    "Letterbox": "letterbox",
    "MissingExtraError": "errors",
    "Quantized": "quantized",
    "fuse": "fusion",
    "get_num_threads": "engine.threads",
    "mask_nms": "suppression",
    "matrix_nms": "decay",
    "merge": "fusion",
    "multiclass_nms": "suppression",
    "nms": "suppression",
    "set_num_threads": "engine.threads",
    "soft_nms": "decay",
    "warmup": "warming",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    globals()[name] = value = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
