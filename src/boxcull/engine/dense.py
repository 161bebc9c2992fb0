"""From score tensors to kept detections: peaks, select, fetch the boxes, suppress.

Scores are [images, rows, columns], in one tensor or in one for each level of a feature pyramid; rows
are numbered through the levels. Boxes are asked for only once the candidates are known.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from boxcull import inputs, kernels
from boxcull.arrays import FLOAT32, FLOAT64, INT64
from boxcull.engine import threads, validity
from boxcull.engine.kept import Kept
from boxcull.errors import InputError
from boxcull.inputs import Tensor
from boxcull.kernels.settings import (
    DROP,
    FLIPPED_IS_INVALID,
    IMAGE,
    KEEP_ALL,
    LANES,
    MAX_CANDIDATES,
    NO_LIMIT,
    RAISE,
    Rule,
    Scoring,
)

#: Maps a table of candidates, int64 [M, 3] as image, row and label, to their boxes [M, 4].
BoxSource: TypeAlias = Callable[[np.ndarray], np.ndarray]

MAX_IMAGES = 10_000_000

_BYTES_PER_IMAGE = 128 << 10  # what suppressing an image costs, as bytes read in the same time
_FIRST_IMAGE = np.zeros(1, INT64)
_NO_CUT = -np.inf


class Plan(NamedTuple):
    """Everything about a job but its tensors."""

    scoring: Scoring
    thresholds: np.ndarray  # float64, one for all classes or one each; NaN leaves a class out
    rule: Rule
    by_class: bool = True
    min_size: float = 0.0  # candidates with a shorter side are left out
    origin: tuple[int, int] = (0, 0)  # the numbers that errors give to the first image and row

    def place(self, image: int, row: int) -> str:
        return f"row {self.origin[1] + row} of image {self.origin[0] + image}"


def fetch(
    levels: Sequence[Tensor], table: np.ndarray, out: np.ndarray, first_column: int = 0, label_step: int = 0
) -> np.ndarray:
    """Fill `out` [M, count] with each candidate's real values, from column `first_column + label_step * label`."""
    first_row = 0
    for values, affine, _ in levels:
        kernels.gather.candidate_values[values.dtype, out.dtype](
            values, affine, first_row, table, first_column, label_step, out
        )
        first_row += values.shape[1]
    return out


def given_boxes(boxes: np.ndarray) -> BoxSource:
    """Real boxes that need no decoding: [images, rows, 4] or [images, rows, classes, 4]."""
    label_step = 4 if boxes.ndim == 4 else 0
    if label_step:
        inputs.check_size("boxes", boxes.size)
        boxes = boxes.reshape(*boxes.shape[:2], 4 * boxes.shape[2])
    levels = (inputs.unscaled(boxes),)
    return lambda table: fetch(levels, table, np.empty((len(table), 4), boxes.dtype), 0, label_step)


def are_plainly_valid(boxes: np.ndarray, rule: Rule) -> bool:
    """A quick look at all of `given_boxes`, which may say no to valid ones."""
    if boxes.size > inputs.MAX_VALUES:
        inputs.check_size("boxes", boxes.size)
    if boxes.ndim == 4:
        boxes = boxes.reshape(len(boxes), boxes.shape[1] * boxes.shape[2], 4)
    return kernels.columns.are_plainly_valid[boxes.dtype](boxes, rule)


def _large_enough(boxes: np.ndarray, min_size: float, pixel_offset: float) -> np.ndarray:
    """The rows of `boxes` that have no side under `min_size`. Invalid boxes stay, to be reported."""
    with np.errstate(invalid="ignore"):
        shorter_side = np.minimum(boxes[:, 2] - boxes[:, 0], boxes[:, 3] - boxes[:, 1])
    return np.flatnonzero(~(shorter_side + pixel_offset < min_size))


