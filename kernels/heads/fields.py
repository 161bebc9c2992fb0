"""A plan's table, bound to the tensors of one call: where each field lies, and reading it as real numbers."""

from typing import Annotated, NamedTuple

import numpy as np

from boxcull._engine.settings import FIELD_COUNT, FIRST, LAST, MAX_IMAGES, MAX_ROWS, NO_LIMIT, Segment
from kernels.arrays import REAL, Affine, Indices, Integers, Stored
from kernels.runtime.call import Call, empty, require
from kernels.runtime.python import require_type, spend
from kernels.simd.access import store
from kernels.simd.dequantize import column_affine, real_rows, real_values
from kernels.simd.memory import array_at
from kernels.simd.vector import LANES, convert
from toolchain.annotations import Array, packed, writable
from toolchain.language import function, inline, shared
from toolchain.tensors import ALIGNED, CONTIGUOUS, FLOAT32, FLOAT64, Tensor

Table = Annotated[Array, packed(np.int64, 2)]  # a Segment in each row
_Out = Annotated[Array, writable(REAL, 2, "A")]

_SEGMENT_FIELDS = len(Segment._fields)


class StoredTensor(NamedTuple):
    values: Tensor
    affine: Tensor  # float32 [2, 1 or columns]: scales above zero points


class View(NamedTuple):
    """A segment that is known to lie within its tensor."""

    address: int  # of its first value
    kind: int
    image_stride: int
    cell_stride: int
    column_stride: int
    cells: int
    columns: int  # from its first to the tensor's last
    width: int
    label_step: int
    rows_per_cell: int
    row_step: int
    first_row: int
    scales: int  # their address, from its first column on
    zero_points: int
    scale_count: int


Views = tuple[View, ...]


class Fields(NamedTuple):
    views: Views
    starts: Indices  # where each field's views start; the last entry is the end


class Rows(NamedTuple):
    """Some rows of one image, with a class for each."""

    image: int
    rows: Indices
    labels: Integers


@inline
def views_of(fields: Fields, field: int) -> Array:
    return fields.views[fields.starts[field] : fields.starts[field + 1]]


@inline
def width_of(fields: Fields, field: int) -> int:
    """Values per row; 0 for a field that the plan does not have."""
    return fields.views[fields.starts[field]].width if fields.starts[field] < fields.starts[field + 1] else 0


@inline
def row_count(views: Array) -> int:
    return views[-1].first_row + views[-1].cells * views[-1].rows_per_cell if len(views) else 0


@inline
def is_float64(views: Array) -> bool:
    return len(views) > 0 and views[0].kind == FLOAT64


@inline
def affine_of(tensor: Tensor, columns: int) -> Affine:
    """From a tensor's `affine`, which is checked."""
    require_type(
        tensor.kind == FLOAT32 and tensor.ndim == 2 and tensor.flags & CONTIGUOUS and tensor.flags & ALIGNED != 0
    )
    count = tensor.shape[1]
    require(tensor.shape[0] == 2 and count in (1, columns))
    return Affine(array_at(tensor.address, count, np.float32), array_at(tensor.address + 4 * count, count, np.float32))


@inline
def _cells_and_stride(tensor: Tensor, first_axis: int, end_axis: int) -> tuple[int, int]:
    """Some axes as one, which their strides must allow."""
    cells, stride = 1, 0
    for axis in range(end_axis - 1, first_axis - 1, -1):
        size = tensor.shape[axis]
        stride = tensor.strides[axis] if cells == 1 else stride
        require(size <= MAX_ROWS and cells * size <= MAX_ROWS)
        cells *= size
    inner = 1
    for axis in range(end_axis - 1, first_axis - 1, -1):
        require(cells == 0 or tensor.shape[axis] == 1 or tensor.strides[axis] == inner * stride)
        inner *= tensor.shape[axis]
    return cells, stride


@inline
def _bind_segment(segment: Segment, stored: StoredTensor, images: int, labels: int, first_row: int) -> View:
    tensor, first_axis = stored.values, np.int64(segment.batched != 0)
    require(tensor.ndim > first_axis and segment.column_axis in (FIRST, LAST))
    tensor_images = tensor.shape[0] if segment.batched else 1
    require(tensor_images == 1 or tensor_images >= images)
    if segment.column_axis == FIRST:
        axis, (cells, stride) = first_axis, _cells_and_stride(tensor, first_axis + 1, tensor.ndim)
    else:
        axis, (cells, stride) = tensor.ndim - 1, _cells_and_stride(tensor, first_axis, tensor.ndim - 1)
    first, width, label_step, per_cell, row_step = (
        segment.first_column, segment.width, segment.label_step, segment.rows_per_cell, segment.row_step
    )  # fmt: skip
    require(min(first, width, label_step, per_cell - 1, row_step) >= 0)
    require(max(first, width, label_step, per_cell, row_step) <= NO_LIMIT)
    columns = tensor.shape[axis] - first
    require(width + label_step * max(labels - 1, 0) + row_step * (per_cell - 1) <= columns <= NO_LIMIT)
    require(first_row + cells * per_cell <= MAX_ROWS)

    count = len(affine_of(stored.affine, tensor.shape[axis]).scales)
    scales = stored.affine.address + (4 * first if count > 1 else 0)
    image_stride, column_stride = tensor.strides[0] if tensor_images > 1 else 0, tensor.strides[axis]
    return View(
        tensor.address + first * column_stride, tensor.kind, image_stride, stride, column_stride, cells, columns,
        width, label_step, per_cell, row_step, first_row, scales, scales + 4 * count, columns if count > 1 else 1,
    )  # fmt: skip


