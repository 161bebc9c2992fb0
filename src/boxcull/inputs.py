"""The input gate: every array that reaches a kernel has had its type and shape checked here."""

from typing import NamedTuple

import numpy as np

from boxcull.arrays import FLOAT32, FLOAT64, INT64, ArrayLike, as_array
from boxcull.errors import InputError
from boxcull.quantized import Quantized

MAX_ROWS = 100_000_000  # boxes per call or image
MAX_VALUES = 2**32  # numbers in one input or result
MAX_PIXELS = 2**34  # in all masks together

_NDARRAY = np.ndarray  # looking it up in NumPy takes as long as the rest of a check
NO_LABELS = np.empty(0, INT64)
_UNSCALED = np.array([[1], [0]], FLOAT32)
_FLOAT16, _HALF_BITS = np.dtype(np.float16), np.dtype(np.uint16)
_READ_IN_PLACE = {np.dtype(name) for name in ("int8", "uint8", "int16")}
_EXACT_IN_FLOAT64 = 2**53


def wrong_shape(name: str, expected: str, shape: tuple[int, ...]) -> InputError:
    return InputError(f"{name} must have shape {expected}, got {list(shape)}")


def check_size(name: str, size: int, most: int = MAX_VALUES, unit: str = "values") -> None:
    if size > most:
        raise InputError(f"{name} must have at most {most:,} {unit}, got {size:,}")


def _widened(name: str, array: np.ndarray) -> np.ndarray:
    check_size(name, array.size)
    wide = array.itemsize > (4 if array.dtype.kind == "f" else 2)
    return array.astype(FLOAT64 if wide else FLOAT32, copy=False)


def real_array(name: str, value: ArrayLike) -> np.ndarray:
    """`value` in its working precision: float64 for float64 and wide integers, else float32."""
    if type(value) is not _NDARRAY:
        value = as_array(name, value)
    if value.dtype is FLOAT32 or value.dtype is FLOAT64:
        return value
    return _widened(name, as_array(name, value))


def box_list(name: str, value: ArrayLike, width: int = 4) -> np.ndarray:
    """Boxes [N, width] in their working precision. An empty list will do for none."""
    boxes = real_array(name, value)
    if boxes.ndim != 2 or boxes.shape[1] != width:
        if boxes.shape != (0,):
            raise wrong_shape(name, f"[N, {width}]", boxes.shape)
        return boxes.reshape(0, width)
    if len(boxes) > MAX_ROWS:
        check_size(name, len(boxes), MAX_ROWS, "rows")
    return boxes


def are_ready(boxes: ArrayLike, scores: ArrayLike) -> bool:
    """Whether `box_list` and `score_list` would pass these as they are: they take longer than a small NMS."""
    if type(boxes) is _NDARRAY is type(scores) and boxes.dtype is FLOAT32 is scores.dtype and scores.ndim == 1:
        return boxes.shape == (count := len(scores), 4) and count <= MAX_ROWS
    return False


def box_array(name: str, value: ArrayLike, width: int = 4) -> np.ndarray:
    """Boxes [..., width] in their working precision."""
    boxes = real_array(name, value)
    if boxes.shape == (0,):
        return boxes.reshape(0, width)
    if boxes.shape[-1:] != (width,):
        raise wrong_shape(name, f"[..., {width}]", boxes.shape)
    check_size(name, boxes.size)
    return boxes


def mask_list(name: str, value: ArrayLike) -> np.ndarray:
    """Masks [N, height, width], set wherever they are not 0."""
    masks = as_array(name, value, "biuf")
    if masks.shape == (0,):
        return masks.reshape(0, 0, 0)
    if masks.ndim != 3:
        raise wrong_shape(name, "[N, height, width]", masks.shape)
    check_size(name, len(masks), MAX_ROWS, "rows")
    check_size(name, masks.size, MAX_PIXELS, "pixels")
    if masks.dtype.kind == "f" and not all(((mask == 0) | (mask == 1)).all() for mask in masks):
        raise InputError(f"{name} must be 0 or 1, got other {masks.dtype} values: for probabilities, pass {name} > 0.5")
    return masks


def score_list(name: str, value: ArrayLike, count: int) -> np.ndarray:
    """One score per box, as floats that keep the order of the given ones."""
    if type(value) is not _NDARRAY:
        value = as_array(name, value)
    if value.shape != (count,):
        raise wrong_shape(name, f"[{count}], one for each box", value.shape)
    return value if value.dtype is FLOAT32 or value.dtype is FLOAT64 else exact_scores(name, value)