def detect(levels: Sequence[Tensor], boxes_of: BoxSource, plan: Plan, may_cut: bool = True) -> Kept:
    """Each image's detections. Without `may_cut`, every candidate's box is fetched and checked."""
    count = len(levels[0].values)
    wanted = _first_wanted(plan.rule.limit) if may_cut else NO_LIMIT
    if len(levels) > 1 and len({level.real_type for level in levels}) > 1:
        raise InputError("scores must be float64 on every level or on none")
    if not plan.scoring.classes:  # the kernels take a row's largest score, so it must have one
        nothing = inputs.unscaled(np.empty((count, 0, 1), levels[0].real_type))
        levels, plan = (nothing,), Plan(Scoring(1), np.zeros(1), plan.rule)
    if count <= 1:
        return _detect_images(levels, boxes_of, plan, _FIRST_IMAGE if count else _FIRST_IMAGE[:0], wanted)

    inputs.check_size("the batch", count, MAX_IMAGES, "images")
    work = sum(level.values.nbytes for level in levels) + count * _BYTES_PER_IMAGE
    images = np.arange(count, dtype=INT64)
    found = threads.spread_batch(lambda run: _detect_images(levels, boxes_of, plan, images[run], wanted), count, work)
    return Kept.joined(found)


def select(levels: Sequence[Tensor], plan: Plan, limit: int = NO_LIMIT) -> Kept:
    """Each image's best candidates, with no suppression and with zeros for boxes; `suppress` can follow."""
    real = levels[0].real_type
    only_order = Plan(plan.scoring, plan.thresholds, Rule(KEEP_ALL, limit=limit), False, origin=plan.origin)
    return detect(levels, lambda table: np.zeros((len(table), 4), real), only_order)


def suppress(boxes: np.ndarray, scores: np.ndarray, table: np.ndarray, images: int, plan: Plan) -> Kept:
    """The last stage alone, for candidates that run image by image. Of equal scores, the earlier goes first."""
    return _suppress(boxes, scores, table, np.arange(images, dtype=INT64), np.full(images, _NO_CUT, scores.dtype), plan)


def _first_wanted(limit: int) -> int:
    """How many candidates are likely to leave `limit` detections."""
    return 3 * limit + 32 if limit < NO_LIMIT // 4 else NO_LIMIT


def _detect_images(levels: Sequence[Tensor], boxes_of: BoxSource, plan: Plan, images: np.ndarray, wanted: int) -> Kept:
    return _detect_from_peaks(levels, boxes_of, plan, images, _peaks(levels, plan, images), wanted)


def _peaks(levels: Sequence[Tensor], plan: Plan, images: np.ndarray) -> np.ndarray:
    scoring, rows = plan.scoring, 0
    for level in levels:
        rows += level.values.shape[1]
    if rows > inputs.MAX_ROWS:
        inputs.check_size("scores", rows, inputs.MAX_ROWS, "rows per image")
    peaks = np.empty((len(images), rows + LANES), FLOAT64 if levels[0].values.itemsize == 8 else FLOAT32)
    first_row = 0
    for values, affine, _ in levels:
        read = _peak_reader(values, affine, scoring)[values.dtype]
        read(values, affine, scoring, plan.thresholds, images, first_row, peaks)
        first_row += values.shape[1]
    return peaks


def _peak_reader(values: np.ndarray, affine: np.ndarray, scoring: Scoring) -> Any:
    _, row_stride, column_stride = values.strides
    size = values.itemsize
    if (column_stride == size and scoring.classes >= LANES) or (row_stride == size and values.shape[1] >= 64):
        if size >= 4:
            return kernels.peaks.float_peaks
        if affine.size == 2:
            return kernels.peaks.integer_peaks
    return kernels.peaks.any_peaks


