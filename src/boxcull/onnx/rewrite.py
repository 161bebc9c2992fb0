"""A vendor node in standard operators: select, order, suppress and gather, as in the engine."""

from typing import NamedTuple

import numpy as np

from boxcull._engine.settings import FLIPPED_IS_SORTED
from boxcull.errors import InputError
from boxcull.onnx import graph, suppress
from boxcull.onnx.builder import Builder
from boxcull.onnx.operators import Operator
from boxcull.onnx.suppress import GONE


class _Sizes(NamedTuple):
    """Scalar tensors."""

    batch: str
    rows: str
    classes: str


def standard_outputs(op: Builder, operator: Operator) -> list[str]:
    """Write the nodes that compute `operator`. Returns all its outputs, as float32 or int64."""
    node, rule = operator.node, operator.rule
    if rule.eta < 1 and rule.threshold > 0.5:
        raise InputError(
            f"{operator.place} has nms_eta {rule.eta:g}, and standard ONNX has no NMS whose threshold adapts: "
            "run the model with boxcull.onnx.InferenceSession, or strip its tail"
        )
    scores = op.as_float(node.scores)
    row_axis, class_axis = node.score_layout.index("N"), node.score_layout.index("C")
    sizes = _Sizes(op.size(scores, 0), op.size(scores, row_axis), op.size(scores, class_axis))

    # As [B, N, C]; TensorRT's may have a fourth axis of 1.
    scores = op.Reshape(scores, [0, 0, 0]) if node.score_layout == "BNC" else op.Transpose(scores, perm=[0, 2, 1])
    # One more row, which never passes, leaves no axis empty.
    scores = op.Pad(_passing(op, operator, scores, sizes), [0, 0, 0, 0, 1, 0], GONE)
    corners = op.Pad(_corners(op, operator), [0, 0, 0, 0, 0, 1, 0, 0])
    kept = _kept(op, operator, corners, scores, sizes._replace(rows=op.Add(sizes.rows, 1)))
    return _paddle_outputs(op, kept, sizes) if node.kind == graph.PADDLE else _padded_outputs(op, operator, kept)


def _passing(op: Builder, operator: Operator, scores: str, sizes: _Sizes) -> str:
    """`scores` [B, N, C], with `GONE` for the background and for those that do not pass."""
    selection = operator.selection
    threshold = selection.as_compared(np.array([selection.score_threshold])).item()
    if not min(selection.limit, selection.class_top_k):
        threshold = np.inf
    if selection.dialect.passes_at_threshold:
        threshold = float(np.nextafter(np.float32(threshold), np.float32(GONE)))
    thresholds = op.Where(op.Equal(op.counting(sizes.classes), selection.background), np.inf, threshold)
    return op.Where(op.Greater(scores, thresholds), scores, GONE)


def _corners(op: Builder, operator: Operator) -> str:
    """The decoded boxes, [B, N, 1 or C, 4]."""
    node = operator.node
    boxes = _with_class_axis(op, node.boxes)
    anchors = node.anchors and _with_class_axis(op, node.anchors)
    if node.box_format == "xyxy":
        return op.Add(_sorted_corners(op, boxes), _sorted_corners(op, anchors)) if anchors else boxes
    center, size = _halves(op, boxes)
    if anchors:
        anchor_center, anchor_size = _halves(op, anchors)
        center, size = op.Add(op.Mul(center, anchor_size), anchor_center), op.Mul(op.Exp(size), anchor_size)
    half = op.Mul(size, 0.5)
    return op.Concat(op.Sub(center, half), op.Add(center, half), axis=-1)


def _with_class_axis(op: Builder, boxes: str) -> str:
    """[B, N, 4] as [B, N, 1, 4]; [B, N, C, 4] stays. A -1 in Reshape would fail where there are no boxes."""
    leading = op.Slice(op.Shape(boxes), [0], [-1])
    three = op.Gather(op.Concat(leading, [1], axis=0), [0, 1, 2])
    return op.Reshape(op.as_float(boxes), op.Concat(three, [4], axis=0))


def _halves(op: Builder, boxes: str) -> tuple[str, str]:
    return op.Slice(boxes, [0], [2], [-1]), op.Slice(boxes, [2], [4], [-1])


def _sorted_corners(op: Builder, boxes: str) -> str:
    first, second = _halves(op, boxes)
    return op.Concat(op.Min(first, second), op.Max(first, second), axis=-1)


def _boxes_at(op: Builder, corners: str, images: str, rows: str, labels: str) -> str:
    batch, row_count, per_row = (op.size(corners, axis) for axis in range(3))
    places = op.Add(op.Mul(op.Add(op.Mul(images, row_count), rows), per_row), op.Mod(labels, per_row))
    return op.Gather(op.reshaped(corners, op.Mul(op.Mul(batch, row_count), per_row), 4), places)


