"""The select stage for score tensors: a second look at the rows whose peak is high enough.

Only here are scores dequantised and activated. Candidates come out in a table of image, row and
label, in that order, beside an array of their scores.
"""

from typing import Any

import numpy as np

from boxcull.kernels.access import load, store
from boxcull.kernels.jit import Array, Real, inline, kernel, loop, output, packed, stage, strided
from boxcull.kernels.memory import empty, returned
from boxcull.kernels.report import report_block, report_row
from boxcull.kernels.settings import DROP, IMAGE, LABEL, LANES, MAX_CANDIDATES, RAISE, ROW, SOFTMAX, Scoring
from boxcull.kernels.simd import bits, convert, lane_numbers, largest, lowest_bit, maximum, splat
from boxcull.kernels.stored import real_type
from boxcull.kernels.threshold import lowest_logit, lowest_passing, raised_floor

_MET_NAN = -1  # in place of a count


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


@inline
def _take_from_row(
    reported: Array,
    floors: Array,
    cut: Real,
    scoring: Scoring,
    image: int,
    row: int,
    table: Array,
    scores: Array,
    count: int,
) -> int:
    """Add a row's candidates, from all its scores. Returns the new count."""
    if scoring.multi_label:
        for start in range(0, scoring.classes, LANES):
            some = load(reported, start)
            passing = bits((some >= load(floors, start)) & (some >= cut))
            while passing:
                label = np.uint32(start + lowest_bit(passing))
                passing &= passing - 1
                count = _append(table, scores, count, image, row, label, reported[label])
        return count
    label = np.uint32(_best_class(reported, scoring.classes))
    _append(table, scores, count, image, row, label, reported[label])
    return count + ((reported[label] >= floors[label]) & (reported[label] >= cut))


@inline
def _take_from_lane(
    reported: Array,
    labels: Array,
    floors: Array,
    cut: Real,
    scoring: Scoring,
    image: int,
    row: int,
    table: Array,
    scores: Array,
    count: int,
) -> int:
    """The same from the row's lane of `report_block`, which starts at `reported[0]`."""
    first, best = count, convert(-np.inf, cut)
    for i in range(len(labels)):
        label, score = np.uint32(labels[i]), reported[np.uint32(i * LANES)]
        passes = (score >= floors[label]) & (score >= cut)
        if scoring.multi_label:
            _append(table, scores, count, image, row, label, score)
            count += passes
        elif score > best or i == 0:
            _append(table, scores, first, image, row, label, score)
            best, count = score, first + passes
    return count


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
    labels: Array,
    resume: int,
    table: Array,
    scores: Array,
    count: int,
) -> tuple[int, int]:
    """Add the candidates of rows from `resume` on, until the table is full or a NaN must be reported.

    Returns the row that it stopped before, and the new count or _MET_NAN.
    """
    room = len(scores) - (scoring.classes if scoring.multi_label else 1) - 1
    # Where rows lie side by side, a vector of them costs no more to read than one.
    by_blocks = tensor.strides[0] == tensor.itemsize and scoring.activation != SOFTMAX
    logit = lowest_logit(cut)
    for block in range(resume, len(tensor), LANES):
        bounds = load(peaks, block)
        looks = bits((bounds >= cut) & (lane_numbers() < len(tensor) - block))
        if not looks:
            continue
        suspects = looks & bits(bounds == np.inf)
        whole_block = by_blocks and not suspects and block + LANES <= len(tensor)
        listed = report_block(tensor, affine, scoring, block, looks, cut, logit, labels, reported) if whole_block else 0
        while looks:
            lane = lowest_bit(looks)
            looks &= looks - 1
            if count > room:
                return block + lane, count
            row = first_row + block + lane
            if whole_block:
                count = _take_from_lane(
                    reported[lane:], labels[:listed], floors, cut, scoring, image, row, table, scores, count
                )
                continue
            report_row(tensor[np.uint32(block + lane)], affine, scoring, reported)
            if suspects >> lane & 1 and _has_deciding_nan(reported, floors, scoring):
                if scoring.on_invalid == RAISE:
                    return block + lane, _MET_NAN
                if scoring.on_invalid == DROP:
                    continue
            count = _take_from_row(reported, floors, cut, scoring, image, row, table, scores, count)
    return len(tensor), count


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
    floors = empty(scoring.classes + LANES, like)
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
    reported, labels = empty(scoring.classes * LANES, peaks), empty(scoring.classes, np.int32)
    capacity = 1024 + scoring.classes
    table, scores = empty((capacity, 3), np.int64), empty(capacity, peaks)
    count = 0
    for slot in range(len(images)):
        image, first = images[slot], count
        cut = max(cuts[slot], lowest) if first_row else raised_floor(peaks[slot, :-LANES], lowest, wanted)
        tensor, own = values[image], peaks[slot, first_row:]
        row = np.int64(0)
        while row < len(tensor):
            row, count = _select_rows(
                tensor,
                affine,
                scoring,
                image,
                first_row,
                own,
                floors,
                cut,
                reported,
                labels,
                row,
                table,
                scores,
                count,
            )
            if count == _MET_NAN or count - first > MAX_CANDIDATES:
                return returned(table), returned(scores), image, first_row + row if count == _MET_NAN else -1
            higher = raised_floor(scores[first:count], cut, wanted + wanted // 4)
            if higher > cut:
                cut = higher
                count = first + _copy_reaching(
                    table[first:count], scores[first:count], cut, table[first:], scores[first:]
                )
            if row < len(tensor) and 2 * (count + scoring.classes) > capacity:
                capacity *= 4 if capacity < 2**20 else 2
                larger = empty((capacity, 3), np.int64), empty(capacity, peaks)
                _copy_reaching(table[:count], scores[:count], convert(-np.inf, cut), *larger)
                table, scores = larger
        cuts[slot] = cut if cut > lowest else -np.inf
    return returned(table[:count]), returned(scores[:count]), -1, -1
