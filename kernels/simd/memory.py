"""Addresses, and views of the memory behind them. Nothing here checks bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kernels.simd.access import address
from kernels.simd.vector import Vector, element_type
from toolchain.annotations import numba_type
from toolchain.tensors import new_array

_word = cgutils.intp_t
_WORDS = types.CPointer(types.int64)


def item_type(like: Any) -> Any:
    """The items of an array that is made `like` a NumPy type, a scalar, an array or a record class."""
    return numba_type(like.instance_class) if isinstance(like, types.NamedTupleClass) else element_type(like)


@intrinsic
def array_at(_: Any, start: Any, length: Any, like: Any) -> Any:
    """`length` adjacent items, from an address."""
    kind = types.Array(item_type(like), 1, "C")
    signature = kind(types.int64, types.int64, like)
    return signature, lambda context, builder, _, values: new_array(context, builder, kind, values[0], values[1:2])


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """A one-axis view of a C-contiguous array."""
    assert array.layout == "C"
    kind = array.copy(ndim=1)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        return new_array(context, builder, kind, builder.ptrtoint(whole.data, _word), [whole.nitems])

    return kind(array), emit


@intrinsic
def address_of(_: Any, value: Any) -> Any:
    """Where a pointer or an array starts; for anything else, where a copy on the stack does."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if isinstance(value, types.Array):
            return builder.ptrtoint(context.make_array(value)(context, builder, values[0]).data, _word)
        is_pointer = isinstance(value, types.CPointer)
        return builder.ptrtoint(values[0] if is_pointer else cgutils.alloca_once_value(builder, values[0]), _word)

    return types.int64(value), emit


@intrinsic
def words_at(_: Any, start: Any) -> Any:
    """A pointer to int64, which can be indexed."""
    return _WORDS(types.int64), lambda _, builder, __, values: builder.inttoptr(values[0], _word.as_pointer())


def _reader(bits: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sext(builder.load(builder.inttoptr(values[0], ir.IntType(bits).as_pointer())), _word)

    return intrinsic(lambda _, start: (types.int64(types.int64), emit))


byte_at, int32_at = _reader(8), _reader(32)


@intrinsic
def copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = (builder.inttoptr(start, cgutils.voidptr_t) for start in values[:2])
        cgutils.raw_memcpy(builder, *pointers, values[2], 1)

    return types.none(types.int64, types.int64, types.int64), emit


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


@intrinsic(prefer_literal=True)
def c_string(_: Any, text: Any) -> Any:
    """The address of a constant string."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(context.insert_const_string(builder.module, text.literal_value), _word)

    return types.int64(text), emit


@intrinsic
def call_address(_: Any, start: Any, arguments: Any) -> Any:
    """Call the C function at an address, with a tuple of integers. It returns a pointer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        passed = cgutils.unpack_tuple(builder, values[1])
        kind = ir.FunctionType(_word, [value.type for value in passed])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), passed)

    return types.int64(types.int64, arguments), emit


def global_words(symbol: str) -> Any:
    """A function that gives a pointer to the int64 at a symbol, which another module defines."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.module.globals.get(symbol) or ir.GlobalVariable(builder.module, _word, symbol)

    return intrinsic(lambda _: (_WORDS(), emit))
