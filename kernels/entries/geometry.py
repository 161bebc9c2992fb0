"""Formats, coders and overlaps of whole arrays. The caller makes room for the result."""

from typing import Annotated

import numpy as np

from boxcull._engine.settings import MAX_VALUES, Coding, Reformatting, Repeats, Rule
from kernels.arrays import REAL, Boxes, RealMatrix
from kernels.boxes import center_size, distances, formats
from kernels.boxes.columns import fill_columns, find_problems, new_columns
from kernels.boxes.overlap import box_at, boxes_at, overlaps
from kernels.boxes.quads import WORK_PER_QUAD, as_quads, quad_overlap
from kernels.entries.checks import check_any_boxes, check_rule
from kernels.runtime.call import Call, empty, require
from kernels.runtime.python import spend
from kernels.scores.order import count_up
from kernels.simd.access import load_boxes, store
from kernels.simd.memory import flat
from kernels.simd.vector import LANES, bits, convert, lowest_bit, where
from toolchain.annotations import Array, packed, strided
from toolchain.language import entry, function, inline
from toolchain.tensors import Tensor, as_tensor

_ROWS_AT_A_TIME = 256


@entry
def first_problem(call: Call, boxes: Tensor, rule: Rule) -> tuple[int, int]:
    """The first invalid box's row and what is wrong with it; or -1 and 0."""
    check_any_boxes(boxes)
    problems = find_problems(call, boxes, rule) if boxes.shape[1] == 4 else as_quads(call, boxes).problems
    for row in range(len(problems)):
        if problems[row]:
            return row, np.int64(problems[row])
    return -1, 0


@entry
def reformat(call: Call, boxes: Tensor, how: Reformatting, out: Tensor) -> None:
    require(boxes.shape[0] == out.shape[0] and boxes.shape[1] == out.shape[1] == 4)
    formats.reformat(call, boxes, how, out)


@inline
def _check_coder_tables(source: Tensor, anchors: Tensor, factors: Tensor, repeats: Repeats, out: Tensor) -> None:
    require(source.shape[1] == anchors.shape[1] == factors.shape[1] == out.shape[1] == 4)
    require(min(source.shape[0], anchors.shape[0], factors.shape[0]) > 0)
    require(min(repeats.source, repeats.anchors) >= 1 and max(repeats.source, repeats.anchors) <= MAX_VALUES)


@entry
def decode(
    call: Call, deltas: Tensor, anchors: Tensor, factors: Tensor, repeats: Repeats, coding: Coding, out: Tensor
) -> None:
    _check_coder_tables(deltas, anchors, factors, repeats, out)
    center_size.decode(call, deltas, anchors, factors, repeats, coding, out)


@entry
def encode(
    call: Call, boxes: Tensor, anchors: Tensor, factors: Tensor, repeats: Repeats, coding: Coding, out: Tensor
) -> None:
    _check_coder_tables(boxes, anchors, factors, repeats, out)
    center_size.encode(call, boxes, anchors, factors, repeats, coding, out)


@entry
def decode_distances(
    call: Call,
    logits: Annotated[Array, strided(REAL, 2)],
    bin_weights: Annotated[Array, packed(REAL, 1)],
    cells: Boxes,
    out: RealMatrix,
) -> None:
    """From `logits` [rows, 4 * bins], and `cells` [N, 4] that are cycled through."""
    rows, width = logits.shape
    require(width == 4 * max(len(bin_weights), 1) and out.shape == (rows, 4) and cells.shape[1] == 4 and len(cells) > 0)
    some_logits, some_cells = empty(call, (width, _ROWS_AT_A_TIME), out), empty(call, (_ROWS_AT_A_TIME, 4), out)
    for first in range(0, rows, _ROWS_AT_A_TIME):
        count = min(_ROWS_AT_A_TIME, rows - first)
        padded = count + -count % LANES
        for i in range(padded):
            row = first + min(i, count - 1)
            for column in range(width):
                some_logits[column, i] = logits[row, column]
            for column in range(4):
                some_cells[i, column] = cells[row % len(cells), column]
        distances.decode_distances(call, some_logits, bin_weights, some_cells[:padded])
        for i in range(count):
            for column in range(4):
                out[first + i, column] = some_cells[i, column]


@function
def _upright_overlaps(call: Call, first: Array, second: Array, rule: Rule, matrix: Array) -> None:
    (rows, count), offset, tail = matrix.shape, convert(rule.pixel_offset, matrix), empty(call, LANES, matrix)
    left, right = new_columns(call, rows, matrix), new_columns(call, count, matrix)
    fill_columns(call, left, first, count_up(call, rows + LANES), rows, rule)
    fill_columns(call, right, second, count_up(call, count + LANES), count, rule)
    for i in range(rows):
        spend(call, count + LANES)
        box = box_at(left, i)
        for start in range(0, count, LANES):
            ratios = overlaps(box, boxes_at(right, start), rule.measure, offset)
            ratios = where(ratios != ratios, 0, ratios)
            if start + LANES <= count:
                store(matrix, (i, start), ratios)
            else:
                store(tail, 0, ratios)
                for lane in range(count - start):
                    matrix[i, start + lane] = tail[lane]


@function
def _rotated_overlaps(call: Call, first: Tensor, second: Tensor, measure: int, matrix: Array) -> None:
    left, right = as_quads(call, first), as_quads(call, second)
    for i in range(len(matrix)):
        spend(call, matrix.shape[1] + LANES)
        x1, y1, x2, y2 = left.extents[i, 0], left.extents[i, 1], left.extents[i, 2], left.extents[i, 3]
        for start in range(0, matrix.shape[1], LANES):
            other_x1, other_y1, other_x2, other_y2 = load_boxes(flat(right.extents), 4 * start)
            meeting = bits((other_x1 <= x2) & (other_y1 <= y2) & (other_x2 >= x1) & (other_y2 >= y1))
            while meeting:
                spend(call, WORK_PER_QUAD)
                j = start + lowest_bit(meeting)
                meeting &= meeting - 1
                matrix[i, j] = quad_overlap(left.shapes[i], right.shapes[j], measure)


@entry
def overlap_matrix(call: Call, first: Boxes, second: Boxes, rule: Rule, matrix: RealMatrix) -> None:
    """For rotated boxes, `matrix` must start as zeros."""
    check_any_boxes(as_tensor(first))
    check_any_boxes(as_tensor(second))
    check_rule(rule)
    require(first.shape[1] == second.shape[1] and matrix.shape == (len(first), len(second)))
    if first.shape[1] == 4:
        _upright_overlaps(call, first, second, rule, matrix)
    else:
        _rotated_overlaps(call, as_tensor(first), as_tensor(second), rule.measure, matrix)
