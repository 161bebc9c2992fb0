"""The one full read of a score tensor: for each row, a number that none of its reported scores exceeds.

The read goes in memory order, whichever axis that is. A row that may hold a NaN gets infinity, so
that the select stage always looks at it. `peaks` has a row for each of `images`, and LANES to spare
behind this tensor's rows, which start at `first_row`.
"""

from typing import Any

import numpy as np

from boxcull.kernels.jit import Array, inline, kernel, loop, output, packed, strided
from boxcull.kernels.settings import LANES, NO_COLUMN, SIGMOID, SOFTMAX, Scoring
from boxcull.kernels.simd import Lanes, bits, fetch, largest, load, load_wide, maximum, peak, select, store
from boxcull.kernels.stored import column_affine, fetch_real, real_type, real_values
from boxcull.kernels.vmath import sigmoid

_ROUNDING_MARGIN = 1 + 1e-4  # a rounded activation need not be monotonic


def _signature(stored: Any) -> tuple[Any, ...]:
    return (
        strided(stored, 3),
        packed(np.float32, 2),
        Scoring,
        packed(np.int64, 1),
        int,
        output(real_type(stored), 2),
    )


@inline
def _fetch_column(tensor: Array, affine: Array, column: int, start: int) -> Lanes:
    scale, zero_point = column_affine(affine, column)
    return real_values(fetch(tensor[:, np.uint32(column)], start), scale, zero_point)


@loop
def _activate(tensor: Array, affine: Array, scoring: Scoring, peaks: Array) -> None:
    """Turn each row's largest value into a bound on its reported scores."""
    gated = scoring.gate_column != NO_COLUMN
    for start in range(0, len(tensor), LANES):
        bound = load(peaks, start)
        gate = _fetch_column(tensor, affine, scoring.gate_column, start) if gated else bound * np.nan
        if scoring.activation == SOFTMAX:
            # The best class has at most the share that it would have against the background alone.
            lead = bound - gate
            bound = (sigmoid(lead) * _ROUNDING_MARGIN + 1e-37) + (lead - lead)
        else:
            if scoring.activation == SIGMOID:
                bound = sigmoid(bound) * _ROUNDING_MARGIN + 1e-37
                gate = sigmoid(gate) if gated else gate
            if gated:
                bound = select(gate < 0, np.inf, bound * gate)
        store(peaks, start, select(bound != bound, np.inf, bound))


@loop
def _along_classes(tensor: Array, affine: Array, first: int, end: int, peaks: Array) -> None:
    for row in range(len(tensor)):
        values = tensor[row, :end]
        best = fetch_real(values, affine, end - LANES)
        for start in range(first, end - LANES, LANES):
            best = peak(fetch_real(values, affine, start), best)
        peaks[row] = np.nan if bits(best != best) else largest(best)


@loop
def _along_rows(tensor: Array, affine: Array, first: int, end: int, peaks: Array) -> None:
    last = end - 1
    for start in range(0, len(tensor), LANES):
        store(peaks, start, _fetch_column(tensor, affine, last, start))
    for column in range(first, last, 4):  # four columns a pass, to load and store the peaks less often
        for start in range(0, len(tensor), LANES):
            best = load(peaks, start)
            for step in range(4):
                best = peak(_fetch_column(tensor, affine, min(column + step, last), start), best)
            store(peaks, start, best)


@kernel(_signature)
def real_peaks(values: Array, affine: Array, scoring: Scoring, images: Array, first_row: int, peaks: Array) -> None:
    """For any type, quantisation and strides."""
    first, end = scoring.first_column, scoring.first_column + scoring.classes
    for slot in range(len(images)):
        tensor, own = values[images[slot]], peaks[slot, first_row:]
        if values.strides[1] != values.itemsize and scoring.classes >= LANES:
            _along_classes(tensor, affine, first, end, own)
        else:
            _along_rows(tensor, affine, first, end, own)
        _activate(tensor, affine, scoring, own)


@loop
def _integers_along_classes(tensor: Array, first: int, end: int, best: Array) -> None:
    width = max(LANES, 64 // tensor.itemsize)
    for row in range(len(tensor)):
        if end - first >= width:
            wide = maximum(load_wide(tensor, (row, first)), load_wide(tensor, (row, end - width)))
            for start in range(first + width, end - width, width):
                wide = maximum(load_wide(tensor, (row, start)), wide)
            best[row] = largest(wide)
        else:
            narrow = load(tensor, (row, end - LANES))
            for start in range(first, end - LANES, LANES):
                narrow = maximum(load(tensor, (row, start)), narrow)
            best[row] = largest(narrow)


@loop
def _integers_along_rows(tensor: Array, first: int, end: int, best: Array) -> None:
    width = max(LANES, 64 // tensor.itemsize)
    rows, last = len(tensor), end - 1
    for column in range(first, end, 8):
        for next_row in range(0, rows, width):
            start = min(next_row, rows - width)  # the last vector overlaps the one before it
            wide = load_wide(best, start) if column > first else load_wide(tensor[:, first], start)
            for step in range(8):
                wide = maximum(load_wide(tensor[:, np.uint32(min(column + step, last))], start), wide)
            store(best, start, wide)


@kernel(_signature)
def integer_peaks(values: Array, affine: Array, scoring: Scoring, images: Array, first_row: int, peaks: Array) -> None:
    """For integers with one scale, which are compared as they are stored.

    Needs at least LANES adjacent classes, or else at least 64 adjacent rows.
    """
    first, end = scoring.first_column, scoring.first_column + scoring.classes
    scale, zero_point = column_affine(affine, 0)
    rows = values.shape[1]
    best = np.empty(rows + LANES, values.dtype)
    for slot in range(len(images)):
        tensor, own = values[images[slot]], peaks[slot, first_row:]
        if values.strides[2] == values.itemsize and scoring.classes >= LANES:
            _integers_along_classes(tensor, first, end, best)
        else:
            _integers_along_rows(tensor, first, end, best)
        for start in range(0, rows, LANES):
            store(own, start, real_values(load(best, start), scale, zero_point))
        _activate(tensor, affine, scoring, own)
