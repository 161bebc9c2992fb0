"""Instance masks for kept detections."""

import numpy as np

from boxcull import inputs, kernels
from boxcull.arrays import FLOAT64
from boxcull.engine.kept import Kept
from boxcull.inputs import Tensor

_PIXELS_PER_CALL = 1 << 28  # between calls Python can answer Ctrl-C


def assemble(prototypes: Tensor, coefficients: np.ndarray, kept: Kept, size: tuple[int, int]) -> np.ndarray:
    """bool [detections, height, width], from prototypes [images, h, w, M] and coefficients [detections, M]."""
    pixels = size[0] * size[1]
    inputs.check_size("the masks (set max_detections for fewer)", len(kept.rows) * pixels, inputs.MAX_PIXELS, "pixels")
    masks = np.zeros((len(kept.rows), *size), bool)
    coefficients, boxes = coefficients.astype(prototypes.real_type, copy=False), kept.boxes.astype(FLOAT64)
    kernel = kernels.masks.assemble[prototypes.values.dtype]
    step = _PIXELS_PER_CALL // pixels + 1
    for maps, part in zip(prototypes.values, kept.parts(), strict=True):
        for start in range(part.start, part.stop, step):
            some = slice(start, min(start + step, part.stop))
            kernel(maps, prototypes.affine, coefficients[some], boxes[some], masks[some])
    return masks
