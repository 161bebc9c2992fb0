"""Box formats, and conversion between them."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

#: Numbers per box, in each format.
WIDTHS = {"xyxy": 4, "xywh": 4, "cxcywh": 4, "yxyx": 4}

Columns: TypeAlias = tuple[np.ndarray, ...]

_TO_CORNERS: dict[str, Callable[..., Columns]] = {
    "xyxy": lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    "yxyx": lambda y1, x1, y2, x2: (x1, y1, x2, y2),
    "xywh": lambda x, y, w, h: (x, y, x + w, y + h),
    "cxcywh": lambda x, y, w, h: (x - w * 0.5, y - h * 0.5, x + w * 0.5, y + h * 0.5),
}
_FROM_CORNERS: dict[str, Callable[..., Columns]] = {
    "xyxy": _TO_CORNERS["xyxy"],
    "yxyx": _TO_CORNERS["yxyx"],
    "xywh": lambda x1, y1, x2, y2: (x1, y1, x2 - x1, y2 - y1),
    "cxcywh": lambda x1, y1, x2, y2: ((x1 + x2) * 0.5, (y1 + y2) * 0.5, x2 - x1, y2 - y1),
}


def convert(boxes: np.ndarray, in_format: str, out_format: str) -> np.ndarray:
    """A new array of float `boxes` [..., width] in another format."""
    if in_format == out_format:
        return boxes.copy()
    rows = boxes.reshape(-1, boxes.shape[-1])
    with np.errstate(all="ignore"):
        columns = _FROM_CORNERS[out_format](*_TO_CORNERS[in_format](*rows.T))
    converted = np.empty((len(rows), len(columns)), boxes.dtype)
    for at, column in enumerate(columns):
        converted[:, at] = column
    return converted.reshape(*boxes.shape[:-1], len(columns))
