"""The short way for calls whose work takes less time than the input gate: straight from the caller's own objects.

Each gives None for anything unusual, and the input gate then converts that or words the error.
"""

import numpy as np

from boxcull._engine.settings import (
    CORNERS,
    FLIPPED_IS_INVALID,
    IOU,
    MAX_ROWS,
    NO_LIMIT,
    RAISE,
    Reformatting,
    Rule,
    ScoreFilter,
)
from kernels.boxes import formats
from kernels.entries.checks import check_rule
from kernels.runtime import python
from kernels.runtime.call import Call, empty
from kernels.runtime.python import FLOAT, INT, NONE, Object, is_of, is_tensor, read_tensor
from kernels.simd.memory import flat, int32_at, words_at
from kernels.simd.vector import reinterpret
from kernels.suppress.flat_list import upright_nms
from toolchain.annotations import Array
from toolchain.language import entry, function, inline
from toolchain.tensors import CONTIGUOUS, FLOAT32, FLOAT64, INT32, INT64, Tensor, as_tensor

_MOST_REFORMATTED = 8192  # boxes; so few that the GIL stays held
_MOST_COPIED = 1 << 20  # boxes; some hundredths of a second with no pause for signals


@inline
def _is_real(address: int, ndim: int) -> bool:
    return is_tensor(address) and read_tensor(address).ndim == ndim and read_tensor(address).kind in (FLOAT32, FLOAT64)


@inline
def _are_labels(address: int, count: int) -> bool:
    if not is_tensor(address):
        return is_of(address, NONE)
    labels = read_tensor(address)
    return labels.ndim == 1 and labels.shape[0] == count and labels.kind in (INT32, INT64)


@inline
def _read_labels(call: Call, address: int) -> Array:
    if is_of(address, NONE):
        return empty(call, 0, np.int64)
    tensor = read_tensor(address)
    labels = empty(call, tensor.shape[0], np.int64)
    for row in range(len(labels)):
        at = tensor.address + row * tensor.strides[0]
        labels[row] = int32_at(at) if tensor.kind == INT32 else words_at(at)[0]
    return labels


@entry
def plain_nms(
    call: Call,
    boxes: Object,
    scores: Object,
    iou_threshold: Object,
    labels: Object,
    score_threshold: Object,
    limit: Object,
) -> Object:
    if not (_is_real(boxes.address, 2) and _is_real(scores.address, 1) and is_of(iou_threshold.address, FLOAT)):
        return Object(python.new_none())
    corners, values, threshold = (
        read_tensor(boxes.address),
        read_tensor(scores.address),
        python.read_float(iou_threshold.address),
    )
    count, passes_all = values.shape[0], is_of(score_threshold.address, NONE)
    floor = (
        -np.inf
        if passes_all
        else python.read_float(score_threshold.address)
        if is_of(score_threshold.address, FLOAT)
        else np.nan
    )
    most = (
        NO_LIMIT
        if is_of(limit.address, NONE)
        else python.read_count(limit.address)
        if is_of(limit.address, INT)
        else -1
    )
    fits = corners.shape[0] == count <= MAX_ROWS and corners.shape[1] == 4 and _are_labels(labels.address, count)
    if not (fits and 0 <= threshold <= 1 and floor == floor and most >= 0):
        return Object(python.new_none())

    rule = Rule(threshold, IOU, min(most, NO_LIMIT), CORNERS, 0.0, FLIPPED_IS_INVALID, NO_LIMIT, NO_LIMIT, 1.0)
    kept = upright_nms(
        call, corners, values, _read_labels(call, labels.address), ScoreFilter(floor, passes_all, RAISE), rule
    )
    rows = empty(call, len(kept), np.int64)
    for i in range(len(kept)):
        rows[i] = kept[i]
    python.hold_interpreter(call)
    return Object(python.new_array(as_tensor(rows)))


@entry
def plain_reformat(call: Call, boxes: Object, how: Reformatting) -> Object:
    if not _is_real(boxes.address, 2):
        return Object(python.new_none())
    source = read_tensor(boxes.address)
    if source.shape[1] != 4 or not source.flags & CONTIGUOUS or source.shape[0] > _MOST_REFORMATTED:
        return Object(python.new_none())
    result = python.new_array_like(source)
    if result:  # nothing below can fail, which would lose it
        formats.reformat(call, source, how, read_tensor(result))
    return Object(result)


@inline
def _element(tensor: Tensor, at: int) -> float:
    if tensor.kind == FLOAT32:
        return np.float64(reinterpret(np.int32(int32_at(at))))
    if tensor.kind == INT32:
        return np.float64(int32_at(at))
    return reinterpret(words_at(at)[0]) if tensor.kind == FLOAT64 else np.float64(words_at(at)[0])


@inline
def _length(address: int) -> int:
    return read_tensor(address).shape[0] if is_tensor(address) else python.sequence_length(address)


@function
def _read_numbers(address: int, is_nested: bool, out: Array) -> bool:
    """Fill `out` [N, width] from an array or a list, which has rows if `is_nested`. Returns whether it could."""
    count, width = out.shape
    if is_tensor(address):
        tensor = read_tensor(address)
        if (
            tensor.ndim != 1 + is_nested
            or tensor.shape[:2] != out.shape
            or tensor.kind not in (FLOAT32, FLOAT64, INT32, INT64)
        ):
            return False
        for row in range(count):
            for column in range(width):
                out[row, column] = _element(
                    tensor, tensor.address + row * tensor.strides[0] + column * tensor.strides[1]
                )
        return True
    if python.sequence_length(address) != count:
        return False
    for row in range(count):
        item = python.sequence_item(address, row)
        if is_nested and python.sequence_length(item) != width:
            return False
        for column in range(width):
            out[row, column] = number = python.read_number(python.sequence_item(item, column) if is_nested else item)
            if number != number:
                return False
    return True


@entry
def plain_opencv_nms(
    call: Call, boxes: Object, scores: Object, labels: Object, passing: ScoreFilter, rule: Rule
) -> Object:
    """OpenCV holds boxes as doubles and scores as floats, and its users pass lists. Rows come as int32."""
    check_rule(rule)
    count, has_labels = _length(boxes.address), not is_of(labels.address, NONE)
    if not 0 <= count <= _MOST_COPIED:
        return Object(python.new_none())
    corners, values = empty(call, (count, 4), np.float64), empty(call, (count, 1), np.float32)
    numbers, classes = empty(call, (count, 1), np.float64), empty(call, count if has_labels else 0, np.int64)
    is_plain = _read_numbers(boxes.address, True, corners) and _read_numbers(scores.address, False, values)
    is_plain = is_plain and (not has_labels or _read_numbers(labels.address, False, numbers))
    for row in range(len(classes) if is_plain else 0):
        classes[row] = numbers[row, 0] if abs(numbers[row, 0]) < 2.0**53 else 0
        is_plain &= classes[row] == numbers[row, 0]
    if not is_plain:
        return Object(python.new_none())
    kept = upright_nms(call, as_tensor(corners), as_tensor(flat(values)), classes, passing, rule)
    python.hold_interpreter(call)
    return Object(python.new_array(as_tensor(kept)) if len(kept) else python.new_tuple(0))
