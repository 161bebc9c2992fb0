"""The select stage for score tensors: a second look at the rows whose peak is high enough.

Only here are scores dequantised and activated. Candidates come out in a table of image, row and
label, in that order, beside an array of their scores.
"""

from typing import Any

import numpy as np

from boxcull.kernels.jit import Array, Real, inline, kernel, loop, output, packed, stage, strided
from boxcull.kernels.settings import (
    DROP,
    IMAGE,
    LABEL,
    LANES,
    MAX_CANDIDATES,
    NO_COLUMN,
    RAISE,
    ROW,
    SIGMOID,
    SOFTMAX,
    Scoring,
)
from boxcull.kernels.simd import (
    bits,
    convert,
    first_lane,
    lane_numbers,
    largest,
    load,
    lowest_bit,
    maximum,
    select,
    splat,
    store,
    total,
)
from boxcull.kernels.stored import fetch_real, real_type, real_value
from boxcull.kernels.threshold import lowest_passing, raised_floor
from boxcull.kernels.vmath import exp, sigmoid

_PAIRS_PER_WANTED_ROW = 2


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
def _report(row: Array, affine: Array, scoring: Scoring, reported: Array) -> None:
    """Write a row's class scores as the user will see them."""
    gated = scoring.gate_column != NO_COLUMN
    gate = convert(-np.inf if scoring.activation == SOFTMAX else 1, reported)
    if gated:
        gate = real_value(row, affine, scoring.gate_column)
        if scoring.activation == SIGMOID:
            gate = first_lane(sigmoid(splat(gate)))
    columns = row[: scoring.first_column + scoring.classes]
    for start in range(0, scoring.classes, LANES):
        scores = fetch_real(columns, affine, scoring.first_column + start)
        if scoring.activation == SIGMOID:
            scores = sigmoid(scores)
        store(reported, start, scores if scoring.activation == SOFTMAX else scores * gate)
    if scoring.activation == SOFTMAX:
        _softmax(reported, scoring.classes, gate)


@inline
def _has_deciding_nan(reported: Array, floors: Array, scoring: Scoring) -> bool:
    """A class that is left out, and so has a NaN floor, decides nothing unless classes compete."""
    found = 0
    for start in range(0, scoring.classes, LANES):
        scores, floor = load(reported, start), load(floors, start)
        found |= bits(scores != scores) & (bits(floor == floor) if scoring.multi_label else -1)
    return found != 0