class _Kept(NamedTuple):
    """Each image's detections, [B, R] or [B, R, 4], best first. Padding has the score `GONE`."""

    boxes: str
    scores: str
    labels: str
    rows: str


def _kept(op: Builder, operator: Operator, corners: str, scores: str, sizes: _Sizes) -> _Kept:
    batch, rows, classes = sizes
    rule, by_class = operator.rule, not operator.selection.class_agnostic
    pairs = op.Mul(rows, classes)
    if by_class:
        grouped = op.reshaped(op.Transpose(scores, perm=[0, 2, 1]), op.Mul(batch, classes), rows)
    else:
        grouped = op.reshaped(scores, batch, pairs)

    # Only as many are sorted as the fullest group has candidates.
    counts = op.ReduceSum(op.as_float(op.Greater(grouped, GONE)), axes=[1])
    candidates, places = op.best(grouped, op.smaller(op.as_int(op.largest(counts, 1.0)), max(rule.class_top_k, 1)))
    groups = op.column(op.counting(op.size(grouped, 0)))
    if by_class:
        boxes = _boxes_at(op, corners, op.Div(groups, classes), places, op.Mod(groups, classes))
    else:
        boxes = _boxes_at(op, corners, groups, op.Div(places, classes), op.Mod(places, classes))
    if rule.flipped == FLIPPED_IS_SORTED:
        boxes = _sorted_corners(op, boxes)
    alive = suppress.survivors(op, boxes, candidates, batch, classes, rule)

    # Back in one line for each image, in the order that decides between equal scores.
    line = op.ScatterElements(op.Expand(GONE, op.Shape(grouped)), places, alive, axis=1)
    if by_class and not operator.selection.dialect.class_first_ties:
        line = op.Transpose(op.reshaped(line, batch, classes, rows), perm=[0, 2, 1])
    line = op.reshaped(line, batch, pairs)
    most = op.as_int(op.largest(op.ReduceSum(op.as_float(op.Greater(line, GONE)), axes=[1]), 1.0))
    best, places = op.best(line, op.smaller(most, max(rule.limit, 1)))
    if operator.selection.dialect.class_first_ties:
        labels, sources = op.Div(places, rows), op.Mod(places, rows)
    else:
        labels, sources = op.Mod(places, classes), op.Div(places, classes)
    return _Kept(_boxes_at(op, corners, op.column(op.counting(batch)), sources, labels), best, labels, sources)


def _paddle_outputs(op: Builder, kept: _Kept, sizes: _Sizes) -> list[str]:
    length = op.size(kept.labels, 1)
    _, order = op.best(
        op.Sub(0, op.Add(op.Mul(kept.labels, length), op.counting(length))), length
    )  # by class, then rank
    real = op.Greater(op.GatherElements(kept.scores, order, axis=1), GONE)
    places = op.Transpose(op.NonZero(real))  # image, and place in `order`
    images = op.Gather(places, [0], axis=1)
    picks = op.Concat(images, op.column(op.GatherND(order, places)), axis=1)
    labels, scores, rows = (op.column(op.GatherND(each, picks)) for each in (kept.labels, kept.scores, kept.rows))
    return [
        op.Concat(op.as_float(labels), scores, op.GatherND(kept.boxes, picks), axis=1),
        op.Add(op.Mul(images, sizes.rows), rows),
        op.ReduceSum(op.as_int(real), axes=[1], keepdims=0),
    ]


def _padded_outputs(op: Builder, operator: Operator, kept: _Kept) -> list[str]:
    settings = operator.settings
    boxes, scores, real = kept.boxes, kept.scores, op.Greater(kept.scores, GONE)
    if settings.get("clipBoxes") and settings["isNormalized"]:
        boxes = op.Clip(boxes, 0.0, 1.0)
    if settings.get("score_activation"):
        scores = op.Sigmoid(scores)
    missing = op.Sub(operator.rule.limit, op.size(scores, 1))

    def padded(values: str, filler: float) -> str:
        return op.Pad(op.Where(real, values, filler), op.shape(0, 0, 0, missing), filler)

    return [
        op.ReduceSum(op.as_int(real), axes=[1]),
        op.Pad(op.Where(op.Unsqueeze(real, axes=[2]), boxes, 0.0), op.shape(0, 0, 0, 0, missing, 0)),
        padded(scores, 0.0),
        padded(op.as_float(kept.labels), -1.0 if operator.node.kind == graph.BATCHED else 0.0),
    ]
