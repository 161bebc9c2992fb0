"""The one full read of a score tensor: for each row, a number that none of its reported scores exceeds.

The read goes in memory order, whichever axis that is. A row that may hold a NaN gets infinity, so
that the select stage always looks at it. A row that passes none of the `thresholds` may get any lower number.
`peaks` has a row for each of `images`, and LANES to spare behind this tensor's rows, which start at `first_row`.
"""

from typing import Any

import numpy as np

from boxcull.kernels.access import load, load_boxes, load_wide, store
from boxcull.kernels.jit import Array, Real, inline, kernel, loop, output, packed, strided
from boxcull.kernels.memory import empty, prefetch
from boxcull.kernels.settings import LANES, NO_ACTIVATION, NO_COLUMN, SIGMOID, SOFTMAX, Scoring
from boxcull.kernels.simd import Lanes, bits, convert, largest, maximum, minimum, select, splat
from boxcull.kernels.stored import (
    as_sortable,
    column_affine,
    fetch_column,
    fetch_real,
    from_sortable,
    real_type,
    real_values,
)
from boxcull.kernels.threshold import lowest_logit, lowest_threshold
from boxcull.kernels.vmath import sigmoid

_ROUNDING_MARGIN = 1 + 1e-4  # a rounded activation need not be monotonic


def _signature(stored: Any) -> tuple[Any, ...]:
    tensor = strided(stored, 3), packed(np.float32, 2)
    return *tensor, Scoring, packed(np.float64, 1), packed(np.int64, 1), int, output(real_type(stored), 2)


@inline
def _started(values: Lanes) -> Any:
    return values, values


@inline
def _running(state: Any, values: Lanes) -> Any:
    """One more step of a running maximum and sum. A maximum may lose a NaN, but a sum keeps it."""
    return maximum(values, state[0]), state[1] + values


@inline
def _peak(state: Any) -> Lanes:
    return select(state[1] != state[1], np.inf, state[0])


@inline
def _are_hopeless(best: Lanes, gate: Lanes, logit: Real) -> bool:
    """Whether in every lane one of the two logits is too low, and neither may be a NaN. That spares the sigmoids."""
    return bits((minimum(best, gate) < logit) & (best < np.inf)) == 2**LANES - 1


@loop
def _activate(tensor: Array, affine: Array, scoring: Scoring, thresholds: Array, peaks: Array) -> None:
    """Turn each row's largest value into a bound on its reported scores."""
    gated = scoring.gate_column != NO_COLUMN
    if not gated and scoring.activation == NO_ACTIVATION:
        return
    logit = lowest_logit(lowest_threshold(thresholds, peaks))
    for start in range(0, len(tensor), LANES):
        bound = load(peaks, start)
        gate = fetch_column(tensor, affine, scoring.gate_column, start) if gated else bound * np.nan
        unbounded = bound == np.inf
        if scoring.activation == SIGMOID and _are_hopeless(bound, gate if gated else bound, logit):
            store(peaks, start, splat(convert(-np.inf, peaks)))
            continue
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
        store(peaks, start, select(unbounded | (bound != bound), np.inf, bound))


@inline
def _largest_of_fours(flat: Array, at: int) -> Lanes:
    a, b, c, d = load_boxes(flat, at)
    return maximum(maximum(a, b), maximum(c, d))


@inline
def _fold(vectors: Array) -> Lanes:
    """The largest lane of each of LANES vectors, in half the steps that one at a time would take."""
    for quarter in range(4):
        store(vectors, quarter * LANES, _largest_of_fours(vectors, quarter * 4 * LANES))
    return _largest_of_fours(vectors, 0)


@loop
def _floats_along_classes(tensor: Array, first: int, end: int, peaks: Array, vectors: Array) -> None:
    gaps = tensor.strides[0] > 2 * end * tensor.itemsize  # the processor would not foresee such reads
    for block in range(0, len(tensor), LANES):
        for lane in range(min(LANES, len(tensor) - block)):
            row = np.uint32(block + lane)
            for start in range(0, (end + LANES) * gaps, LANES):
                prefetch(tensor, (np.uint32(min(block + lane + LANES, len(tensor) - 1)), min(start, end - 1)))
            state = _started(load(tensor, (row, end - LANES)))
            for start in range(first, end - LANES, LANES):
                state = _running(state, load(tensor, (row, start)))
            store(vectors, lane * LANES, _peak(state))
        store(peaks, block, _fold(vectors))


