"""Integer tensors that stand for real numbers."""

import math
from typing import Any

import numpy as np

from boxcull._checks.arrays import FLOAT32, ArrayLike, as_array
from boxcull.errors import InputError

_FLOAT32_RANGE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_INTEGER_RANGES = {np.dtype(code): (np.iinfo(code).min, np.iinfo(code).max) for code in np.typecodes["AllInteger"]}


class Quantized:
    """A tensor whose real values are `(values - zero_point) * scale`, in float32.

    `scale` and `zero_point` are single numbers, or have one entry for each index along `axis`.
    It is accepted wherever a tensor is, and `numpy.asarray` gives the real values.
    """

    # Heads read `_stored` and `_signature`, which is all that a plan depends on, with no call of a property.
    __slots__ = ("_affine", "_axis", "_signature", "_stored", "_values")

    def __init__(self, values: ArrayLike, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> None:
        self._values = values = as_array("Quantized values", values, "iu")
        self._axis = axis = None if axis is None else _checked_axis(axis, values.ndim)
        if type(scale) is float and type(zero_point) is int:  # made once per frame, so worth a short cut
            _check_scale(scale)
            _check_zero_point(zero_point, values.dtype)
            self._affine = np.array((scale, zero_point), FLOAT32).reshape(2, 1)
        else:
            self._affine = _affine_of(scale, zero_point, values, axis)
        coarse_steps = (self._affine[0] > 1).tobytes() if self._affine.size > 2 else self._affine.item(0) > 1
        self._stored, self._signature = (
            (values, self._affine),
            (values.shape, values.strides, values.dtype, axis, coarse_steps),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantized, (self._values, self.scale, self.zero_point, self._axis)

    @property
    def values(self) -> np.ndarray:
        return self._values

    @property
    def affine(self) -> np.ndarray:
        """float32 [2, 1 or channels]: the scales above the zero points."""
        return self._affine

    @property
    def axis(self) -> int | None:
        """The axis along which the scale or zero point varies, if one does."""
        return self._axis if self._affine.shape[1] > 1 else None

    @property
    def scale(self) -> float | np.ndarray:
        return float(self._affine[0, 0]) if self.axis is None else self._affine[0].copy()

    @property
    def zero_point(self) -> int | np.ndarray:
        return int(self._affine[1, 0]) if self.axis is None else self._affine[1].astype(np.int64)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    def dequantize(self) -> np.ndarray:
        """The real values, as float32."""
        shape = [-1 if axis == self.axis else 1 for axis in range(self._values.ndim)]
        real = self._values.astype(FLOAT32)
        real -= self._affine[1].reshape(shape)
        with np.errstate(over="ignore"):
            real *= self._affine[0].reshape(shape)
        return real

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.dequantize().astype(dtype or FLOAT32, copy=False)

    def __repr__(self) -> str:
        pair = f"scale={self.scale:.6g}, zero_point={self.zero_point}" if self.axis is None else f"axis={self.axis}"
        return f"Quantized({self._values.dtype}{list(self.shape)}, {pair})"


def _checked_axis(axis: Any, ndim: int) -> int:
    if isinstance(axis, bool) or not isinstance(axis, int | np.integer) or not -ndim <= axis < ndim:
        raise InputError(f"axis must be one of the {ndim} axes of the Quantized values, got {axis!r}")
    return int(axis) % ndim


def _per_channel(name: str, numbers: ArrayLike, values: np.ndarray, axis: int | None) -> np.ndarray:
    array = as_array(name, numbers)
    if array.size != 1 and (axis is None or array.shape != (values.shape[axis],) or array.size == 0):
        wanted = "unless `axis` is given" if axis is None else f"or {values.shape[axis]} for axis {axis}"
        raise InputError(f"{name} must be one number, {wanted}; got shape {list(array.shape)}")
    return array.ravel()


def _affine_of(scale: ArrayLike, zero_point: ArrayLike, values: np.ndarray, axis: int | None) -> np.ndarray:
    scales, zero_points = (
        _per_channel("scale", scale, values, axis),
        _per_channel("zero_point", zero_point, values, axis),
    )
    for extreme in (scales.min(), scales.max()) if len(scales) > 1 else scales:  # both are NaN if any is
        _check_scale(extreme.item())
    for distinct in set(zero_points.tolist()):
        _check_zero_point(distinct, values.dtype)
    affine = np.empty((2, max(len(scales), len(zero_points))), FLOAT32)
    affine[0], affine[1] = scales, zero_points
    return affine


def _check_scale(scale: float) -> None:
    if not _FLOAT32_RANGE[0] <= scale <= _FLOAT32_RANGE[1]:
        raise InputError(f"scale must be positive and finite, got {scale}")


def _check_zero_point(zero_point: float, dtype: np.dtype) -> None:
    lowest, highest = _INTEGER_RANGES[dtype]
    if not lowest <= zero_point <= highest or zero_point != math.floor(zero_point):
        raise InputError(f"zero_point must be a whole number from {lowest} to {highest} for {dtype}, got {zero_point}")
