"""Which axis of a tensor holds the columns, told from its shape; never guessed where both would do."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import ArrayLike
from boxcull.errors import InputError
from boxcull.inputs import Tensor
from boxcull.kernels.settings import SCALE, ZERO_POINT
from boxcull.quantized import Quantized

Shape: TypeAlias = tuple[int, ...]
Raw: TypeAlias = np.ndarray | Quantized

FIRST, LAST = 1, -1
_SEQUENCES = list, tuple  # `list | tuple` would be built anew at every call
_LAYOUTS = {"channels_first": (FIRST,), "channels_last": (LAST,)}


class Wanted(NamedTuple):
    """What one argument, a tensor or a list of levels, must look like."""

    name: str
    shapes: Sequence[Shape]  # as given
    columns: int | None  # None for any number that is the same on all levels
    cells: Sequence[Shape] | None = None  # each level's (rows,) or (height, width); None for any number of rows
    hint: str = ""


def allowed_axes(layout: Any) -> tuple[int, ...]:
    return (LAST, FIRST) if layout is None else options.choice("layout", layout, _LAYOUTS)


def cells_of(shape: Shape, axis: int) -> Shape:
    return shape[1:-1] if axis == LAST else shape[2:]


def _fits(wanted: Wanted, axis: int) -> bool:
    if any(len(shape) < 3 for shape in wanted.shapes):
        return False
    columns = {shape[axis] for shape in wanted.shapes}
    if len(columns) != 1 or 0 in columns or wanted.columns not in (None, *columns):
        return False
    given = [cells_of(shape, axis) for shape in wanted.shapes]
    if wanted.cells is None:
        return all(len(cells) == 1 for cells in given)
    return len(given) == len(wanted.cells) and all(
        cells in (expected, (math.prod(expected),)) for cells, expected in zip(given, wanted.cells, strict=True)
    )


def listed(shapes: Sequence[Sequence[Any]]) -> str:
    return ", ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)


def _misfit(wanted: Wanted, axes: tuple[int, ...]) -> InputError:
    columns = wanted.columns or "K"
    levels: Sequence[Sequence[Any]] = wanted.cells or [("N",)]
    forms = (
        listed([("B", *cells, columns) if axis == LAST else ("B", columns, *cells) for cells in levels])
        for axis in axes
    )
    expected = f"be a list of {len(levels)} tensors of shapes" if len(levels) > 1 else "have shape"
    return InputError(f"{wanted.name} must {expected} {' or '.join(forms)}, got {listed(wanted.shapes)}{wanted.hint}")


def ambiguous(name: str, shapes: Sequence[Shape]) -> InputError:
    return InputError(
        f"{name} of shape {listed(shapes)} fits with its columns first or last: "
        'say which, with layout="channels_first" or "channels_last"'
    )


def column_axes(layout: str | None, *arguments: Wanted) -> list[int]:
    """The column axis of each argument. One that fits either way follows another that does not."""
    allowed = allowed_axes(layout)
    fitting = [[axis for axis in allowed if _fits(wanted, axis)] for wanted in arguments]
    for wanted, axes in zip(arguments, fitting, strict=True):
        if not axes:
            raise _misfit(wanted, allowed)
    if len({shape[0] for wanted in arguments for shape in wanted.shapes}) > 1:
        came = "; ".join(f"{wanted.name} {listed(wanted.shapes)}" for wanted in arguments)
        raise InputError(f"all tensors must have the same batch size, got {came}")
    clear = [axes[0] for axes in fitting if len(axes) == 1]
    if not clear:
        raise ambiguous(arguments[0].name, arguments[0].shapes)
    return [axes[0] if len(axes) == 1 else clear[0] for axes in fitting]


def raw_levels(name: str, value: ArrayLike) -> list[Raw]:
    """A list of tensors as its levels; anything else, nested lists of numbers too, as one level."""
    if isinstance(value, _SEQUENCES) and value and len(getattr(value[0], "shape", ())) >= 3:
        return [inputs.raw_tensor(name, level) for level in value]
    return [inputs.raw_tensor(name, value)]


def only_level(name: str, value: ArrayLike) -> Raw:
    """One tensor, which may come in a list, as a runtime returns its outputs."""
    if not isinstance(value, _SEQUENCES):
        return inputs.raw_tensor(name, value)
    levels = raw_levels(name, value)
    if len(levels) > 1:
        raise InputError(f"{name} must be one tensor, got a list of shapes {listed(shapes_of(levels))}")
    return levels[0]


def shapes_of(levels: Sequence[Raw]) -> tuple[Shape, ...]:
    return tuple([level.shape for level in levels])


def as_rows(name: str, levels: Sequence[Raw], axis: int) -> list[Tensor]:
    """Each level as [B, cells, columns]."""
    tensors = []
    for level in levels:
        tensor = inputs.stored(name, level, axis)
        if tensor.values.ndim == 4:
            batch, height, width, columns = tensor.values.shape
            tensor = tensor.viewed(tensor.values.reshape(batch, height * width, columns))
        tensors.append(tensor)
    return tensors


def columns_of(tensor: Tensor, first: int, count: int) -> Tensor:
    """A view of some adjacent columns."""
    values, affine, steps = tensor
    some = slice(first, first + count)
    return Tensor(
        values[:, :, some],
        affine if affine.shape[1] == 1 else affine[:, some].copy(),
        steps if steps is None or len(steps) == 1 else steps[some],
    )


def as_one_column(tensor: Tensor) -> Tensor:
    """[B, cells, A] as [B, cells * A, 1]."""
    values, affine, _ = tensor
    if affine.shape[1] > 1:
        tensor = inputs.unscaled((values.astype(affine.dtype) - affine[ZERO_POINT]) * affine[SCALE])
    return tensor.viewed(tensor.values.reshape(len(values), values.shape[1] * values.shape[2], 1))
