"""The gather stage: candidates' values out of a tensor, and kept candidates out of their table."""

from typing import Any

import numpy as np

from boxcull.kernels.columns import padded_length
from boxcull.kernels.greedy import keep_best, memory_size
from boxcull.kernels.jit import Array, kernel, loop, output, packed, strided
from boxcull.kernels.memory import empty, returned
from boxcull.kernels.order import sort_by_label, workspace_size
from boxcull.kernels.overlap import FIELDS
from boxcull.kernels.settings import IMAGE, LABEL, ROW, Rule
from boxcull.kernels.stored import real_value


@loop
def _gather(
    values: Array, affine: Array, first_row: int, table: Array, first_column: int, label_step: int, out: Array
) -> None:
    last = out.shape[1] - 1
    for i in range(len(table)):
        row = table[i, ROW] - first_row
        if 0 <= row < values.shape[1]:
            source = values[np.uint64(table[i, IMAGE] if len(values) > 1 else 0), np.uint64(row)]
            first = first_column + label_step * table[i, LABEL]
            for column in range(0, out.shape[1], 4):  # a box's worth at a time, so that the innermost loop unrolls
                for step in range(4):
                    at = min(column + step, last)
                    out[i, np.uint64(at)] = real_value(source, affine, first + at)


def _gather_signature(stored: Any, real: Any) -> tuple[Any, ...]:
    tensor = strided(stored, 3), packed(np.float32, 2)
    return *tensor, int, packed(np.int64, 2), int, int, output(real, 2).copy(layout="A")


@kernel(_gather_signature)
def candidate_values(
    values: Array, affine: Array, first_row: int, table: Array, first_column: int, label_step: int, out: Array
) -> None:
    """Fill the rows of `out` whose candidates lie on this level. A tensor of one image serves them all."""
    _gather(values, affine, first_row, table, first_column, label_step, out)


@loop
def _keep_by_image(
    boxes: Array,
    scores: Array,
    table: Array,
    images: Array,
    cuts: Array,
    by_class: bool,
    rule: Rule,
    columns: Array,
    memory: Array,
    kept: Array,
    ends: Array,
    stop: Array,
) -> tuple[int, bool]:
    first = count = 0
    valid = True
    for slot in range(len(images)):
        end = first if slot + 1 < len(images) else len(table)
        while end < len(table) and table[np.uint64(end), IMAGE] == images[slot]:
            end += 1
        labels = table[first : end if by_class else first, LABEL]
        staying, clean = keep_best(boxes[first:end], scores[first:end], labels, cuts[slot], rule, columns, memory, stop)
        for i in range(staying):
            kept[np.uint64(count + i)] = first + memory[i]
        first, count, valid = end, count + staying, valid and clean
        ends[slot] = count
    return count, valid


def _signature(real: Any, score: Any) -> tuple[Any, ...]:
    candidates = strided(real, 2), strided(score, 1), strided(np.int64, 2)
    return *candidates, packed(np.int64, 1), packed(score, 1), bool, Rule, packed(np.uint8, 1)


@kernel(_signature)
def kept_candidates(
    boxes: Array,
    scores: Array,
    table: Array,
    images: Array,
    cuts: Array,
    by_class: bool,
    rule: Rule,
    stop: Array,
) -> tuple[tuple[Array, ...], bool]:
    """NMS of each image's candidates that reach its cut.

    Returns the kept boxes, scores, labels and rows, with each image's end among them; and whether
    all boxes were valid, without which the rest means nothing.
    """
    kept, ends = empty(len(scores), np.int64), empty(len(images), np.int64)
    columns, memory = empty((FIELDS, padded_length(len(scores))), boxes), empty(memory_size(len(scores)), np.int32)
    count, valid = _keep_by_image(boxes, scores, table, images, cuts, by_class, rule, columns, memory, kept, ends, stop)
    kept_boxes, kept_scores = empty((count, 4), boxes), empty(count, scores)
    kept_labels, kept_rows = empty(count, np.int64), empty(count, np.int64)
    for i in range(count):
        at = np.uint64(kept[i])
        for field in range(4):
            kept_boxes[i, field] = boxes[at, field]
        kept_scores[i], kept_labels[i], kept_rows[i] = scores[at], table[at, LABEL], table[at, ROW]
    return (
        returned(kept_boxes),
        returned(kept_scores),
        returned(kept_labels),
        returned(kept_rows),
        returned(ends),
    ), valid


@kernel(lambda real, score: (packed(real, 2), packed(score, 1), *[packed(np.int64, 1)] * 3, int, int))
def rows_by_class(
    boxes: Array,
    scores: Array,
    labels: Array,
    rows: Array,
    ends: Array,
    first_label: int,
    rows_per_image: int,
) -> tuple[Array, Array, Array]:
    """Kept detections as one matrix, regrouped by class within each image; their rows in the batch; and counts."""
    total = len(rows)
    matrix, index = empty((total, 6), boxes), empty((total, 1), np.int32)
    counts, memory = empty(len(ends), np.int32), empty(2 * total + workspace_size(total), np.int32)
    order, identity = memory[:total], memory[total : 2 * total]
    for i in range(total):
        order[i] = identity[i] = i
    first = 0
    for image in range(len(ends)):
        end = ends[image]
        sort_by_label(order[first:end], identity, labels, memory[2 * total :])
        for i in range(first, end):
            at = np.uint32(order[i])
            matrix[i, 0], matrix[i, 1] = first_label + labels[at], scores[at]
            for field in range(4):
                matrix[i, 2 + field] = boxes[at, field]
            index[i, 0] = image * rows_per_image + rows[at]
        first, counts[image] = end, end - first
    return returned(matrix), returned(index), returned(counts)
