"""The overlap of every box in one list with every box in another."""

import numpy as np

from boxcull import inputs, kernels
from boxcull.engine import validity
from boxcull.kernels.settings import Rule

_PAIRS_PER_CALL = 1 << 27  # between calls Python can answer Ctrl-C


def _columns(name: str, boxes: np.ndarray, rule: Rule) -> np.ndarray:
    columns, valid = kernels.columns.as_columns[boxes.dtype](boxes, np.arange(len(boxes), dtype=np.int32), rule)
    if not valid:
        row = validity.invalid_boxes(boxes, rule).argmax()
        raise validity.box_error(f"row {row} of {name}", boxes[row], rule, can_drop=False)
    return columns


def overlap_matrix(first: np.ndarray, second: np.ndarray, rule: Rule) -> np.ndarray:
    inputs.check_size("the result", len(first) * len(second))
    real = np.promote_types(first.dtype, second.dtype)
    left = _columns("first", first.astype(real, copy=False), rule)
    right = _columns("second", second.astype(real, copy=False), rule)
    matrix = np.empty((len(first), len(second)), real)
    step = _PAIRS_PER_CALL // (len(second) + 1) + 1
    for start in range(0, len(first), step):
        kernels.overlap.overlap_matrix[real](
            left, start, right, rule.measure, rule.pixel_offset, matrix[start : start + step]
        )
    return matrix