def _detect_from_peaks(
    levels: Sequence[Tensor],
    boxes_of: BoxSource,
    plan: Plan,
    images: np.ndarray,
    peaks: np.ndarray,
    wanted: int,
) -> Kept:
    """Suppress about `wanted` of the best candidates, and more of them wherever the limit is not reached."""
    cuts = np.empty(len(images), peaks.dtype)
    table, scores = _candidates(levels, plan, images, peaks, wanted, cuts)
    found = _suppress(boxes_of(table), scores, table, images, cuts, plan)
    limit = plan.rule.limit
    if wanted == NO_LIMIT or len(found.rows) == limit * len(images):
        return found
    short = [slot for slot, cut in enumerate(cuts.tolist()) if cut > _NO_CUT]
    counts = found.counts() if short else []
    if not short or not (short := [slot for slot in short if counts[slot] < limit]):
        return found
    # By as much as is missing, and by more each round, so that a limit out of reach costs few rounds.
    shortfall = min(limit // (min(counts[slot] for slot in short) + 1), 8)
    wider = min(2 * wanted * max(shortfall, wanted // _first_wanted(limit)), NO_LIMIT)
    if plan.scoring.classes * min(plan.rule.class_top_k, plan.rule.class_limit) < limit:
        wider = NO_LIMIT
    if len(short) == len(images):
        return _detect_from_peaks(levels, boxes_of, plan, images, peaks, wider)
    return found.with_images(short, _detect_from_peaks(levels, boxes_of, plan, images[short], peaks[short], wider))


def _candidates(
    levels: Sequence[Tensor], plan: Plan, images: np.ndarray, peaks: np.ndarray, wanted: int, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    tables, scores = [], []
    first_row = 0
    for values, affine, _ in levels:
        table, level_scores, image, row = kernels.select.candidates[values.dtype](
            values, affine, plan.scoring, plan.thresholds, images, first_row, peaks, wanted, cuts
        )
        if row >= 0:
            raise validity.nan_error(plan.place(image, row))
        if image >= 0:
            raise InputError(
                f"scores must give at most {MAX_CANDIDATES:,} candidates per image, got more in image {image}: "
                "raise score_threshold or set max_detections"
            )
        if len(levels) == 1:
            return table, level_scores
        tables.append(table)
        scores.append(level_scores)
        first_row += values.shape[1]
    table, joined = np.concatenate(tables), np.concatenate(scores)
    if len(images) == 1:
        return table, joined
    by_image = table[:, IMAGE].argsort(kind="stable")
    return table.take(by_image, axis=0), joined.take(by_image)


def _suppress(
    boxes: np.ndarray, scores: np.ndarray, table: np.ndarray, images: np.ndarray, cuts: np.ndarray, plan: Plan
) -> Kept:
    if plan.min_size and len(large := _large_enough(boxes, plan.min_size, plan.rule.pixel_offset)) < len(boxes):
        boxes, scores, table = boxes.take(large, axis=0), scores[large], table.take(large, axis=0)
    keep = kernels.gather.kept_candidates[boxes.dtype, scores.dtype]
    long = len(scores) > threads.LONG_CALL_BOXES
    kept, valid = threads.call(keep, long, boxes, scores, table, images, cuts, plan.by_class, plan.rule)
    return Kept(*kept) if valid else _suppress_around_invalid(boxes, scores, table, images, cuts, plan)


def _suppress_around_invalid(
    boxes: np.ndarray, scores: np.ndarray, table: np.ndarray, images: np.ndarray, cuts: np.ndarray, plan: Plan
) -> Kept:
    """Suppress the valid candidates, then raise for the first invalid one that counts."""
    rule = plan.rule
    invalid = validity.invalid_boxes(boxes, rule)
    found = _suppress(boxes[~invalid], scores[~invalid], table[~invalid], images, cuts, plan)
    if plan.scoring.on_invalid == DROP:
        return found

    def rank(score: float, row: int, label: int) -> tuple[float, int, int]:
        return (-score, label, row) if rule.class_first_ties else (-score, row, label)

    counts, slots = found.counts(), images.searchsorted(table[:, IMAGE])
    for i in np.flatnonzero(invalid & (scores >= cuts[slots])):
        image, row, label = table[i].tolist()
        last = found.ends[slots[i]] - 1
        # A decoded box counts down to the last detection: below it, the cut decides what is decoded at all.
        if (
            rule.flipped == FLIPPED_IS_INVALID
            or counts[slots[i]] < rule.limit
            or rank(scores[i], row, label) < rank(found.scores[last], found.rows[last], found.labels[last])
        ):
            raise validity.box_error(plan.place(image, row), boxes[i], rule, plan.scoring.on_invalid == RAISE)
    return found
