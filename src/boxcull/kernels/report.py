"""Class scores as the user will see them: dequantised, activated and gated. Only candidates' rows come here."""

import numpy as np

from boxcull.kernels.access import load, store
from boxcull.kernels.jit import Array, Real, inline
from boxcull.kernels.memory import prefetch
from boxcull.kernels.settings import LANES, NO_COLUMN, SIGMOID, SOFTMAX, Scoring
from boxcull.kernels.simd import (
    Lanes,
    as_mask,
    bits,
    convert,
    lane_numbers,
    largest,
    maximum,
    select,
    shaped_like,
    splat,
    total,
)
from boxcull.kernels.stored import column_affine, fetch_column, fetch_real, real_value, real_values
from boxcull.kernels.vmath import exp, sigmoid

_STREAMS_FORESEEN = 256  # with more classes than this, the tensor has left the cache by the second look


@inline
def _softmax(reported: Array, classes: int, background: Real) -> None:
    highest = splat(background)
    for start in range(0, classes, LANES):
        highest = maximum(load(reported, start), highest)
    shift = largest(highest)
    sums = select(lane_numbers() == 0, exp(splat(background) - shift), 0)
    for start in range(0, classes, LANES):
        weights = exp(load(reported, start) - shift)
        store(reported, start, weights)
        sums = sums + select(lane_numbers() < classes - start, weights, 0)
    denominator = total(sums)
    for start in range(0, classes, LANES):
        store(reported, start, load(reported, start) / denominator)


@inline
def _activated(values: Lanes, scoring: Scoring) -> Lanes:
    return sigmoid(values) if scoring.activation == SIGMOID else values


@inline
def report_row(row: Array, affine: Array, scoring: Scoring, reported: Array) -> None:
    """Write all of one row's scores. The last is repeated to the end of its vector."""
    gate = convert(-np.inf if scoring.activation == SOFTMAX else 1, reported)
    if scoring.gate_column != NO_COLUMN:
        gate = shaped_like(_activated(splat(real_value(row, affine, scoring.gate_column)), scoring), gate)
    columns = row[: scoring.first_column + scoring.classes]
    for start in range(0, scoring.classes, LANES):
        scores = _activated(fetch_real(columns, affine, scoring.first_column + start), scoring)
        store(reported, start, scores if scoring.activation == SOFTMAX else scores * gate)
    if scoring.activation == SOFTMAX:
        _softmax(reported, scoring.classes, gate)


@inline
def _list_reaching(
    columns: Array, block: int, affine: Array, first: int, varies: bool, factor: Lanes, least: Lanes, labels: Array
) -> int:
    """List the columns in which a lane of the block, times `factor`, reaches `least`. Returns their number."""
    scale, zero_point = column_affine(affine, first)
    count = 0
    for label in range(len(columns)):
        if varies:
            scale, zero_point = column_affine(affine, first + label)
        if bits(real_values(load(columns, (label, block)), scale, zero_point) * factor >= least):
            labels[np.uint32(count)] = label
            count += 1
    return count


@inline
def report_block(
    tensor: Array,
    affine: Array,
    scoring: Scoring,
    block: int,
    looks: int,
    cut: Real,
    logit: Real,
    labels: Array,
    reported: Array,
) -> int:
    """For LANES rows that lie side by side, not under SOFTMAX: the classes that matter to one of the `looks`.

    Lists those with a score that may reach `cut`, writes a vector of scores for each, and returns their number.
    """
    gate = splat(convert(1, reported))
    if scoring.gate_column != NO_COLUMN:
        gate = _activated(fetch_column(tensor, affine, scoring.gate_column, block), scoring)
    first = scoring.first_column
    columns = tensor.T[first : first + scoring.classes]
    if scoring.classes > _STREAMS_FORESEEN:
        for label in range(scoring.classes):
            prefetch(columns, (label, min(block + 2 * LANES, len(tensor) - 1)))
    factor = splat(convert(1, reported)) if scoring.activation == SIGMOID else gate
    least = select(as_mask(looks), splat(logit if scoring.activation == SIGMOID else cut), np.nan)
    if affine.shape[1] == 1:  # a loop of its own, with the one scale in a register, takes half the time
        count = _list_reaching(columns, block, affine, first, False, factor, least, labels)
    else:
        count = _list_reaching(columns, block, affine, first, True, factor, least, labels)
    for i in range(count):
        scale, zero_point = column_affine(affine, first + labels[i])
        scores = real_values(load(columns, (labels[i], block)), scale, zero_point)
        store(reported, i * LANES, _activated(scores, scoring) * gate)
    return count
