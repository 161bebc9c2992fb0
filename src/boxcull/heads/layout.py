"""How the tensors of a call are to be read, told from their shapes; never guessed where two ways would do."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boxcull._checks import inputs, options
from boxcull._checks.arrays import ArrayLike
from boxcull._engine.settings import FIRST, LAST
from boxcull.errors import InputError
from boxcull.heads.description import Maps, Rows
from boxcull.quantized import Quantized

Shape: TypeAlias = tuple[int, ...]
Raw: TypeAlias = np.ndarray | Quantized

_LAYOUTS = {"channels_first": (FIRST,), "channels_last": (LAST,)}


class Reading(NamedTuple):
    """One way in which an argument, a tensor or a list of levels, fits its description."""

    column_axis: int
    batched: bool
    images: int
    rows: int
    width: int  # columns for each row
    rows_per_cell: int  # that lie side by side in the columns


def allowed_axes(layout: Any) -> tuple[int, ...]:
    return (LAST, FIRST) if layout is None else options.choice("layout", layout, _LAYOUTS)


def listed(shapes: Sequence[Sequence[Any]]) -> str:
    return ", ".join(f"[{', '.join(map(str, shape))}]" for shape in shapes)


def raw_levels(name: str, value: ArrayLike) -> list[Raw]:
    """A list of tensors as its levels. Anything else is one level: nested numbers, and a list of alike images too.

    An empty tuple stands for an argument that was left out.
    """
    if type(value) is tuple and not value:
        return []
    if isinstance(value, list | tuple) and value:
        shapes = [tuple(getattr(level, "shape", ())) for level in value]
        if len(shapes[0]) >= 3 or (len(shapes[0]) == 2 and len(set(shapes)) > 1):
            return [inputs.raw_tensor(name, level) for level in value]
    return [inputs.raw_tensor(name, value)]


def _rows_per_cell(spec: Rows | Maps, cells: list[Shape]) -> int | None:
    """How many rows each of the levels' `cells` must hold to fit, or None if they cannot."""
    if isinstance(spec, Rows):
        are_rows = all(len(level) == 1 for level in cells)
        return (
            1
            if are_rows and (len(cells) == 1 if spec.count is None else sum(map(math.prod, cells)) == spec.count)
            else None
        )
    count = spec.anchors_per_cell
    if cells == [(count * sum(map(math.prod, spec.sizes)),)]:
        return 1
    if len(cells) != len(spec.sizes):
        return None
    pairs = list(zip(cells, map(tuple, spec.sizes), strict=True))
    if all(level in (size, (math.prod(size),)) for level, size in pairs):
        return count
    with_anchors = [(level, (count, *size) if spec.anchors_first else (*size, count)) for level, size in pairs]
    return 1 if all(level in (size, (math.prod(size),)) for level, size in with_anchors) else None


def _reading(spec: Rows | Maps, shapes: Sequence[Shape], axis: int, batched: bool) -> Reading | None:
    whole = [shape if batched else (1, *shape) for shape in shapes]
    if any(len(shape) < 3 for shape in whole) or not whole or len({(shape[0], shape[axis]) for shape in whole}) > 1:
        return None
    cells, columns = [shape[1:-1] if axis == LAST else shape[2:] for shape in whole], whole[0][axis]
    per_cell = _rows_per_cell(spec, cells)
    if per_cell is None:
        return None
    known, has_rest = sum(width or 0 for width in spec.parts.values()), None in spec.parts.values()
    width = columns // per_cell if has_rest else known
    fits = width > known if has_rest else True
    if not fits or not (columns >= per_cell * width if spec.padded else columns == per_cell * width):
        return None
    return Reading(axis, batched, whole[0][0], per_cell * sum(map(math.prod, cells)), width, per_cell)


def _readings(spec: Rows | Maps, shapes: Sequence[Shape]) -> list[Reading]:
    for batched in (True, False) if isinstance(spec, Maps) else (True,):
        found = (_reading(spec, shapes, axis, batched) for axis in allowed_axes(spec.layout))
        if fitting := [reading for reading in found if reading]:
            return fitting
    return []


