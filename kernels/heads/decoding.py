"""The boxes and keypoints of chosen rows, from the fields that code them."""

import numpy as np

from boxcull._engine.settings import (
    ANCHORS,
    ANGLES,
    BOXES,
    CENTER_SIZE,
    CENTER_SIZE_CODER,
    CORNERS,
    DISTANCE_CODER,
    FACTORS,
    FORMAT_CODER,
    KEYPOINTS,
    Coding,
    Decoding,
    PointCoding,
    Reformatting,
    Repeats,
)
from kernels.arrays import RealMatrix, Reals
from kernels.boxes import center_size
from kernels.boxes.distances import decode_distances
from kernels.boxes.formats import changes_nothing, reformat
from kernels.boxes.quads import sine_and_cosine
from kernels.heads.fields import Fields, Rows, gather, gathered, row_count, views_of, width_of
from kernels.runtime.call import Call, empty
from kernels.simd.access import load_padded, store
from kernels.simd.memory import flat
from kernels.simd.vector import LANES, convert, splat
from kernels.simd.vmath import sigmoid
from toolchain.annotations import Array
from toolchain.language import function, inline, shared


@function
def _table_of(call: Call, fields: Fields, field: int, chosen: Rows, like: Array) -> Array:
    """As `gathered`, but a field of a single row stays one, which coders then cycle through."""
    views = views_of(fields, field)
    count = 1 if row_count(views) == 1 and views[0].label_step == 0 else len(chosen.rows)
    return gathered(call, fields, field, Rows(chosen.image, chosen.rows[:count], chosen.labels), like)


@function
def _from_center_size(call: Call, fields: Fields, chosen: Rows, coding: Coding, work: Array, boxes: Array) -> None:
    anchors, factors = _table_of(call, fields, ANCHORS, chosen, work), _table_of(call, fields, FACTORS, chosen, work)
    center_size.decode(
        call, gathered(call, fields, BOXES, chosen, work), anchors, factors, Repeats(1, 1), coding, boxes
    )


@inline
def _from_distances(call: Call, fields: Fields, chosen: Rows, like: Array) -> Array:
    count = len(chosen.rows)
    padded = count + -count % LANES
    logits, cells = empty(call, (width_of(fields, BOXES), padded), like), empty(call, (padded, 4), like)
    for column in range(len(logits)):
        store(logits, (column, padded - LANES), convert(splat(0.0), like))
    gather(call, views_of(fields, BOXES), chosen, logits.T)
    gather(call, views_of(fields, ANCHORS), chosen, cells)
    bin_weights = gathered(call, fields, FACTORS, Rows(chosen.image, chosen.rows[:1], chosen.labels), like)[0]
    decode_distances(call, logits, bin_weights, cells)
    return cells[:count]


@inline
def _add_corners(offsets: Array, anchors: Array) -> None:
    """In place. The corners of both may come in any order."""
    for i in range(len(offsets)):
        for low in range(2):
            a, b, c, d = offsets[i, low], offsets[i, low + 2], anchors[i, low], anchors[i, low + 2]
            (a, b), (c, d) = (b, a) if b < a else (a, b), (d, c) if d < c else (c, d)
            offsets[i, low], offsets[i, low + 2] = a + c, b + d


@function
def _apply_sigmoid(call: Call, values: Array) -> None:
    """In place, to a 1-D array of any stride."""
    some = empty(call, LANES, values)
    for start in range(0, len(values), LANES):
        store(some, 0, sigmoid(load_padded(values, start)))
        for lane in range(min(LANES, len(values) - start)):
            values[start + lane] = some[lane]


@inline
def _with_angles(call: Call, fields: Fields, chosen: Rows, decoding: Decoding, upright: Array) -> Array:
    """cxcywhr from cxcywh. Distances are measured along the turned box's own axes."""
    boxes, angles = empty(call, (len(upright), 5), upright), gathered(call, fields, ANGLES, chosen, upright)[:, 0]
    if decoding.sigmoid_angle:
        _apply_sigmoid(call, angles)
    shift, factor = convert(decoding.angle_shift, boxes), convert(decoding.angle_factor, boxes)
    for i in range(len(boxes)):
        boxes[i, 0], boxes[i, 1], boxes[i, 4] = upright[i, 0], upright[i, 1], (angles[i] + shift) * factor
        for side in range(2, 4):
            boxes[i, side] = upright[i, side] * convert(upright[i, side] >= 0, boxes)  # inside out is just empty
    if decoding.coder == DISTANCE_CODER:
        points = gathered(call, fields, ANCHORS, chosen, boxes)
        for i in range(len(boxes)):
            sine, cosine = sine_and_cosine(np.float64(boxes[i, 4]))
            dx, dy = boxes[i, 0] - points[i, 0], boxes[i, 1] - points[i, 1]
            boxes[i, 0], boxes[i, 1] = (
                points[i, 0] + (dx * cosine + dy * sine),
                points[i, 1] + (dy * cosine - dx * sine),
            )
    return boxes


@shared
def decode_boxes(call: Call, fields: Fields, chosen: Rows, decoding: Decoding, like: Reals) -> RealMatrix:
    """[rows, 4] as `decoding.reformatting` leaves them; with ANGLES, it must leave cxcywh, and they are [rows, 5]."""
    is_rotated = width_of(fields, ANGLES) > 0
    if not len(chosen.rows):
        return empty(call, (0, 5 if is_rotated else 4), like)
    if decoding.coder == DISTANCE_CODER:
        boxes = _from_distances(call, fields, chosen, like)
    elif decoding.coder == CENTER_SIZE_CODER:
        boxes = empty(call, (len(chosen.rows), 4), like)
        if decoding.in_float64:
            _from_center_size(call, fields, chosen, decoding.coding, empty(call, 0, np.float64), boxes)
        else:
            _from_center_size(call, fields, chosen, decoding.coding, like, boxes)
    else:
        boxes = gathered(call, fields, BOXES, chosen, like)
        if decoding.coder != FORMAT_CODER:
            _add_corners(boxes, gathered(call, fields, ANCHORS, chosen, like))
    if not changes_nothing(decoding.reformatting):
        reformat(call, boxes, decoding.reformatting, boxes)
    return _with_angles(call, fields, chosen, decoding, boxes) if is_rotated else boxes


@shared
def decode_points(
    call: Call, fields: Fields, chosen: Rows, points: PointCoding, anchor_format: int, like: Reals
) -> RealMatrix:
    """[rows, keypoints * dims]."""
    values = gathered(call, fields, KEYPOINTS, chosen, like)
    anchors = gathered(
        call,
        fields,
        ANCHORS,
        Rows(chosen.image, chosen.rows[: len(values) if points.anchored else 0], chosen.labels),
        like,
    )
    if points.anchored and anchor_format == CORNERS:
        reformat(call, anchors, Reformatting(CORNERS, CENTER_SIZE, False, 1.0, 1.0, np.inf, np.inf), anchors)
    x_scale, y_scale, shift = convert(points.x_scale, like), convert(points.y_scale, like), convert(points.shift, like)
    for i in range(len(values)):
        for at in range(0, values.shape[1], points.dims):
            x, y = (values[i, at + 1], values[i, at]) if points.yx else (values[i, at], values[i, at + 1])
            x, y = x * x_scale + shift, y * y_scale + shift
            if points.anchored:
                x, y = x * anchors[i, 2] + anchors[i, 0], y * anchors[i, 3] + anchors[i, 1]
            values[i, at], values[i, at + 1] = x, y
    if points.sigmoid_confidence and points.dims == 3:
        _apply_sigmoid(call, flat(values)[2::3])
    return values
