"""From the scores of one image to its candidates.

One read gives a bound on each row's best score. Where many more rows pass than are wanted, a cut leaves out the
lower ones. That is exact, since a box's fate depends only on better ones, and the caller lowers a cut that proves
too high.
"""

import numpy as np

from boxcull._engine.settings import (
    GATES,
    MAX_CANDIDATES,
    NO_ACTIVATION,
    SCORES,
    SIGMOID,
    SOFTMAX,
    TOO_MANY_CANDIDATES,
    Scoring,
)
from kernels.arrays import Doubles, Indices, ScoreList
from kernels.heads.fields import Fields, View, Views, affine_of_view, matrix_of, read_cells, row_count, views_of
from kernels.runtime.call import Call, empty, refuse
from kernels.runtime.python import spend
from kernels.scores.activation import peaks_to_bounds
from kernels.scores.candidates import Candidates, Search, add_candidates
from kernels.scores.order import count_up, sort_by_label, sort_by_score
from kernels.scores.peaks import read_peaks
from kernels.scores.reaching import read_reaching_peaks
from kernels.scores.shortcuts import add_best_classes, add_passing_classes
from kernels.scores.threshold import Score, lowest_logit, lowest_passing, raised_floor
from kernels.simd.access import store
from kernels.simd.memory import address_of, flat
from kernels.simd.vector import LANES, convert, is_double, splat
from toolchain.annotations import Array, Real
from toolchain.language import function, inline, shared
from toolchain.tensors import FLOAT32, FLOAT64, INT8, INT16, UINT8, as_tensor

_FIRST_CAPACITY, _MOST_AT_FIRST = 256, 1 << 16
_BOUND_MARGIN = 1e-3  # more than a bound is above its row's best score
_BYTES_IN_CACHE = 1 << 17  # so many are read at a time, if the gates lie between them
_VALUES_AT_A_TIME = 1 << 26


@function
def _with_plain_rows(call: Call, views: Array, image: int, like: Array) -> Array:
    """`views` with one row to a cell. Where rows do not follow each other evenly, their scores are copied."""
    plain = empty(call, len(views), View)
    for at in range(len(views)):
        view = plain[at] = views[at]
        if view.rows_per_cell == 1:
            continue
        rows, width, stride = view.cells * view.rows_per_cell, view.width, view.row_step * view.column_stride
        address, kind, column_stride = view.address + image * view.image_stride, view.kind, view.column_stride
        if view.cell_stride != view.rows_per_cell * stride or view.scale_count > 1:
            copy = empty(call, (rows, width), like)
            read_cells(call, view, image, 0, view.cells, copy)
            address, kind, (stride, column_stride) = (
                address_of(copy),
                FLOAT64 if is_double(like) else FLOAT32,
                copy.strides,
            )
        plain[at] = View(
            address, kind, 0, stride, column_stride, rows, width, width, 0, 1, 0,
            view.first_row, view.scales, view.zero_points, 1,
        )  # fmt: skip
    return plain


@inline
def _class_floors(call: Call, thresholds: Array, scoring: Scoring, like: Array) -> tuple[Array, Real]:
    """Each class's floor, and the lowest of them."""
    floors, lowest = empty(call, scoring.classes + LANES, like), convert(np.inf, like)
    if len(thresholds) == 1:
        floor = lowest_passing(thresholds[0], scoring.inclusive, like)
        for start in range(0, scoring.classes, LANES):
            store(floors, start, splat(floor))
        lowest = floor if floor < lowest else lowest
    else:
        for label in range(scoring.classes):
            floors[label] = floor = lowest_passing(thresholds[label], scoring.inclusive, like)
            lowest = floor if floor < lowest else lowest
    store(floors, scoring.classes, splat(convert(np.nan, like)))
    return floors, lowest


