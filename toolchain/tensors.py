"""An array whose type and rank are known only at run time, and the ways between it and Numba's typed arrays."""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np import arrayobj

from toolchain.annotations import numba_type

MAX_AXES = 5

# Tensor.kind: NumPy's type numbers. Numba has no float16, so in a kernel a uint16 always stands for the bits of one.
BOOL, INT8, UINT8, INT16, INT32, INT64, FLOAT32, FLOAT64, FLOAT16 = 0, 1, 2, 3, 5, 9, 11, 12, 23
_KINDS = {
    types.boolean: BOOL,
    types.int8: INT8,
    types.uint8: UINT8,
    types.int16: INT16,
    types.int32: INT32,
    types.int64: INT64,
    types.float32: FLOAT32,
    types.float64: FLOAT64,
    types.uint16: FLOAT16,
}

# Tensor.flags: NumPy's.
CONTIGUOUS, ALIGNED, WRITABLE = 0x1, 0x100, 0x400


class Tensor(NamedTuple):
    address: int
    kind: int
    ndim: int
    flags: int
    shape: tuple[int, int, int, int, int]  # 1 past `ndim`
    strides: tuple[int, int, int, int, int]  # in bytes


TENSOR = numba_type(Tensor)
_word = cgutils.intp_t


def _flags(array_type: Any) -> int:
    contiguous = CONTIGUOUS if array_type.layout == "C" else 0
    return contiguous | (WRITABLE | ALIGNED if array_type.mutable else 0)


def new_array(context: Any, builder: Any, array_type: Any, address: Any, shape: Any, strides: Any = None) -> Any:
    """A view that owns nothing. Without `strides` it is C-contiguous."""
    itemsize = _word(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    if strides is None:
        strides = [itemsize]
        for size in reversed(shape[1:]):
            strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(array_type)(context, builder)
    arrayobj.populate_array(array, builder.inttoptr(address, array.data.type), shape, strides, itemsize, None)
    return array._getvalue()


def fits(builder: Any, tensor: Any, array_type: Any) -> Any:
    """Whether `tensor` can be viewed as an array of that type."""
    _, kind, ndim, flags, _, _ = cgutils.unpack_tuple(builder, tensor)
    needed = _word(_flags(array_type))
    same_kind = builder.icmp_signed("==", kind, _word(_KINDS[array_type.dtype]))
    same_rank = builder.icmp_signed("==", ndim, _word(array_type.ndim))
    return builder.and_(
        builder.and_(same_kind, same_rank), builder.icmp_signed("==", builder.and_(flags, needed), needed)
    )


def to_array(context: Any, builder: Any, tensor: Any, array_type: Any) -> Any:
    """For a tensor that `fits`."""
    address, _, _, _, *axes = cgutils.unpack_tuple(builder, tensor)
    shape, strides = (cgutils.unpack_tuple(builder, sizes)[: array_type.ndim] for sizes in axes)
    return new_array(context, builder, array_type, address, shape, None if array_type.layout == "C" else strides)


def to_tensor(context: Any, builder: Any, value: Any, array_type: Any) -> Any:
    array, spare = context.make_array(array_type)(context, builder, value), MAX_AXES - array_type.ndim
    shape = cgutils.pack_array(builder, cgutils.unpack_tuple(builder, array.shape) + [_word(1)] * spare)
    strides = cgutils.pack_array(builder, cgutils.unpack_tuple(builder, array.strides) + [_word(0)] * spare)
    facts = map(_word, (_KINDS[array_type.dtype], array_type.ndim, _flags(array_type)))
    return context.make_tuple(builder, TENSOR, [builder.ptrtoint(array.data, _word), *facts, shape, strides])


@intrinsic
def as_tensor(_: Any, array: Any) -> Any:
    return TENSOR(array), lambda context, builder, _, values: to_tensor(context, builder, values[0], array)
