"""Resizing a photo onto a canvas."""

import numpy as np

from boxcull._engine.code import native
from boxcull._engine.settings import Placement

#: How many pixels each interpolation mixes along an axis.
TAPS = {"bilinear": 2, "bicubic": 4}
MAX_CHANNELS = 4


def onto(canvas: np.ndarray, image: np.ndarray, corner: tuple[int, int], size: tuple[int, int], taps: int) -> None:
    """Fill `size` pixels of a C-contiguous `canvas`, from `corner` on. Both arrays are uint8 [H, W, channels]."""
    if image.shape[:2] == size:
        canvas[corner[0] : corner[0] + size[0], corner[1] : corner[1] + size[1]] = image
        return
    lines = np.ascontiguousarray(image).reshape(len(image), -1)
    native.resize(lines, image.shape[2], taps, Placement(*corner, *size), canvas.reshape(len(canvas), -1))