@inline
def _read_gates(call: Call, views: Array, image: int, first_row: int, end_row: int, gates: Array) -> None:
    """`gates` is [rows, 1]."""
    for at in range(len(views)):
        view = views[at]
        first, end = max(first_row, view.first_row), min(end_row, view.first_row + view.cells)
        if first < end:
            read_cells(call, view, image, first - view.first_row, end - first, gates[first:end])


@shared
def start_search(
    call: Call, fields: Fields, image: int, scoring: Scoring, thresholds: Doubles, first_image: int, like: ScoreList
) -> tuple[Search, Views]:
    """Read all of an image's scores. Returns a search without a cut, and the views to look at again."""
    views = _with_plain_rows(call, views_of(fields, SCORES), image, like)
    gate_views, rows = _with_plain_rows(call, views_of(fields, GATES), image, like), row_count(views)
    floors, lowest = _class_floors(call, thresholds, scoring, like)
    bounds, gates = empty(call, rows + LANES, like), empty(call, (rows + LANES if len(gate_views) else 0, 1), like)
    logit = convert(lowest_logit(lowest) if scoring.activation in (SIGMOID, SOFTMAX) else -np.inf, like)
    least = logit if scoring.activation == SIGMOID else convert(-np.inf, like)  # no lower value matters
    if scoring.activation == NO_ACTIVATION and not len(gate_views):
        least = lowest
    for at in range(len(views)):
        view = views[at]
        step = _VALUES_AT_A_TIME // view.width
        if len(gate_views) and abs(view.cell_stride) > abs(view.column_stride):
            step = min(step, _BYTES_IN_CACHE // abs(view.cell_stride))
        step = (step + LANES) & -LANES
        for first_cell in range(0, view.cells, step):
            first, count = view.first_row + first_cell, min(step, view.cells - first_cell)
            spend(call, count * (view.width // 4 + 1))
            values = matrix_of(view, image, first_cell, count, 0, view.width)
            affine = affine_of_view(view, 0, view.width)
            is_per_channel = view.scale_count > 1 and view.kind in (INT8, UINT8, INT16) and not is_double(like)
            if not (is_per_channel and read_reaching_peaks(call, values, affine, least, as_tensor(bounds[first:]))):
                read_peaks(call, values, affine, bounds[first:])
            _read_gates(call, gate_views, image, first, first + count, gates)
            peaks_to_bounds(bounds[first:], flat(gates)[first:], count, scoring.activation, logit)
    return Search(scoring, floors, lowest, bounds, flat(gates), first_image + image), views


@inline
def new_candidates(call: Call, capacity: int, like: Array) -> Candidates:
    return Candidates(empty(call, capacity, np.int32), empty(call, capacity, np.int64), empty(call, capacity, like))


@inline
def first_of(found: Candidates, count: int) -> Candidates:
    return Candidates(found.rows[:count], found.labels[:count], found.scores[:count])


@function
def _copy_reaching(found: Candidates, cut: Real, target: Candidates) -> int:
    count = 0
    for i in range(len(found.rows)):
        at, score = np.uint64(count), found.scores[i]
        target.rows[at], target.labels[at], target.scores[at] = found.rows[i], found.labels[i], score
        count += score >= cut
    return count


@inline
def _first_cut(call: Call, search: Search, bounds: Array, wanted: int, guesses: bool) -> Real:
    cut, rows, scoring = raised_floor(call, bounds, search.cut, wanted), len(bounds), search.scoring
    if guesses and scoring.multi_label and scoring.classes > 1 and rows + LANES >= wanted > rows * 2 // 3:
        # Too few rows to leave any out, but their best classes alone are about enough.
        lowest_bound = bounds[0] if rows else cut
        for row in range(rows):
            lowest_bound = min(lowest_bound, bounds[row])
        under_all = lowest_bound - abs(lowest_bound) * convert(_BOUND_MARGIN, cut)
        return under_all if under_all > cut else cut
    return cut


@inline
def _add_some(
    call: Call, view: View, image: int, done: int, search: Search, found: Candidates, count: int
) -> tuple[int, int]:
    """As `add_candidates`, for a view's rows from `done` on, in the quickest way that applies."""
    values, affine = matrix_of(view, image, done, view.cells - done, 0, view.width), affine_of_view(view, 0, view.width)
    scoring, first_row, more = search.scoring, view.first_row + done, 0
    if not len(search.gates):
        if scoring.activation == NO_ACTIVATION and (scoring.classes == 1 or not scoring.multi_label):
            more, count = add_best_classes(call, values, affine, first_row, search, found, count)
        elif (
            scoring.activation in (NO_ACTIVATION, SIGMOID)
            and scoring.multi_label
            and abs(view.column_stride) < abs(view.cell_stride)
        ):
            more, count = add_passing_classes(call, values, affine, first_row, search, found, count)
    if more:
        return more, count
    return add_candidates(call, values, affine, first_row, search, found, count)


@shared
def select(
    call: Call, search: Search, views: Views, image: int, wanted: int, is_first_try: bool
) -> tuple[Candidates, Score]:
    """All candidates of some views that reach a cut, which about `wanted` do. Returns them, and the cut."""
    scoring, floors, lowest, bounds, gates, image_name = search
    cut = _first_cut(
        call, search, bounds[views[0].first_row if len(views) else 0 : row_count(views)], wanted, is_first_try
    )
    capacity = max(min(2 * wanted, _MOST_AT_FIRST) if cut > lowest else 0, _FIRST_CAPACITY) + 2 * scoring.classes
    found, count = new_candidates(call, capacity, bounds), 0
    for at in range(len(views)):
        view, done = views[at], 0
        while done < view.cells:
            more, count = _add_some(
                call, view, image, done, Search(scoring, floors, cut, bounds, gates, image_name), found, count
            )
            done += more
            higher = raised_floor(call, found.scores[:count], cut, wanted + wanted // 4)
            if higher > cut:
                cut, count = higher, _copy_reaching(first_of(found, count), higher, found)
            if count > MAX_CANDIDATES:
                refuse(call, TOO_MANY_CANDIDATES, image_name, 0, False)
            if done < view.cells and 2 * (count + scoring.classes) > len(found.rows):
                larger = new_candidates(call, len(found.rows) * (4 if len(found.rows) < 1 << 20 else 2), bounds)
                _copy_reaching(first_of(found, count), convert(-np.inf, cut), larger)
                found = larger
    return first_of(found, count), cut


@function
def best_first(call: Call, found: Candidates, class_first_ties: bool) -> Indices:
    order = count_up(call, len(found.rows))
    if class_first_ties:
        sort_by_label(call, order, found.labels)
    sort_by_score(call, order, found.scores)
    return order


@shared
def select_by_level(call: Call, search: Search, views: Views, image: int) -> Candidates:
    """The best `level_top_k` candidates of each view."""
    top_k, classes = search.scoring.level_top_k, search.scoring.classes if search.scoring.multi_label else 1
    capacity = 0
    for at in range(len(views)):
        capacity += min(top_k, views[at].cells * classes)
    if capacity > MAX_CANDIDATES:
        refuse(call, TOO_MANY_CANDIDATES, search.image, 0, False)
    best, count = new_candidates(call, capacity, search.bounds), 0
    for at in range(len(views)):
        wanted = top_k + LANES
        found, cut = select(call, search, views[at : at + 1], image, wanted, False)
        while len(found.rows) < top_k and cut > search.cut:
            wanted *= 4
            found, cut = select(call, search, views[at : at + 1], image, wanted, False)
        order = best_first(call, found, search.scoring.class_first_ties)[:top_k]
        for i in range(len(order)):
            place = order[i]
            best.rows[count], best.labels[count], best.scores[count] = (
                found.rows[place],
                found.labels[place],
                found.scores[place],
            )
            count += 1
    return first_of(best, count)