def exact_scores(name: str, value: ArrayLike) -> np.ndarray:
    """Scores as float32 or float64, refusing those that would change on the way."""
    given = as_array(name, value)
    scores = _widened(name, given)
    if not fits_float64(given):
        raise InputError(
            f"{name} must be exact in float64 (integers up to 2**53), got {given.dtype} values that are not"
        )
    return scores


def fits_float64(array: np.ndarray) -> bool:
    if array.dtype.kind == "f":
        return array.itemsize <= 8 or np.array_equal(array, array.astype(FLOAT64), equal_nan=True)
    return array.itemsize < 8 or array.size == 0 or max(-int(array.min()), int(array.max())) <= _EXACT_IN_FLOAT64


def label_list(name: str, value: ArrayLike, count: int) -> np.ndarray:
    """One int64 label per box. Floats pass if they are whole, as a column of a prediction matrix is."""
    labels = as_array(name, value, "fiub")
    if labels.shape != (count,):
        raise wrong_shape(name, f"[{count}], one for each box", labels.shape)
    if labels.dtype is INT64:
        return labels
    with np.errstate(invalid="ignore"):
        whole = labels.astype(INT64)
    if (
        not np.can_cast(labels.dtype, INT64)
        and (changed := np.flatnonzero((whole != labels) | ((whole < 0) != (labels < 0)))).size
    ):
        raise InputError(f"{name} must be whole numbers within int64, got {labels[changed[0]]} in row {changed[0]}")
    return whole


class Tensor(NamedTuple):
    """Values as they are stored, with the way to real numbers along the last axis.

    Numba has no float16, so uint16 `values` stand for the bits of one.
    """

    values: np.ndarray
    affine: np.ndarray  # float32 [2, 1 or columns]: scales above zero points
    steps: np.ndarray | None = None  # [1 or columns]: the scales that it was quantised with, if it was

    @property
    def real_type(self) -> np.dtype:
        return FLOAT64 if self.values.itemsize == 8 else FLOAT32

    def viewed(self, values: np.ndarray) -> "Tensor":
        """The same columns, with the other axes sliced or reshaped to those of `values`."""
        return Tensor(values, self.affine, self.steps)


def raw_tensor(name: str, value: ArrayLike) -> np.ndarray | Quantized:
    """A model's output: floats or a `Quantized`. Bare integers would be read on the wrong scale."""
    if type(value) is Quantized or (type(value) is _NDARRAY and value.dtype is FLOAT32):
        return value
    array = as_array(name, value)
    if array.dtype.kind != "f" and not isinstance(value, list | tuple):
        raise InputError(
            f"{name} must be floats, or integers in Quantized(values, scale, zero_point); got bare {array.dtype}"
        )
    return array


def stored(name: str, given: np.ndarray | Quantized, column_axis: int = -1) -> Tensor:
    """`given` in a type that kernels read, with `column_axis`, which is 1 or -1, last. A view wherever that can be."""
    if type(given) is _NDARRAY:
        values, affine, steps = given, _UNSCALED, None
        if values.dtype is not FLOAT32:
            values = values.view(_HALF_BITS) if values.dtype == _FLOAT16 else exact_scores(name, values)
    else:
        assert isinstance(given, Quantized)
        values, affine = given.values, given.affine
        steps = affine[0]
        per_column = len(steps) == 1 or given.axis == column_axis % values.ndim
        if values.dtype not in _READ_IN_PLACE or not per_column:
            check_size(name, values.size)
            if values.dtype == _HALF_BITS and per_column:  # as int16, since uint16 stands for float16
                values, affine = (values ^ 0x8000).view(np.int16), affine - np.array([[0], [0x8000]], FLOAT32)
            else:
                values, affine, steps = given.dequantize(), _UNSCALED, steps if per_column else steps.max(keepdims=True)
    if values.size > MAX_VALUES:
        check_size(name, values.size)
    if column_axis == 1:
        values = values.swapaxes(1, 2) if values.ndim == 3 else values.transpose(0, 2, 3, 1)
    return Tensor(values, affine, steps)


def unscaled(values: np.ndarray) -> Tensor:
    """A float32 or float64 array as a tensor."""
    return Tensor(values, _UNSCALED)


def any_tensor(name: str, value: ArrayLike) -> np.ndarray | Quantized:
    """As `raw_tensor`, for arguments where integers mean just what they say."""
    return value if type(value) is Quantized else as_array(name, value)
