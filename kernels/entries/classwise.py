"""ONNX's operator, whose limit is for each class."""

from typing import Annotated

import numpy as np

from boxcull._engine.settings import MAX_ROWS, TOO_MANY_KEPT, Rule, ScoreFilter
from kernels.arrays import SCORE
from kernels.entries.checks import check_rule, is_offset
from kernels.runtime.call import Call, empty, refuse, require
from kernels.runtime.python import require_type
from kernels.suppress.flat_list import keep_of_list
from toolchain.annotations import Array, strided, writable
from toolchain.language import entry
from toolchain.tensors import Tensor


@entry
def nms_by_class(
    call: Call,
    boxes: Tensor,
    scores: Annotated[Array, strided(SCORE, 3)],
    first_image: int,
    most: int,
    passing: ScoreFilter,
    rule: Rule,
) -> Annotated[Array, writable(np.int64, 2)]:
    """From boxes [B, N, 4] and scores [B, C, N], up to `most` rows of image, class and row. A NaN never passes."""
    images, classes, size = scores.shape
    require_type(boxes.ndim == 3)
    require(boxes.shape[0] == images and boxes.shape[1] == size and boxes.shape[2] == 4)
    require(size <= MAX_ROWS and np.float64(images) * classes <= MAX_ROWS and 0 <= most <= MAX_ROWS)
    require(is_offset(first_image))
    check_rule(rule)
    lists = images * classes if rule.limit and size else 0
    ends, kept = empty(call, lists, np.int64), empty(call, min(lists * min(size, rule.limit), most) + size, np.int32)
    no_labels, total = empty(call, 0, np.int64), 0
    for at in range(lists):
        image, label = divmod(at, classes)
        strides = boxes.strides[1], boxes.strides[2], 0, 0, 0
        of_image = Tensor(boxes.address + image * boxes.strides[0], boxes.kind, 2, 0, (size, 4, 1, 1, 1), strides)
        total += keep_of_list(
            call, of_image, scores[image, label], no_labels, passing, rule, first_image + image, kept[total:]
        )
        if total > most:
            refuse(call, TOO_MANY_KEPT, first_image + image, most, False)
        ends[at] = total

    selected = empty(call, (total, 3), np.int64)
    for at in range(lists):
        image, label = divmod(at, classes)
        for i in range(ends[at - 1] if at else 0, ends[at]):
            selected[i, 0], selected[i, 1], selected[i, 2] = first_image + image, label, kept[i]
    return selected
