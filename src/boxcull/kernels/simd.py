"""A thin vector layer in target-neutral LLVM IR: one source gives AVX-512, AVX2 and NEON.

A `Vector` has the arithmetic, comparison and bit operators. A scalar beside a vector is cast to the
vector's element type and copied to every lane, so a float32 formula never slips into float64.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from boxcull.kernels.settings import LANES

Lanes: TypeAlias = Any  # a Vector value inside a kernel

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Iterable[int]) -> Any:
    picks = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(picks)), picks))


def _spread(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    element = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), element, _INT32(0))
    return _shuffle(builder, first, first, [0] * vector.lanes)


def _shared_vector(*operands: Any) -> Vector | None:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    scalars_fit = all(isinstance(operand, Vector | types.Number) for operand in operands)
    return vectors.pop() if len(vectors) == 1 and scalars_fit else None


def _is_float(dtype: Any) -> bool:
    return isinstance(dtype, types.Float)


def _compare(builder: Any, dtype: Any, symbol: str, left: Any, right: Any) -> Any:
    if _is_float(dtype):
        emit = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
    else:
        emit = builder.icmp_signed if dtype.signed else builder.icmp_unsigned
    return emit(symbol, left, right)


def _define(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Teach Numba the lane-wise `function` of two operands, of which one or both are vectors."""

    @type_callable(function)
    def _type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Vector | None:
            vector = _shared_vector(left, right)
            return Vector(types.boolean, vector.lanes) if vector and gives_mask else vector

        return typer

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next(given for given in signature.args if isinstance(given, Vector))
        operands = (_spread(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True))
        return emit(builder, vector.dtype, *operands)


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: getattr(builder, for_floats if _is_float(dtype) else for_integers)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: _compare(builder, dtype, symbol, a, b)


def _pick(symbol: str) -> Callable[..., Any]:
    return lambda builder, dtype, a, b: builder.select(_compare(builder, dtype, symbol, a, b), a, b)


def minimum(a: Lanes, b: Lanes) -> Lanes:
    """The smaller of each pair of lanes; `b` where either is NaN."""
    raise NotImplementedError("only inside kernels")


def maximum(a: Lanes, b: Lanes) -> Lanes:
    """The larger of each pair of lanes; `b` where either is NaN."""
    raise NotImplementedError("only inside kernels")


_define(operator.add, _instruction("fadd", "add"))
_define(operator.sub, _instruction("fsub", "sub"))
_define(operator.mul, _instruction("fmul", "mul"))
_define(operator.truediv, _instruction("fdiv", "sdiv"))
_define(operator.and_, _instruction("and_", "and_"))
_define(operator.or_, _instruction("or_", "or_"))
_define(operator.xor, _instruction("xor", "xor"))
_define(operator.lshift, _instruction("shl", "shl"))
_define(operator.rshift, _instruction("ashr", "ashr"))
_define(operator.lt, _comparison("<"), gives_mask=True)
_define(operator.le, _comparison("<="), gives_mask=True)
_define(operator.gt, _comparison(">"), gives_mask=True)
_define(operator.ge, _comparison(">="), gives_mask=True)
_define(operator.eq, _comparison("=="), gives_mask=True)
_define(operator.ne, _comparison("!="), gives_mask=True)
_define(minimum, _pick("<"))
_define(maximum, _pick(">"))


@intrinsic
def select(_: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    vector = _shared_vector(if_true, if_false)
    assert vector is not None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_spread(context, builder, values[i], signature.args[i], vector) for i in (1, 2))
        return builder.select(values[0], *choices)

    return vector(mask, if_true, if_false), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with the scalar `value` in every lane. A vector stays as it is."""
    vector = value if isinstance(value, Vector) else Vector(value)
    return vector(value), lambda context, builder, _, values: _spread(context, builder, values[0], value, vector)


@intrinsic
def shaped_like(_: Any, vector: Any, like: Any) -> Any:
    """The reverse of `splat(like)`: `vector` itself, or its first lane where `like` is a scalar."""
    if isinstance(like, Vector):
        return vector(vector, like), lambda _, __, ___, values: values[0]
    return vector.dtype(vector, like), lambda _, builder, __, values: builder.extract_element(values[0], _INT32(0))


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0, 1, 2 and so on, as int32."""
    return Vector(types.int32)(), lambda *_: ir.Constant(ir.VectorType(_INT32, LANES), list(range(LANES)))


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.lanes)), _INT64)

    return types.int64(mask), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return word(word), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def highest_bit(_: Any, word: Any) -> Any:
    """The position of the highest set bit of a non-zero int64."""
    return word(word), lambda _, builder, __, values: builder.sub(_INT64(63), builder.ctlz(values[0], cgutils.true_bit))


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, values: builder.ctpop(values[0])


