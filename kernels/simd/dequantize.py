"""From the type that a tensor is stored in to real numbers.

Numba has no float16, so a uint16 tensor always stands for the bits of one.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from kernels.arrays import Affine
from kernels.simd.access import load_padded
from kernels.simd.vector import Lanes, convert, element_type, reinterpret, shaped_like, splat, where
from toolchain.annotations import Array, Real
from toolchain.language import OPTIONS, inline
from toolchain.pipeline import LinkOnlyCompiler

_MERGED = OPTIONS | {"forceinline": True, "pipeline_class": LinkOnlyCompiler}
_NEGATIVE_HALF_NANS = 0x03FF  # how many bit patterns they have


def real_values(stored: Lanes, scale: Any, zero_point: Any) -> Lanes:
    """Dequantise integers, widen float16, and pass other floats through: a vector, or a scalar."""
    raise NotImplementedError("only inside kernels")


def _from_half(stored: Lanes, scale: Any, zero_point: Any) -> Lanes:
    word = convert(splat(stored), np.int32)
    magnitude = word & 0x7FFF
    normal = (magnitude << 13) + ((127 - 15) << 23)
    subnormal = reinterpret(convert(magnitude, np.float32) * 2.0**-24)
    widened = where(magnitude < 0x0400, subnormal, where(magnitude < 0x7C00, normal, normal | 0x7F800000))
    return shaped_like(reinterpret(widened | ((word & 0x8000) << 16)), stored)


def _from_integer(stored: Lanes, scale: Any, zero_point: Any) -> Lanes:
    return (convert(stored, np.float32) - zero_point) * scale


def _from_float(stored: Lanes, scale: Any, zero_point: Any) -> Lanes:
    return stored


@overload(real_values, jit_options=_MERGED)
def _choose_conversion(stored: Lanes, scale: Any, zero_point: Any) -> Any:
    if isinstance(element_type(stored), types.Float):
        return _from_float
    return _from_half if element_type(stored) == types.uint16 else _from_integer


def as_sortable(lanes: Lanes) -> Lanes:
    """Stored values as ones that compare like the real values, with no widening. A float16 NaN comes out highest."""
    raise NotImplementedError("only inside kernels")


def from_sortable(lanes: Lanes) -> Lanes:
    """The reverse of `as_sortable`."""
    raise NotImplementedError("only inside kernels")


def _half_as_sortable(lanes: Lanes) -> Lanes:
    """Flip all bits of a negative number, and the sign of any other. The offset wraps negative NaNs to the top."""
    return (lanes ^ (lanes >> 15 | 0x8000)) - _NEGATIVE_HALF_NANS


def _half_from_sortable(lanes: Lanes) -> Lanes:
    flipped = lanes + _NEGATIVE_HALF_NANS
    return flipped ^ ((flipped ^ 0x8000) >> 15 | 0x8000)


def _unchanged(lanes: Lanes) -> Lanes:
    return lanes


@overload(as_sortable, jit_options=_MERGED)
def _choose_as_sortable(lanes: Lanes) -> Any:
    return _half_as_sortable if element_type(lanes) == types.uint16 else _unchanged


@overload(from_sortable, jit_options=_MERGED)
def _choose_from_sortable(lanes: Lanes) -> Any:
    return _half_from_sortable if element_type(lanes) == types.uint16 else _unchanged


@inline
def column_affine(affine: Affine, column: int) -> tuple[Real, Real]:
    at = np.uint32(column if len(affine.scales) > 1 else 0)
    return affine.scales[at], affine.zero_points[at]


@inline
def real_columns(row: Array, affine: Affine, start: int) -> Lanes:
    """LANES columns of a row. Lanes past the end repeat the last column."""
    stored = load_padded(row, start)
    if len(affine.scales) == 1:
        return real_values(stored, affine.scales[0], affine.zero_points[0])
    return real_values(stored, load_padded(affine.scales, start), load_padded(affine.zero_points, start))


@inline
def real_rows(values: Array, affine: Affine, column: int, start: int) -> Lanes:
    """One column of LANES rows. Lanes past the end repeat the last row."""
    scale, zero_point = column_affine(affine, column)
    return real_values(load_padded(values[:, np.uint32(column)], start), scale, zero_point)