@inline
def _best_class(reported: Array, classes: int) -> int:
    highest = splat(convert(-np.inf, reported))
    for start in range(0, classes, LANES):
        highest = maximum(load(reported, start), highest)
    best = largest(highest)
    label = 0
    for start in range((classes - 1) // LANES * LANES, -1, -LANES):  # backwards, so the lowest class wins
        equal = bits(load(reported, start) == best)
        label = start + lowest_bit(equal | 1 << LANES) if equal else label
    return label


@inline
def _append(table: Array, scores: Array, count: int, image: int, row: int, label: int, score: Real) -> int:
    at = np.uint64(count)
    table[at, IMAGE], table[at, ROW], table[at, LABEL] = image, row, label
    scores[at] = score
    return count + 1


@loop
def _select_rows(
    tensor: Array,
    affine: Array,
    scoring: Scoring,
    image: int,
    first_row: int,
    peaks: Array,
    floors: Array,
    cut: Real,
    reported: Array,
    resume: int,
    table: Array,
    scores: Array,
    count: int,
) -> tuple[int, int, bool]:
    """Add the candidates of rows from `resume` on, until the table is full or a NaN must be reported.

    Returns the row that it stopped before, the new count, and whether a NaN stopped it.
    """
    room = len(scores) - (scoring.classes if scoring.multi_label else 1)
    for block in range(resume, len(tensor), LANES):
        looks = bits((load(peaks, block) >= cut) & (lane_numbers() < len(tensor) - block))
        while looks:
            row = block + lowest_bit(looks)
            looks &= looks - 1
            if count > room:
                return row, count, False
            _report(tensor[np.uint32(row)], affine, scoring, reported)
            if peaks[np.uint32(row)] == np.inf and _has_deciding_nan(reported, floors, scoring):
                if scoring.on_invalid == RAISE:
                    return row, count, True
                if scoring.on_invalid == DROP:
                    continue
            if scoring.multi_label:
                for start in range(0, scoring.classes, LANES):
                    some = load(reported, start)
                    passing = bits((some >= load(floors, start)) & (some >= cut))
                    while passing:
                        label = np.uint32(start + lowest_bit(passing))
                        passing &= passing - 1
                        count = _append(table, scores, count, image, first_row + row, label, reported[label])
            else:
                label = np.uint32(_best_class(reported, scoring.classes))
                if reported[label] >= floors[label] and reported[label] >= cut:
                    count = _append(table, scores, count, image, first_row + row, label, reported[label])
    return len(tensor), count, False


@loop
def _copy_reaching(table: Array, scores: Array, cut: Real, to_table: Array, to_scores: Array) -> int:
    count = 0
    for i in range(len(scores)):
        score = scores[i]
        _append(to_table, to_scores, count, table[i, IMAGE], table[i, ROW], table[i, LABEL], score)
        count += score >= cut
    return count


@stage
def _class_floors(thresholds: Array, scoring: Scoring, like: Array) -> tuple[Array, Real]:
    """Each class's floor, padded with NaN to whole vectors, and the lowest of them."""
    floors = np.empty(scoring.classes + LANES, like.dtype)
    floor = lowest_passing(thresholds[0], scoring.inclusive, like)
    lowest = convert(np.inf, like)
    for label in range(scoring.classes):
        if len(thresholds) > 1:
            floor = lowest_passing(thresholds[label], scoring.inclusive, like)
        floors[label] = floor
        lowest = floor if floor < lowest else lowest
    store(floors, scoring.classes, splat(convert(np.nan, like)))
    return floors, lowest


def _signature(stored: Any) -> tuple[Any, ...]:
    real = real_type(stored)
    tensor = strided(stored, 3), packed(np.float32, 2)
    return (
        *tensor,
        Scoring,
        packed(np.float64, 1),
        packed(np.int64, 1),
        int,
        packed(real, 2),
        int,
        output(real, 1),
    )


@kernel(_signature)
def candidates(
    values: Array,
    affine: Array,
    scoring: Scoring,
    thresholds: Array,
    images: Array,
    first_row: int,
    peaks: Array,
    wanted: int,
    cuts: Array,
) -> tuple[Array, Array, int, int]:
    """The candidates of one level. Returns their table and scores, and where it had to stop.

    Where many more than `wanted` would pass, it leaves out those below a cut, which it notes in
    `cuts`; -inf there means that none are left out. Later levels start from the cuts of earlier ones.
    It stops at a NaN, giving image and row, or past MAX_CANDIDATES, giving the image and -1.
    """
    floors, lowest = _class_floors(thresholds, scoring, peaks)
    reported = np.empty(scoring.classes + LANES, peaks.dtype)
    capacity = 1024 + scoring.classes
    table, scores = np.empty((capacity, 3), np.int64), np.empty(capacity, peaks.dtype)
    count = 0
    for slot in range(len(images)):
        image, first = images[slot], count
        cut = max(cuts[slot], lowest) if first_row else raised_floor(peaks[slot, :-LANES], lowest, wanted)
        tensor, own = values[image], peaks[slot, first_row:]
        row = np.int64(0)
        while row < len(tensor):
            row, count, met_nan = _select_rows(
                tensor,
                affine,
                scoring,
                image,
                first_row,
                own,
                floors,
                cut,
                reported,
                row,
                table,
                scores,
                count,
            )
            if met_nan or count - first > MAX_CANDIDATES:
                return table, scores, image, first_row + row if met_nan else -1
            higher = raised_floor(scores[first:count], cut, _PAIRS_PER_WANTED_ROW * wanted)
            if higher > cut:
                cut = higher
                count = first + _copy_reaching(
                    table[first:count], scores[first:count], cut, table[first:], scores[first:]
                )
            if row < len(tensor) and 2 * (count + scoring.classes) > capacity:
                capacity *= 4 if capacity < 2**20 else 2
                larger = np.empty((capacity, 3), np.int64), np.empty(capacity, peaks.dtype)
                _copy_reaching(table[:count], scores[:count], convert(-np.inf, cut), *larger)
                table, scores = larger
        cuts[slot] = cut if cut > lowest else -np.inf
    return table[:count], scores[:count], -1, -1
