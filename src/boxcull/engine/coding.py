"""Box coding of whole arrays."""

import math

import numpy as np

from boxcull import inputs, kernels
from boxcull.kernels.settings import LANES, Coding

#: Weights that change nothing, in each working precision.
UNIT_WEIGHTS = {np.dtype(real): np.ones((1, 4), real) for real in (np.float32, np.float64)}


def _rows(array: np.ndarray, real: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(array, real).reshape(-1, 4)


def code(
    shape: tuple[int, ...],
    source: np.ndarray,
    anchors: np.ndarray,
    weights: np.ndarray,
    coding: Coding,
    *,
    encode: bool = False,
    source_repeat: int = 1,
    anchor_repeat: int = 1,
) -> np.ndarray:
    """Decode deltas, or encode boxes, into an array of `shape`, in the precision of `source`.

    Each input is a run of 4-vectors, which is cycled through, with each one used `repeat` times in a row.
    """
    inputs.check_size("the result", math.prod(shape))
    real = source.dtype
    out = np.empty(shape, real)
    if out.size:
        kernel = kernels.decode.encode[real] if encode else kernels.decode.decode[real, real]
        kernel(
            _rows(source, real),
            source_repeat,
            _rows(anchors, real),
            _rows(weights, real),
            anchor_repeat,
            coding,
            out.reshape(-1, 4),
        )
    return out


def decode_rows(
    deltas: np.ndarray, anchors: np.ndarray, weights: np.ndarray, coding: Coding, real: np.dtype
) -> np.ndarray:
    """`code` for packed [M, 4] inputs of one type, with corners rounded to `real`."""
    out = np.empty(deltas.shape, real)
    kernels.decode.decode[deltas.dtype, real](deltas, 1, anchors, weights, 1, coding, out)
    return out


def reformat(
    boxes: np.ndarray, in_format: int, out_format: int, swap_axes: bool, size: tuple[float, float] = (0.0, 0.0)
) -> np.ndarray:
    """A new array of upright `boxes` [..., 4] in another format, clipped if a `size` is given."""
    numbers = np.ascontiguousarray(boxes).ravel()
    whole = len(numbers) - len(numbers) % (4 * LANES)
    out, tail = np.empty(whole + 4 * LANES, boxes.dtype), np.zeros(4 * LANES, boxes.dtype)
    tail[: len(numbers) - whole] = numbers[whole:]
    for source, target in ((numbers[:whole], out), (tail, out[whole:])):
        kernels.columns.reformat[boxes.dtype](source, in_format, out_format, swap_axes, size[1], size[0], target)
    return out[: len(numbers)].reshape(boxes.shape)


def new_logits(columns: int, count: int, real: np.dtype) -> np.ndarray:
    """Room for the input of `decode_distances`."""
    return np.zeros((columns, count + -count % LANES), real)


def decode_distances(logits: np.ndarray, bin_weights: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Corners from `new_logits` [4 * bins, M or more] and packed cells [M, 4], as x, y, x stride, y stride."""
    out = np.empty((logits.shape[1], 4), logits.dtype)
    count = len(cells)
    out[:count], out[count:] = cells, 0
    kernels.decode.decode_distances[logits.dtype](logits, bin_weights, out)
    return out[:count]
