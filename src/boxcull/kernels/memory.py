"""Views and allocations that cost less, to run and to compile, than Numba's general ones."""

import copy
import mmap
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.boxing import box_array
from numba.core.imputils import impl_ret_borrowed
from numba.extending import box, intrinsic, models, register_model
from numba.np import arrayobj

from boxcull.kernels.access import address
from boxcull.kernels.simd import Vector, element_type

_CACHE_LINE = 64
_PAGE = 1 << 16  # a multiple of any system's page size
_HUGE = 1 << 22


def _packed_array(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any], meminfo: Any) -> Any:
    itemsize = cgutils.intp_t(array_type.dtype.bitwidth // 8)
    strides = [itemsize]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    array = context.make_array(array_type)(context, builder)
    arrayobj.populate_array(array, builder.bitcast(data, array.data.type), shape, strides, itemsize, meminfo)
    return array._getvalue()


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A one-axis view of a C-contiguous array. It owns nothing, so it is for arguments alone."""
    assert array.layout == "C"
    result = array.copy(ndim=1)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.make_array(array)(context, builder, values[0])
        return _packed_array(context, builder, result, given.data, [given.nitems], None)

    return result(array), emit


def _ask_for_huge_pages(builder: Any, data: Any, size: Any) -> None:
    """As NumPy does for its own large arrays: scattered reads of small pages wait for the page tables."""
    word, advice = cgutils.intp_t, cgutils.int32_t
    with builder.if_then(builder.icmp_signed(">=", size, word(_HUGE)), likely=False):
        madvise = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(advice, [word, word, advice]), "madvise"
        )
        first_page = builder.and_(builder.add(builder.ptrtoint(data, word), word(_PAGE - 1)), word(-_PAGE))
        builder.call(madvise, [first_page, builder.sub(size, word(2 * _PAGE)), advice(mmap.MADV_HUGEPAGE)])


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load the cache line of `array[index]`, and go on without it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        line = builder.bitcast(address(context, builder, signature, values, Vector(array.dtype, 1)), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [line.type, *[cgutils.int32_t] * 3])
        for_reading, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [line, for_reading, into_all_caches, as_data],
        )

    return types.none(array, index), emit


@intrinsic
def empty(_: Any, shape: Any, like: Any) -> Any:
    """A new array of the element type of `like`. It starts on a cache line, so that no vector straddles two."""
    sizes = list(shape) if isinstance(shape, types.BaseTuple) else [shape]
    result = types.Array(element_type(like), len(sizes), "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[0]) if isinstance(shape, types.BaseTuple) else values[:1]
        lengths = [context.cast(builder, *pair, types.intp) for pair in zip(given, sizes, strict=True)]
        size = cgutils.intp_t(result.dtype.bitwidth // 8)
        for length in lengths:
            size = builder.mul(size, length)
        meminfo = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE)  # raises MemoryError
        data = context.nrt.meminfo_data(builder, meminfo)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            _ask_for_huge_pages(builder, data, size)
        return _packed_array(context, builder, result, data, lengths, meminfo)

    return result(shape, like), emit


class _Returned(types.Array):
    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(dtype, ndim, "C", name=f"returned({dtype}, {ndim}d)")


register_model(_Returned)(models.ArrayModel)


@box(_Returned)
def _box_returned(array_type: Any, value: Any, boxing: Any) -> Any:
    """As Numba does, but it would look up the class `ndarray` through a pickle each time."""
    constants = boxing.env_manager
    api = copy.copy(boxing.pyapi)
    api.unserialize = lambda _: constants.read_const(constants.add_const(np.ndarray))
    return box_array(array_type, value, boxing._replace(pyapi=api))


@intrinsic
def returned(_: Any, array: Any) -> Any:
    """Marks a C-contiguous array that goes back to Python, which halves the cost of that."""
    assert array.layout == "C"
    result = _Returned(array.dtype, array.ndim)
    return result(array), lambda context, builder, _, values: impl_ret_borrowed(context, builder, result, values[0])
