"""Box geometry: formats, overlaps and clipping."""

from typing import Any

import numpy as np

from boxcull import formats, inputs, options, rules
from boxcull.arrays import ArrayLike, returned_like
from boxcull.engine import coding, pairs, shapes
from boxcull.kernels.settings import CORNERS

__all__ = ["clip", "convert", "overlap"]

_WORTH_A_KERNEL = 4000  # numbers; fewer take NumPy some microseconds, and spare a short script from loading Numba


def convert(boxes: ArrayLike, in_format: str, out_format: str) -> Any:
    """`boxes` [..., 4, 5 or 8] in another of the formats that `nms` takes, as a new float array.

    A rotated box becomes the upright box around it. "xyxyxyxy" becomes "cxcywhr" by its first two sides.
    """
    width = options.choice("in_format", in_format, formats.WIDTHS)
    options.choice("out_format", out_format, formats.WIDTHS)
    given = inputs.box_array("boxes", boxes, width)
    if given.size < _WORTH_A_KERNEL or in_format == out_format or formats.WIDTHS[out_format] + width > 8:
        return returned_like(formats.convert(given, in_format, out_format), boxes)
    codes = rules.BOX_FORMATS[in_format], rules.BOX_FORMATS[out_format]
    return returned_like(coding.reformat(given, *codes, swap_axes="yxyx" in (in_format, out_format)), boxes)


def overlap(
    first: ArrayLike,
    second: ArrayLike,
    overlap: str = "iou",
    *,
    box_format: str = "xyxy",
    pixel_offset: int = 0,
) -> Any:
    """The [N, M] overlaps of N boxes with M boxes: the very numbers that `nms` compares. Arguments are as there.

    A box of no area overlaps nothing. DIoU is negative for boxes that lie apart.
    """
    rule, _, width = rules.for_any_boxes(0.0, None, overlap, box_format, pixel_offset, "raise")
    matrix_of = pairs.overlap_matrix if width == 4 else shapes.rotated_overlap_matrix
    return returned_like(
        matrix_of(inputs.box_list("first", first, width), inputs.box_list("second", second, width), rule), first
    )


def clip(boxes: ArrayLike, size: tuple[int, int], *, box_format: str = "xyxy") -> Any:
    """`boxes` [..., 4] cut to an image of `size`, which is (height, width), as a new float array."""
    code = options.choice("box_format", box_format, rules.BOX_FORMATS)
    height, width = options.sequence("size", size, options.positive, 2)
    given = inputs.box_array("boxes", boxes)
    clipped = coding.reformat(given, code, code, False, (width, height) if box_format == "yxyx" else (height, width))
    if code != CORNERS:  # the way there and back would round the boxes that lie inside
        inside = (clipped == coding.reformat(given, code, code, False)).all(axis=-1, keepdims=True)
        clipped = np.where(inside, given, clipped)
    return returned_like(clipped, boxes)
