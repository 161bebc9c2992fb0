"""Greedy NMS in standard operators.

Both ways take `boxes` [G, K, 4] and `scores` [G, K]: G groups that never meet, each sorted best first and padded
with `GONE`. They give back those scores, with `GONE` for every box that is suppressed.
"""

import math
from typing import TYPE_CHECKING

from boxcull._engine.settings import PADDLE_IOU, Rule
from boxcull.onnx.builder import Builder

if TYPE_CHECKING:
    import onnx
else:
    from boxcull.onnx.model import onnx

GONE = -math.inf

_FLOAT, _INT64, _BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL


def survivors(op: Builder, boxes: str, scores: str, batch: str, classes: str, rule: Rule) -> str:
    """Boxes that rank below an image's first `rule.limit` survivors may be left undecided."""
    if rule.measure != PADDLE_IOU:
        return _by_standard_node(op, boxes, scores, rule)
    if rule.pixel_offset:  # NonMaxSuppression on larger boxes would round otherwise, and bridge gaps under a pixel
        return _by_loop(op, boxes, scores, batch, classes, rule)
    # NonMaxSuppression is much the faster where many boxes stay, and agrees with Paddle if all have an area.
    area = _area(op, _corners(op, boxes), rule)
    odd = op.And(op.Greater(scores, GONE), op.Not(op.And(op.Greater(area, 0.0), op.Less(area, math.inf))))
    return op.If(
        op.Greater(op.largest(op.as_float(odd), 0.0), 0.0),
        then_branch=op.subgraph(lambda op: [_by_loop(op, boxes, scores, batch, classes, rule)], [], [(_FLOAT, 2)]),
        else_branch=op.subgraph(lambda op: [_by_standard_node(op, boxes, scores, rule)], [], [(_FLOAT, 2)]),
    )


def _by_standard_node(op: Builder, boxes: str, scores: str, rule: Rule) -> str:
    # Ranks stand in for the scores, as ONNX leaves the order of equal ones to the runtime.
    count = op.size(scores, 1)
    ranks = op.Where(op.Greater(scores, GONE), op.as_float(op.Sub(count, op.counting(count))), -1.0)
    selected = op.NonMaxSuppression(
        boxes, op.column(ranks), op.shape(op.smaller(count, rule.limit)), [min(rule.threshold, 1.0)], [0.0]
    )
    places = op.Gather(selected, [0, 2], axis=1)
    return op.ScatterND(op.Expand(GONE, op.Shape(scores)), places, op.GatherND(scores, places))


def _by_loop(op: Builder, boxes: str, scores: str, batch: str, classes: str, rule: Rule) -> str:
    """Each turn keeps every image's best undecided box, and suppresses in that box's class."""
    corners = _corners(op, boxes)
    fields = [*corners, _area(op, corners, rule)]
    first_groups, places = op.Mul(op.counting(batch), classes), op.counting(op.size(scores, 1))

    def any_left(op: Builder, heads: str) -> str:
        return op.Greater(op.largest(heads, GONE), GONE)

    # For each group, `heads` and `cursors` are the score and the place of its best undecided box.
    def turn(op: Builder, _number: str, _going: str, scores: str, heads: str, cursors: str) -> list[str]:
        groups = op.Add(first_groups, op.ArgMax(op.Reshape(heads, by_image), axis=1, keepdims=0))
        at, own = op.column(op.Gather(cursors, groups)), op.Gather(scores, groups)
        later = op.And(op.Greater(places, at), op.column(op.Greater(op.Gather(heads, groups), GONE)))
        others = [op.Gather(field, groups) for field in fields]
        stays = _paddle_keeps(op, [op.GatherElements(field, at, axis=1) for field in others], others, rule)
        undecided = op.Where(op.And(later, stays), own, GONE)
        rows = op.column(groups)
        heads = op.ScatterND(heads, rows, op.ReduceMax(undecided, axes=[1], keepdims=0))
        cursors = op.ScatterND(cursors, rows, op.ArgMax(undecided, axis=1, keepdims=0))
        return [any_left(op, heads), op.ScatterND(scores, rows, op.Where(later, undecided, own)), heads, cursors]

    by_image, heads = op.shape(batch, classes), op.Gather(scores, 0, axis=1)
    state = [(_BOOL, 0), (_FLOAT, 2), (_FLOAT, 1), (_INT64, 1)]
    body = op.subgraph(turn, [(_INT64, 0), *state], state)
    turns = op.smaller(op.Mul(classes, op.size(scores, 1)), rule.limit)
    return op.node("Loop", 3, turns, any_left(op, heads), scores, heads, op.Expand(0, op.Shape(heads)), body=body)[0]


def _corners(op: Builder, boxes: str) -> list[str]:
    return [op.Gather(boxes, field, axis=2) for field in range(4)]


def _product(op: Builder, width: str, height: str, rule: Rule) -> str:
    if rule.pixel_offset:
        width, height = op.Add(width, rule.pixel_offset), op.Add(height, rule.pixel_offset)
    return op.Mul(width, height)


def _area(op: Builder, corners: list[str], rule: Rule) -> str:
    x1, y1, x2, y2 = corners
    flipped = op.Or(op.Less(x2, x1), op.Less(y2, y1))
    return op.Where(flipped, 0.0, _product(op, op.Sub(x2, x1), op.Sub(y2, y1), rule))


def _paddle_keeps(op: Builder, box: list[str], others: list[str], rule: Rule) -> str:
    """Which of `others` stay beside `box`. Each is x1, y1, x2, y2 and area."""
    x1, y1, x2, y2, area = box
    other_x1, other_y1, other_x2, other_y2, other_area = others
    apart = op.Or(
        op.Or(op.Greater(other_x1, x2), op.Less(other_x2, x1)), op.Or(op.Greater(other_y1, y2), op.Less(other_y2, y1))
    )
    width = op.Sub(op.Min(x2, other_x2), op.Max(x1, other_x1))
    height = op.Sub(op.Min(y2, other_y2), op.Max(y1, other_y1))
    shared = _product(op, width, height, rule)
    ratio = op.Div(shared, op.Sub(op.Add(area, other_area), shared))
    return op.Or(apart, op.Or(op.Less(ratio, rule.threshold), op.Equal(ratio, rule.threshold)))  # 0 / 0 is neither