def _misfit(name: str, spec: Rows | Maps, shapes: Sequence[Shape], hint: str, rows: int | None = None) -> InputError:
    per_cell = spec.anchors_per_cell if isinstance(spec, Maps) else 1
    columns = "K" if None in spec.parts.values() else per_cell * sum(width or 0 for width in spec.parts.values())
    levels: Sequence[Sequence[Any]] = [(rows or getattr(spec, "count", None) or "N",)]
    if isinstance(spec, Maps):
        is_joined = len(shapes) == 1 < len(spec.sizes) and per_cell == 1
        levels = [(sum(map(math.prod, spec.sizes)),)] if is_joined else spec.sizes
    elif len(shapes) > 1 and spec.count is None:
        return InputError(f"{name} must be one tensor, got a list of shapes {listed(shapes)}{hint}")
    forms = (
        listed([("B", *cells, columns) if axis == LAST else ("B", columns, *cells) for cells in levels])
        for axis in allowed_axes(spec.layout)
    )
    expected = f"be a list of {len(levels)} tensors of shapes" if len(levels) > 1 else "have shape"
    return InputError(f"{name} must {expected} {' or '.join(forms)}, got {listed(shapes)}{hint}")


def _ambiguous(name: str, shapes: Sequence[Shape]) -> InputError:
    return InputError(
        f"{name} of shape {listed(shapes)} fits with its columns first or last: "
        'say which, with layout="channels_first" or "channels_last"'
    )


def readings_of(
    specs: Mapping[str, Rows | Maps], shapes: Mapping[str, Sequence[Shape]], hints: Mapping[str, str]
) -> dict[str, Reading]:
    """The reading of each argument. One that fits either way follows another that does not."""
    fitting = {name: _readings(spec, shapes[name]) for name, spec in specs.items()}
    counts = ({reading.rows for reading in readings} for readings in fitting.values())
    rows = next((count.pop() for count in counts if len(count) == 1), None)
    for name, readings in fitting.items():
        readings[:] = [reading for reading in readings if rows in (None, reading.rows)]
        if not readings:
            raise _misfit(name, specs[name], shapes[name], hints.get(name, ""), rows)
    if len({readings[0].images for readings in fitting.values()}) > 1:
        came = "; ".join(f"{name} {listed(shapes[name])}" for name in specs)
        raise InputError(f"all tensors must have the same batch size, got {came}")
    clear = [readings[0].column_axis for readings in fitting.values() if len(readings) == 1]
    if not clear:
        raise _ambiguous(first := next(iter(specs)), shapes[first])
    return {
        name: readings[0] if len(readings) == 1 else next(each for each in readings if each.column_axis == clear[0])
        for name, readings in fitting.items()
    }


def prototype_axis(
    name: str, shapes: Sequence[Shape], images: int, count: int, size: tuple[int, int], layout: Any
) -> int:
    """The axis, counted from the end, on which prototypes have their `count` channels."""
    shape = shapes[0] if len(shapes[0]) != 3 else (1, *shapes[0])
    fitting = [axis for axis in (-3, -1) if len(shapes) == 1 and len(shape) == 4 and shape[axis] == count]
    if not fitting or shape[0] != images or 0 in shape[1:]:
        raise InputError(
            f"{name} must have shape [{images}, {count}, h, w] or [{images}, h, w, {count}], got {listed(shapes)}"
        )
    if len(fitting) > 1:  # a map covers the input, so it has the input's proportions
        sides = {-3: shape[2:], -1: shape[1:3]}
        proportional = [axis for axis in fitting if sides[axis][0] * size[1] == sides[axis][1] * size[0]]
        fitting = (
            proportional if len(proportional) == 1 else [-1 if axis == LAST else -3 for axis in allowed_axes(layout)]
        )
    if len(fitting) > 1:
        raise _ambiguous(name, shapes)
    return fitting[0]