@loop
def _integers_along_classes(tensor: Array, first: int, end: int, best: Array) -> None:
    width = max(LANES, 64 // tensor.itemsize)
    for row in range(len(tensor)):
        if end - first >= width:
            wide = maximum(
                as_sortable(load_wide(tensor, (row, first))), as_sortable(load_wide(tensor, (row, end - width)))
            )
            for start in range(first + width, end - width, width):
                wide = maximum(as_sortable(load_wide(tensor, (row, start))), wide)
            best[row] = largest(wide)
        else:
            narrow = as_sortable(load(tensor, (row, end - LANES)))
            for start in range(first, end - LANES, LANES):
                narrow = maximum(as_sortable(load(tensor, (row, start))), narrow)
            best[row] = largest(narrow)


@loop
def _along_rows(tensor: Array, first: int, end: int, best: Array) -> None:
    width = max(LANES, 64 // tensor.itemsize)
    rows, last = len(tensor), end - 1
    for column in range(first, end, 8):  # eight columns a pass, to load and store the result less often
        for next_row in range(0, rows, width):
            start = min(next_row, rows - width)  # the last vector overlaps the one before it
            so_far = load_wide(best, start) if column > first else as_sortable(load_wide(tensor[:, first], start))
            state = _started(so_far)
            for step in range(8):
                stored = load_wide(tensor[:, np.uint32(min(column + step, last))], start)
                state = _running(state, as_sortable(stored))
            store(best, start, _peak(state))


@inline
def _classes_are_adjacent(values: Array, scoring: Scoring) -> bool:
    return values.strides[2] == values.itemsize and scoring.classes >= LANES


@kernel(lambda real: _signature(real))
def float_peaks(
    values: Array, affine: Array, scoring: Scoring, thresholds: Array, images: Array, first_row: int, peaks: Array
) -> None:
    """For float32 and float64 with at least LANES adjacent classes, or else at least 64 adjacent rows."""
    first, end = scoring.first_column, scoring.first_column + scoring.classes
    vectors = empty(LANES * LANES, values)
    for slot in range(len(images)):
        tensor, own = values[images[slot]], peaks[slot, first_row:]
        if _classes_are_adjacent(values, scoring):
            _floats_along_classes(tensor, first, end, own, vectors)
        else:
            _along_rows(tensor, first, end, own)
        _activate(tensor, affine, scoring, thresholds, own)


@kernel(lambda integer: _signature(integer))
def integer_peaks(
    values: Array, affine: Array, scoring: Scoring, thresholds: Array, images: Array, first_row: int, peaks: Array
) -> None:
    """The same for integers with one scale and for the bits of float16, which are compared without widening."""
    first, end = scoring.first_column, scoring.first_column + scoring.classes
    scale, zero_point = column_affine(affine, 0)
    rows = values.shape[1]
    best = empty(rows + LANES, values)
    for slot in range(len(images)):
        tensor, own = values[images[slot]], peaks[slot, first_row:]
        if _classes_are_adjacent(values, scoring):
            _integers_along_classes(tensor, first, end, best)
        else:
            _along_rows(tensor, first, end, best)
        for start in range(0, rows, LANES):
            store(own, start, _peak(_started(real_values(from_sortable(load(best, start)), scale, zero_point))))
        _activate(tensor, affine, scoring, thresholds, own)


@loop
def _any_along_classes(tensor: Array, affine: Array, first: int, end: int, peaks: Array) -> None:
    for row in range(len(tensor)):
        values = tensor[row, :end]
        state = _started(fetch_real(values, affine, end - LANES))
        for start in range(first, end - LANES, LANES):
            state = _running(state, fetch_real(values, affine, start))
        peaks[row] = largest(_peak(state))


@loop
def _any_along_rows(tensor: Array, affine: Array, first: int, end: int, peaks: Array) -> None:
    for column in range(first, end):
        for start in range(0, len(tensor), LANES):
            real = fetch_column(tensor, affine, column, start)
            store(peaks, start, _peak(_running(_started(load(peaks, start) if column > first else real), real)))


@kernel(_signature)
def any_peaks(
    values: Array, affine: Array, scoring: Scoring, thresholds: Array, images: Array, first_row: int, peaks: Array
) -> None:
    """For any type, quantisation and strides."""
    first, end = scoring.first_column, scoring.first_column + scoring.classes
    for slot in range(len(images)):
        tensor, own = values[images[slot]], peaks[slot, first_row:]
        if values.strides[1] != values.itemsize and scoring.classes >= LANES:
            _any_along_classes(tensor, affine, first, end, own)
        else:
            _any_along_rows(tensor, affine, first, end, own)
        _activate(tensor, affine, scoring, thresholds, own)