@intrinsic
def as_mask(_: Any, word: Any) -> Any:
    """The reverse of `bits`, for LANES lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.trunc(values[0], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))

    return Vector(types.boolean)(word), emit


def _reduction(emit_pair: Callable[..., Any]) -> Any:
    """Fold a vector by halves: a fixed order, so that sums agree on every processor."""

    def reduce(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            folded, count = values[0], vector.lanes
            while count > 1:
                count //= 2
                low = _shuffle(builder, folded, folded, range(count))
                high = _shuffle(builder, folded, folded, range(count, 2 * count))
                folded = emit_pair(builder, vector.dtype, low, high)
            return builder.extract_element(folded, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


total = _reduction(_instruction("fadd", "add"))
largest = _reduction(_pick(">"))
smallest = _reduction(_pick("<"))


def element_type(like: Any) -> Any:
    return like.instance_type if isinstance(like, types.NumberClass) else getattr(like, "dtype", like)


@intrinsic
def convert(_: Any, value: Any, like: Any) -> Any:
    """A scalar or vector as the element type of `like`: a NumPy scalar type, a scalar, an array or a vector."""
    dtype = element_type(like)
    if not isinstance(value, Vector):
        return dtype(value, like), lambda context, builder, _, args: context.cast(builder, args[0], value, dtype)
    source, result = value.dtype, Vector(dtype, value.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        widens = source == types.boolean or dtype.bitwidth > source.bitwidth
        signed = getattr(source, "signed", False)
        if _is_float(source):
            name = ("fpext" if widens else "fptrunc") if _is_float(dtype) else "fptosi"
        elif _is_float(dtype):
            name = "sitofp" if signed else "uitofp"
        else:
            name = ("sext" if signed else "zext") if widens else "trunc"
        return getattr(builder, name)(values[0], context.get_value_type(result))

    return result(value, like), emit


@intrinsic
def reinterpret(_: Any, value: Any) -> Any:
    """The bits of floats as signed integers of the same width, or the reverse."""
    source = element_type(value)
    dtype = getattr(types, f"{'int' if _is_float(source) else 'float'}{source.bitwidth}")
    result = Vector(dtype, value.lanes) if isinstance(value, Vector) else dtype
    return result(value), lambda context, builder, _, args: builder.bitcast(args[0], context.get_value_type(result))


@intrinsic
def is_double(_: Any, like: Any) -> Any:
    """Whether `like` holds float64: a constant, so the branch that it decides costs nothing."""
    return types.boolean(like), lambda *_: ir.IntType(1)(element_type(like) == types.float64)


def address(context: Any, builder: Any, signature: Any, values: Any, vector: Vector) -> Any:
    """A pointer to the vector that starts at `array[index]`, from a call's first two arguments."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, values[0])
    parts = index_type if isinstance(index_type, types.BaseTuple) else [index_type]
    given = cgutils.unpack_tuple(builder, values[1]) if parts is index_type else [values[1]]
    index = [context.cast(builder, *pair, types.intp) for pair in zip(given, parts, strict=True)]
    checked = context.enable_boundscheck
    if checked:
        # Whole boxes of a [rows, 4] array run on into later rows.
        by_rows = vector.lanes == 4 * LANES and array_type.ndim == 2 and _is_float(vector.dtype)
        axis, reach = (0, LANES - 1) if by_rows else (len(index) - 1, vector.lanes - 1)
        last = [*index[:axis], builder.add(index[axis], index[axis].type(reach)), *index[axis + 1 :]]
        cgutils.get_item_pointer(context, builder, array_type, array, last, boundscheck=True)
    first = cgutils.get_item_pointer(context, builder, array_type, array, index, boundscheck=checked)
    return builder.bitcast(first, context.get_value_type(vector).as_pointer())


def _loader(lanes_for: Callable[[Any], int]) -> Any:
    def load(_: Any, array: Any, index: Any) -> Any:
        vector = Vector(array.dtype, lanes_for(array.dtype))

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.load(address(context, builder, signature, values, vector), align=1)

        return vector(array, index), emit

    return intrinsic(load)


