"""Where the tiles lie."""

import math
from typing import Any

import numpy as np

from boxcull._checks import inputs, options
from boxcull._checks.arrays import INT64, ArrayLike, as_array
from boxcull.errors import InputError

MAX_TILES = 10_000_000
USUAL_OVERLAP = 0.2


def plan(
    image_size: tuple[int, int] | int, tile_size: tuple[int, int] | int, overlap: float = USUAL_OVERLAP
) -> np.ndarray:
    """The fewest windows that cover an image, evenly spread: int64 [T, 4] as x1, y1, x2, y2, row by row.

    All have `tile_size`, unless the image is smaller, and none leaves the image.

    Args:
        image_size, tile_size: (height, width), or one number for a square.
        overlap: the least that neighbours share: a fraction of the tile if below 1, else whole pixels.
    """
    image, tile = options.image_size("image_size", image_size), options.image_size("tile_size", tile_size)
    shared = options.number("overlap", overlap, 0)
    if shared >= 1 and not (shared < min(tile) and shared.is_integer()):
        raise InputError(f"overlap must be a fraction below 1, or whole pixels below {min(tile)}; got {shared:g}")
    steps = [side - min(round(shared if shared >= 1 else shared * side), side - 1) for side in tile]
    spans = [max(whole - side, 0) for whole, side in zip(image, tile, strict=True)]
    gaps = [-(-span // step) for span, step in zip(spans, steps, strict=True)]
    inputs.check_size("the plan", math.prod(count + 1 for count in gaps), MAX_TILES, "tiles")
    ys, xs = (
        np.arange(count + 1, dtype=INT64) * span // max(count, 1) for span, count in zip(spans, gaps, strict=True)
    )
    corners = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
    return np.hstack((corners, corners + np.minimum(image, tile)[::-1]))


def window_list(name: str, value: ArrayLike) -> np.ndarray:
    """int64 [T, 4]."""
    given: Any = as_array(name, value)
    if given.ndim != 2 or given.shape[1] != 4 or not len(given):
        raise inputs.wrong_shape(name, "[T, 4], with at least one row", given.shape)
    inputs.check_size(name, len(given), MAX_TILES, "tiles")
    whole = (given == given.round()) & (given >= 0) & (given <= np.float64(options.NO_LIMIT))
    if not (valid := whole.all(axis=1) & (given[:, 2:] > given[:, :2]).all(axis=1)).all():
        raise InputError(
            f"{name} must be whole pixels x1, y1, x2, y2 with 0 <= x1 < x2 and 0 <= y1 < y2, "
            f"got {given[valid.argmin()].tolist()} in row {valid.argmin()}"
        )
    return given.astype(INT64)
