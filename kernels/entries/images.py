"""Masks and resized photos. The caller makes room for the result."""

import numpy as np

from boxcull._engine.settings import MAX_VALUES, NO_LIMIT, Placement
from kernels.heads.fields import StoredTensor, affine_of
from kernels.images import masks as mask_kernels
from kernels.images import resize as resize_kernels
from kernels.images.masks import Corners, Masks
from kernels.images.resize import Canvas, Photo
from kernels.runtime.call import Call, require
from toolchain.language import entry
from toolchain.tensors import Tensor

_MAX_CHANNELS = 4


@entry
def assemble_masks(call: Call, prototypes: StoredTensor, coefficients: Tensor, boxes: Corners, masks: Masks) -> None:
    """Set the pixels of `masks` [N, H, W], which start as False, from one image's prototypes [h, w, M]."""
    height, width, count = prototypes.values.shape[:3]
    require(min(height, width) > 0 and max(height, width, count, masks.shape[1], masks.shape[2]) <= NO_LIMIT)
    require(np.float64(height) * width * count <= MAX_VALUES)  # a row of the map is mixed with no pause
    require(
        coefficients.shape[0] == len(boxes) == len(masks) and coefficients.shape[1] == count and boxes.shape[1] == 4
    )
    if masks.size:
        mask_kernels.assemble(call, prototypes.values, affine_of(prototypes.affine, count), coefficients, boxes, masks)


@entry
def resize(call: Call, image: Photo, channels: int, taps: int, placement: Placement, canvas: Canvas) -> None:
    top, left, height, width = placement
    require(1 <= channels <= _MAX_CHANNELS and taps in (2, 4) and len(image) > 0 and image.shape[1] >= channels)
    require(min(top, left, height - 1, width - 1) >= 0 and max(top, left, height, width) <= NO_LIMIT)
    require(top + height <= len(canvas) and (left + width) * channels <= canvas.shape[1])
    resize_kernels.resize(call, image, channels, taps, placement, canvas)