@shared
def bind_fields(call: Call, table: Table, tensors: tuple[StoredTensor, ...], images: int, labels: int) -> Fields:
    """Every read from the result is within bounds, for an image below `images` and a label below `labels`."""
    require(table.shape[1] == _SEGMENT_FIELDS and len(table) <= MAX_ROWS and 0 <= images <= MAX_IMAGES)
    views, starts = empty(call, len(table), View), empty(call, FIELD_COUNT + 1, np.int32)
    count = 0
    for field in range(FIELD_COUNT):
        starts[field] = first = count
        while count < len(table) and table[count, 0] == field:
            row = table[count]
            segment = Segment(field, row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8])
            require(0 <= segment.tensor < len(tensors) and (count == first or segment.width == views[first].width))
            views[count] = _bind_segment(
                segment, tensors[segment.tensor], images, labels, row_count(views[first:count])
            )
            count += 1
    starts[FIELD_COUNT] = count
    require(count == len(table))
    return Fields(views, starts)


@inline
def matrix_of(view: View, image: int, first_cell: int, cells: int, first_column: int, columns: int) -> Tensor:
    address = (
        view.address + image * view.image_stride + first_cell * view.cell_stride + first_column * view.column_stride
    )
    return Tensor(address, view.kind, 2, 0, (cells, columns, 1, 1, 1), (view.cell_stride, view.column_stride, 0, 0, 0))


@inline
def affine_of_view(view: View, first_column: int, columns: int) -> Affine:
    offset, count = (4 * first_column, columns) if view.scale_count > 1 else (0, 1)
    return Affine(
        array_at(view.scales + offset, count, np.float32), array_at(view.zero_points + offset, count, np.float32)
    )


@shared
def _copy_matrix(call: Call, values: Stored, affine: Affine, out: _Out) -> None:
    spend(call, values.size)
    for column in range(values.shape[1]):
        whole = len(values) & -LANES if out.strides[0] == out.itemsize else 0
        for start in range(0, whole, LANES):
            store(out[:, column], start, convert(real_rows(values, affine, column, start), out))
        scale, zero_point = column_affine(affine, column)
        for row in range(whole, len(values)):
            out[np.uint32(row), column] = real_values(values[np.uint32(row), column], scale, zero_point)


@function
def read_cells(call: Call, view: View, image: int, first_cell: int, cells: int, out: Array) -> None:
    """Fill `out` [rows, width] with all rows of some cells."""
    for row in range(view.rows_per_cell if cells else 0):
        column = row * view.row_step
        values = matrix_of(view, image, first_cell, cells, column, view.width)
        _copy_matrix(call, values, affine_of_view(view, column, view.width), out[row :: view.rows_per_cell])


@shared
def _gather_view(call: Call, values: Stored, affine: Affine, view: View, chosen: Rows, out: _Out) -> None:
    width, per_cell = view.width, view.rows_per_cell
    scale, zero_point = column_affine(affine, 0)
    for i in range(len(chosen.rows)):
        row = chosen.rows[i] - view.first_row
        if not 0 <= row < view.cells * per_cell:
            continue
        first = view.label_step * chosen.labels[i]
        if per_cell > 1:
            row, first = row // per_cell, first + row % per_cell * view.row_step
        source = values[np.uint32(row)]
        if len(affine.scales) > 1:
            for column in range(width):
                at = np.uint32(first + column)
                out[i, column] = real_values(source[at], affine.scales[at], affine.zero_points[at])
        elif width == 4:  # a loop of known length unrolls
            for column in range(4):
                out[i, column] = real_values(source[np.uint32(first + column)], scale, zero_point)
        else:
            for column in range(width):
                out[i, column] = real_values(source[np.uint32(first + column)], scale, zero_point)


@shared
def gather(call: Call, views: Views, chosen: Rows, out: _Out) -> None:
    """Fill `out` [rows, width] with a field's real values."""
    spend(call, len(chosen.rows) * (len(views) + 4 * out.shape[1]))
    if len(views) == 1 and views[0].cells * views[0].rows_per_cell == 1 and views[0].label_step == 0 and len(out):
        read_cells(call, views[0], chosen.image, 0, 1, out[:1])
        for i in range(1, len(chosen.rows)):
            for column in range(out.shape[1]):
                out[i, column] = out[0, column]
        return
    for at in range(len(views)):
        view = views[at]
        if view.cells and view.width:
            values = matrix_of(view, chosen.image, 0, view.cells, 0, view.columns)
            _gather_view(call, values, affine_of_view(view, 0, view.columns), view, chosen, out)


@inline
def gathered(call: Call, fields: Fields, field: int, chosen: Rows, like: Array) -> Array:
    """A field's values as a new array [rows, width] of the type of `like`."""
    out = empty(call, (len(chosen.rows), width_of(fields, field)), like)
    gather(call, views_of(fields, field), chosen, out)
    return out