#: `load(array, index)` reads LANES neighbours along the last axis, whose stride must be one element.
load = _loader(lambda dtype: LANES)
#: The same for 64 bytes or LANES elements, whichever is more: narrow types fill the register too.
load_wide = _loader(lambda dtype: max(LANES, 512 // dtype.bitwidth))


@intrinsic
def fetch(_: Any, line: Any, start: Any) -> Any:
    """Read LANES elements of a 1-D array of any stride. Lanes past its end repeat the last element."""
    vector = Vector(line.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(line)(context, builder, values[0])
        first = context.cast(builder, values[1], start, types.intp)
        last = builder.sub(builder.extract_value(array.shape, 0), first.type(1))
        adjacent = builder.icmp_signed("==", builder.extract_value(array.strides, 0), array.itemsize)
        whole = builder.icmp_signed("<=", builder.add(first, first.type(LANES - 1)), last)
        result = cgutils.alloca_once(builder, context.get_value_type(vector))
        with builder.if_else(builder.and_(adjacent, whole), likely=True) as (at_once, one_by_one):
            with at_once:
                pointer = address(context, builder, signature, values, vector)
                builder.store(builder.load(pointer, align=1), result)
            with one_by_one:
                lanes = context.get_value_type(vector)(ir.Undefined)
                for lane in range(LANES):
                    index = _pick("<")(builder, types.intp, builder.add(first, first.type(lane)), last)
                    pointer = cgutils.get_item_pointer(
                        context, builder, line, array, [index], boundscheck=context.enable_boundscheck
                    )
                    lanes = builder.insert_element(lanes, builder.load(pointer, align=1), _INT32(lane))
                builder.store(lanes, result)
        return builder.load(result)

    return vector(line, start), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector along the last axis, whose stride must be one element."""
    assert vector.dtype == array.dtype

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], address(context, builder, signature, values, vector), align=1)

    return types.none(array, index, vector), emit


@intrinsic
def load_boxes(_: Any, flat: Any, index: Any) -> Any:
    """Read LANES boxes from a flat array, as one vector per coordinate."""
    result = types.UniTuple(Vector(flat.dtype), 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.load(address(context, builder, signature, values, Vector(flat.dtype, 4 * LANES)), align=1)
        parts = [_shuffle(builder, whole, whole, range(first, 4 * LANES, 4)) for first in range(4)]
        return context.make_tuple(builder, result, parts)

    return result(flat, index), emit


@intrinsic
def store_boxes(_: Any, flat: Any, index: Any, coordinates: Any) -> Any:
    """The reverse of `load_boxes`."""
    assert coordinates == types.UniTuple(Vector(flat.dtype), 4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = cgutils.unpack_tuple(builder, values[2])
        halves = _shuffle(builder, a, b, range(2 * LANES)), _shuffle(builder, c, d, range(2 * LANES))
        whole = _shuffle(builder, *halves, (part * LANES + lane for lane in range(LANES) for part in range(4)))
        builder.store(whole, address(context, builder, signature, values, Vector(flat.dtype, 4 * LANES)), align=1)

    return types.none(flat, index, coordinates), emit


_HALVES = [[4 * (lane // 2) + 2 * half + lane % 2 for lane in range(LANES)] for half in range(2)]


@intrinsic
def load_pairs(_: Any, flat: Any, index: Any) -> Any:
    """Read LANES / 2 boxes from a flat array, as a vector of their first two numbers and one of their last two."""
    result = types.UniTuple(Vector(flat.dtype), 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.load(address(context, builder, signature, values, Vector(flat.dtype, 2 * LANES)), align=1)
        return context.make_tuple(builder, result, [_shuffle(builder, whole, whole, half) for half in _HALVES])

    return result(flat, index), emit


@intrinsic
def store_pairs(_: Any, flat: Any, index: Any, first: Any, last: Any) -> Any:
    """The reverse of `load_pairs`."""
    assert first == last == Vector(flat.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = _shuffle(builder, values[2], values[3], map((_HALVES[0] + _HALVES[1]).index, range(2 * LANES)))
        builder.store(whole, address(context, builder, signature, values, Vector(flat.dtype, 2 * LANES)), align=1)

    return types.none(flat, index, first, last), emit


def _permutation(source_of: Callable[[int], int]) -> Any:
    def permute(_: Any, vector: Any) -> Any:
        picks = [source_of(lane) for lane in range(LANES)]
        return vector(vector), lambda _, builder, __, values: _shuffle(builder, values[0], values[0], picks)

    return intrinsic(permute)


#: Lane 0 changes places with lane 1, 2 with 3, and so on.
swap_pairs = _permutation(lambda lane: lane ^ 1)
#: Transposes a vector that is read as a 4 x 4 matrix.
transpose_fours = _permutation(lambda lane: lane % 4 * 4 + lane // 4)


@intrinsic
def load_repeated(_: Any, flat: Any, index: Any) -> Any:
    """Read four numbers from a flat array, and fill a vector with copies of them."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        box = builder.load(address(context, builder, signature, values, Vector(flat.dtype, 4)), align=1)
        return _shuffle(builder, box, box, (lane % 4 for lane in range(LANES)))

    return Vector(flat.dtype)(flat, index), emit


@intrinsic
def is_raised(_: Any, flag: Any) -> Any:
    """Read `flag[0]`, which another thread may set, in a way that the optimiser cannot hoist."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.make_array(flag)(context, builder, values[0]).data
        return cgutils.is_not_null(builder, builder.load_atomic(pointer, "monotonic", align=1))

    return types.boolean(flag), emit
