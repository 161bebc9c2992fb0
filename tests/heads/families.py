"""For each head: seeded raw tensors, and the boxes and scores that they stand for."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import boxcull as bc
from tests.reference import decoding, suppression
from tests.reference.heads import Meaning
from tests.support import scenes

SIZE, STRIDES, CLASSES, BATCH = (64, 96), (8, 16, 32), 18, 2
MAPS = [(8, 12), (4, 6), (2, 3)]
ROWS = 126
CELLS = decoding.cells(SIZE, STRIDES)
NO_NMS, ONE_CLASS = ("iou_threshold", "class_agnostic"), ("multi_label", "class_agnostic")
V5_ANCHORS = [[10, 13, 16, 30], [30, 61, 62, 45], [116, 90, 156, 198]]


class Family(NamedTuple):
    head: bc.heads.Head
    tensors: list  # float32, columns last
    meaning: Callable  # from such tensors to the fields of a Meaning
    arguments: Callable = lambda *tensors: tensors  # from such tensors, in any stored type, to the head's arguments
    rules: tuple = ()  # pairs of keyword and value, where the reference's default is not this head's way
    refuses: tuple = ()  # of the common options
    score_place: tuple = (-1, -2)  # a tensor and a column with scores
    label_column: int | None = None  # in the first tensor


def probabilities(rng, columns, rows=ROWS):
    return scenes.sparse_scores((BATCH, rows, columns), rng)


def logits(rng, columns, rows=ROWS):
    return np.float32(rng.normal(-4, 2.5, (BATCH, rows, columns)))


def deltas(rng, columns=4, rows=ROWS):
    return np.float32(rng.normal(0, 0.7, (BATCH, rows, columns)))


def unit_boxes(rng):
    return np.float32(rng.uniform(0.1, 0.5, (BATCH, ROWS, 4)))


def in_pixels(boxes):
    return decoding.corners(boxes[..., :2] * SIZE[::-1], boxes[..., 2:4] * SIZE[::-1])


def reshaped(tensor, change, column_axis=-1):
    """Apply `change` to an array or to the values of a `Quantized`; it leaves the columns on `column_axis`."""
    if isinstance(tensor, bc.Quantized):
        return bc.Quantized(np.ascontiguousarray(change(tensor.values)), *tensor.affine, column_axis)
    return np.ascontiguousarray(change(tensor))


def transposed(tensor):
    return reshaped(tensor, lambda values: values.swapaxes(1, 2), 1)


def channels_first(tensor):
    return reshaped(tensor, lambda values: values.transpose(0, 3, 1, 2), 1)


def maps(tensor, nchw):
    """[B, ROWS, K] as a map for each stride."""
    levels = [
        reshaped(rows, lambda values, size=size: values.reshape(len(values), *size, -1))
        for rows, size in zip(flat_levels(tensor), MAPS, strict=True)
    ]
    return list(map(channels_first, levels)) if nchw else levels


def yolov8(rng, arguments=lambda output: (transposed(output),)):
    head = bc.heads.YoloV8(num_classes=CLASSES, normalized=True, input_size=SIZE)
    output = np.concatenate([unit_boxes(rng), probabilities(rng, CLASSES)], axis=2)
    return Family(head, [output], lambda output: (in_pixels(output), output[..., 4:]), arguments)


def yolov8_rows(rng):
    return yolov8(rng, lambda output: ([output],))


def yolov8_split(rng):
    return Family(
        bc.heads.YoloV8(num_classes=CLASSES),
        [unit_boxes(rng) * 100, probabilities(rng, CLASSES)],
        lambda boxes, scores: (decoding.corners(boxes[..., :2], boxes[..., 2:]), scores),
        lambda boxes, scores: (boxes, transposed(scores)),
    )


def with_objectness(rng, boxes):
    return np.concatenate([boxes, scenes.scores((BATCH, ROWS, 1), rng), probabilities(rng, CLASSES)], axis=2)


def gated(output):
    return output[..., 5:] * output[..., 4:5]


def yolov5(rng):
    head = bc.heads.YoloV5(num_classes=CLASSES, normalized=True, input_size=SIZE)
    return Family(head, [with_objectness(rng, unit_boxes(rng))], lambda output: (in_pixels(output), gated(output)))


def yolov5_maps(rng, nchw=True):
    head = bc.heads.YoloV5(num_classes=CLASSES, anchors=V5_ANCHORS, activation="sigmoid", input_size=SIZE)
    output = np.concatenate(
        [np.concatenate([deltas(rng, 5), logits(rng, CLASSES) + 1], axis=2) for _ in range(2)], axis=2
    )

    def meaning(output):
        levels = [level.reshape(*level.shape[:3], 2, -1).transpose(0, 3, 1, 2, 4) for level in maps(output, False)]
        decoded = decoding.yolov5(levels, V5_ANCHORS, STRIDES)
        return decoding.corners(decoded[..., :2], decoded[..., 2:4]), gated(decoded)

    return Family(head, [output], meaning, lambda output: (maps(output, nchw),))


def yolov5_nhwc_maps(rng):
    return yolov5_maps(rng, nchw=False)


def yolox(rng, arguments=lambda output: (output,)):
    head = bc.heads.YoloX(num_classes=CLASSES, input_size=SIZE)
    output = with_objectness(rng, deltas(rng) + np.float32([0, 0, 1, 1]))
    return Family(head, [output], lambda output: (decoding.yolox(output, SIZE), gated(output)), arguments)


def yolox_columns(rng):
    return yolox(rng, lambda output: (transposed(output),))


def dfl(rng):
    weights = [0, 1, 2.5, 3, 7]
    return Family(
        bc.heads.Dfl(input_size=SIZE, activation="none", cell_offset=0, bin_weights=weights),
        [deltas(rng, 20), probabilities(rng, CLASSES)],
        lambda sides, scores: (decoding.dfl(sides, SIZE, STRIDES, 0, weights), scores),
        lambda sides, scores: (sides, transposed(scores)),
    )


def dfl_maps(rng, nchw=True):
    return Family(
        bc.heads.Dfl(input_size=SIZE, activation="sigmoid"),
        [deltas(rng, 32), logits(rng, CLASSES)],
        lambda sides, scores: (decoding.dfl(sides, SIZE, STRIDES), decoding.sigmoid(scores)),
        lambda sides, scores: (maps(sides, nchw), maps(scores, nchw)),
    )


def dfl_nhwc_maps(rng):
    return dfl_maps(rng, nchw=False)


def ssd(rng, activation="softmax", background="first", activate=lambda scores: decoding.softmax(scores)[..., 1:]):
    anchors = unit_boxes(rng)[0]
    columns = CLASSES + (background != "none")
    return Family(
        bc.heads.Ssd(anchors, activation=activation, background=background, input_size=SIZE),
        [deltas(rng), probabilities(rng, columns) if activation == "none" else logits(rng, columns)],
        lambda offsets, scores: (
            decoding.decode(offsets, anchors, (0.1, 0.1, 0.2, 0.2)) * (SIZE[::-1] * 2),
            activate(scores),
        ),
    )


def ssd_probabilities(rng):
    return ssd(rng, "none", "last", lambda scores: scores[..., :-1])


def ssd_sigmoid_levels(rng):
    def levels(tensor):
        return [reshaped(tensor, lambda values, part=part: values[:, part]) for part in (slice(100), slice(100, None))]

    return ssd(rng, "sigmoid", "none", decoding.sigmoid)._replace(arguments=lambda *tensors: map(levels, tensors))


def ssd_softmax_without_background(rng):
    return ssd(rng, "softmax", "none", decoding.softmax)


def rcnn(rng):
    proposals = np.float32(in_pixels(unit_boxes(rng) * (2, 2, 1, 1)))

    def meaning(offsets, scores):
        per_class = offsets.reshape(BATCH, ROWS, -1, 4)[:, :, 1:]
        boxes = decoding.decode(per_class, decoding.center_size(proposals)[:, :, None], (0.1, 0.1, 0.2, 0.2))
        return boxes.clip(0, SIZE[::-1] * 2), decoding.softmax(scores)[..., 1:]

    tensors = [deltas(rng, 4 * (CLASSES + 1)), logits(rng, CLASSES + 1)]
    return Family(
        bc.heads.Rcnn(input_size=SIZE, activation="softmax"), tensors, meaning, lambda *both: (proposals, *both)
    )


def rpn(rng):
    anchors = [
        bc.anchors.grid(bc.anchors.cell([3 * stride]), size, stride) for size, stride in zip(MAPS, STRIDES, strict=True)
    ]
    centers = decoding.center_size(np.concatenate([level.reshape(-1, 4) for level in anchors]))
    return Family(
        bc.heads.Rpn(anchors, input_size=SIZE, activation="sigmoid", pre_nms_top_k=30),
        [deltas(rng, 12), logits(rng, 3)],
        lambda offsets, scores: (
            decoding.decode(offsets.reshape(BATCH, -1, 4), centers).clip(0, SIZE[::-1] * 2),
            decoding.sigmoid(scores).reshape(BATCH, -1, 1),
        ),
        lambda *tensors: [maps(tensor, True) for tensor in tensors],
        (("suppress", "by_level"), ("levels", CELLS[:, 2].repeat(3)), ("level_top_k", 30)),
        ("multi_label",),
    )


def detr(rng, activation="sigmoid", activate=decoding.sigmoid, columns=CLASSES):
    return Family(
        bc.heads.Detr(num_classes=CLASSES, input_size=SIZE, activation=activation),
        [unit_boxes(rng), logits(rng, columns)],
        lambda boxes, scores: (in_pixels(boxes), activate(scores)),
        rules=(("suppress", None), ("multi_label", activation == "sigmoid")),
        refuses=NO_NMS,
    )


def detr_softmax_columns(rng):
    family = detr(rng, "softmax", lambda scores: decoding.softmax(scores)[..., :-1], CLASSES + 1)
    return family._replace(arguments=lambda *tensors: map(transposed, tensors))


def detr_joined(rng):
    head = bc.heads.Detr(num_classes=CLASSES, input_size=SIZE, activation="none")
    return yolov8_rows(rng)._replace(head=head, rules=(("suppress", None),), refuses=NO_NMS)


def prototypes(rng):
    """Five, columns last."""
    return np.float32(rng.normal(size=(BATCH, 16, 24, 5)))


def yolov8_task(rng, kind, columns, extras, more=(), **options):
    """`extras` gives the fields of the Meaning that the further columns and tensors set."""
    output = np.concatenate([unit_boxes(rng), probabilities(rng, CLASSES), deltas(rng, columns)], axis=2)
    return Family(
        kind(num_classes=CLASSES, normalized=True, input_size=SIZE, **options),
        [output, *more],
        lambda output, *more: Meaning(in_pixels(output), output[..., 4:-columns])._replace(
            **extras(in_pixels(output), output[..., -columns:], *more)
        ),
        lambda output, *more: (transposed(output), *map(channels_first, more)),
        score_place=(0, 5),
    )


def with_masks(_, coefficients, maps):
    return {"coefficients": coefficients, "prototypes": maps.transpose(0, 3, 1, 2)}


def with_keypoints(_, values):
    return {"keypoints": decoding.keypoints(values, 3, SIZE[::-1])}


def with_angle(boxes, radians):
    return {"boxes": decoding.turned(boxes, -np.degrees(radians[..., 0], dtype=float))}


def yolov8_seg(rng):
    return yolov8_task(rng, bc.heads.YoloV8Seg, 5, with_masks, [prototypes(rng)], num_masks=5)


def yolov8_pose(rng):
    return yolov8_task(rng, bc.heads.YoloV8Pose, 6, with_keypoints, num_keypoints=2)


def yolov8_obb(rng):
    return yolov8_task(rng, bc.heads.YoloV8Obb, 1, with_angle)


def finished(rng, box_format="xyxy", columns=0, extras=lambda *_: {}, more=(), **options):
    boxes = bc.boxes.convert(unit_boxes(rng), "cxcywh", box_format)
    labels = np.float32(rng.integers(0, CLASSES, (BATCH, ROWS, 1)))
    output = np.concatenate([boxes, scenes.scores((BATCH, ROWS, 1), rng), labels, deltas(rng, columns)], axis=2)

    def meaning(output, *more):
        corners = suppression.to_corners(output[..., :4].astype(float), box_format) * (SIZE[::-1] * 2)
        plain = Meaning(corners, decoding.labelled(output[..., 4], output[..., 5], CLASSES))
        return plain._replace(**extras(corners, output[..., 6:], *more))

    named = {} if options.get("oriented") or box_format == "xyxy" else {"box_format": box_format}
    head = bc.heads.YoloNmsFree(num_classes=CLASSES, normalized=True, input_size=SIZE, **named, **options)
    refuses = (*NO_NMS, "multi_label")
    return Family(
        head, [output, *more], meaning, rules=(("suppress", None),), refuses=refuses, score_place=(0, 4), label_column=5
    )


def finished_yxyx(rng):
    return finished(rng, "yxyx")


def finished_masks(rng):
    return finished(rng, "cxcywh", 5, with_masks, [prototypes(rng)], num_masks=5)


def finished_keypoints(rng):
    return finished(rng, "xywh", 6, with_keypoints, num_keypoints=2)


def finished_angle(rng):
    return finished(rng, "cxcywh", 1, with_angle, oriented=True)


def by_level(*parts):
    """A runtime's list of outputs, from each part's maps."""
    return [level for levels in zip(*parts, strict=True) for level in levels]


def dfl_joined(rng, spare=0, arguments=lambda output: (maps(output, True),), **options):
    """Boxes and classes in one map, with `spare` channels of padding."""
    output = np.concatenate([deltas(rng, 32), logits(rng, CLASSES), deltas(rng, spare) + 9], axis=2)
    return Family(
        bc.heads.Dfl(input_size=SIZE, activation="sigmoid", num_classes=CLASSES, **options),
        [output],
        lambda output: (
            decoding.dfl(output[..., :32], SIZE, STRIDES),
            decoding.sigmoid(output[..., 32 : 32 + CLASSES]),
        ),
        arguments,
        score_place=(0, 40),
    )


def dfl_joined_rows(rng):
    return dfl_joined(rng, arguments=lambda output: (output,))


def dfl_padded(rng):
    return dfl_joined(rng, 14, lambda output: (maps(output, False),), padded=True, bins=8)


def dfl_six_outputs(rng):
    return dfl_maps(rng)._replace(arguments=lambda *tensors: [by_level(*(maps(each, True) for each in tensors))])


def sums(scores):
    return maps(np.asarray(scores).sum(axis=2, keepdims=True), True)


def dfl_nine_outputs(rng):
    return dfl_maps(rng)._replace(
        arguments=lambda sides, scores: [by_level(maps(sides, True), maps(scores, True), sums(scores))]
    )


def dfl_task(rng, columns, extras, more=(), **options):
    """As `yolov8_task`, with a map of each part for each level."""
    family = dfl_maps(rng)

    def meaning(sides, scores, values, *more):
        plain = Meaning(*family.meaning(sides, scores))
        return plain._replace(**extras(plain.boxes, values, *more))

    return Family(
        family.head.replace(**options),
        [*family.tensors, deltas(rng, columns), *more],
        meaning,
        lambda *tensors: [by_level(*(maps(each, False) for each in tensors[:3])) + list(tensors[3:])],
        score_place=(1, 0),
    )


def dfl_thirteen_outputs(rng):
    def arguments(sides, scores, coefficients, last):
        parts = maps(sides, True), maps(scores, True), sums(scores), maps(coefficients, True)
        return [[*by_level(*parts), channels_first(last)]]

    return dfl_task(rng, 5, with_masks, [prototypes(rng)], num_masks=5)._replace(arguments=arguments)


def dfl_keypoints(rng, coding="yolov8", scale=2, offset=0.0):
    def extras(_, values):
        origins, strides = (CELLS[:, :2] + offset) * CELLS[:, 2:], CELLS[:, 2:]
        return {"keypoints": decoding.keypoints(values, 3, scale * strides, origins, decoding.sigmoid)}

    return dfl_task(rng, 6, extras, num_keypoints=2, keypoint_coding=coding)


def dfl_yolo26_keypoints(rng):
    return dfl_keypoints(rng, "yolo26", 1, 0.5)


def dfl_decoded_keypoints(rng):
    def extras(_, values):
        return {"keypoints": decoding.keypoints(values, 2)}

    return dfl_task(rng, 6, extras, num_keypoints=3, keypoint_dims=2, keypoint_coding="decoded")._replace(
        arguments=lambda sides, scores, points: [[*by_level(maps(sides, True), maps(scores, True)), transposed(points)]]
    )


def dfl_angle(rng, activation="sigmoid", turns=lambda values: decoding.sigmoid(values) - 0.25):
    def extras(boxes, values):
        return {"boxes": decoding.turned(boxes, -180 * turns(values[..., 0]), (CELLS[:, :2] + 0.5) * CELLS[:, 2:])}

    return dfl_task(rng, 1, extras, oriented=True, angle_activation=activation)


def dfl_activated_angle(rng):
    return dfl_angle(rng, "none", lambda values: values - 0.25)


def dfl_radians(rng):
    return dfl_angle(rng, "radians", lambda values: values / np.pi)


def flat_levels(tensor, anchors_per_cell=1):
    """[B, ROWS * A, K] as a tensor of rows for each stride."""
    ends = anchors_per_cell * np.cumsum([0, *(height * width for height, width in MAPS)])
    return [reshaped(tensor, lambda values, pair=pair: values[:, slice(*pair)]) for pair in itertools.pairwise(ends)]


def scrfd(rng):
    origins, strides = (CELLS[:, :2] * CELLS[:, 2:]).repeat(2, axis=0), CELLS[:, 2:].repeat(2, axis=0)
    return Family(
        bc.heads.Scrfd(input_size=SIZE),
        [scenes.scores((BATCH, 2 * ROWS, 1), rng), abs(deltas(rng, 4, 2 * ROWS)) + 1, deltas(rng, 10, 2 * ROWS)],
        lambda scores, sides, points: (
            np.tile(origins, 2) + sides * strides * (-1, -1, 1, 1),
            scores,
            decoding.keypoints(points, 2, strides, origins),
        ),
        lambda *tensors: [[level for tensor in tensors for level in flat_levels(tensor, 2)]],
        (("pixel_offset", 1),),
        ONE_CLASS,
        (0, 0),
    )


def scrfd_maps(rng):
    """Logits, no landmarks, and a cell's two anchors side by side."""
    family = scrfd(rng)

    def meaning(scores, sides):
        boxes, scores, _ = family.meaning(scores.reshape(BATCH, -1, 1), sides.reshape(BATCH, -1, 4), family.tensors[2])
        return boxes, decoding.sigmoid(scores)

    return family._replace(
        head=family.head.replace(num_keypoints=0, activation="sigmoid"),
        tensors=[logits(rng, 2), family.tensors[1].reshape(BATCH, ROWS, 8)],
        meaning=meaning,
        arguments=lambda *tensors: [maps(tensor, True) for tensor in tensors],
    )


def yunet(rng):
    shares = [np.float32(rng.uniform(-0.1, 1.02, (BATCH, ROWS, 1))) for _ in range(2)]
    return Family(
        bc.heads.YuNet(input_size=SIZE),
        [*shares, deltas(rng) + np.float32([0, 0, 1, 1]), deltas(rng, 10)],
        lambda scores, objectness, offsets, points: (
            decoding.yolox(offsets, SIZE),
            np.sqrt(scores.clip(0, 1) * objectness.clip(0, 1)),
            decoding.keypoints(points, 2, CELLS[:, 2:], CELLS[:, :2] * CELLS[:, 2:]),
        ),
        lambda *tensors: map(flat_levels, tensors),
        refuses=ONE_CLASS,
        score_place=(0, 0),
    )


def blazeface(rng):
    cells = np.concatenate([CELLS[:96].repeat(2, axis=0), CELLS[96:120].repeat(6, axis=0)])
    origins = (cells[:, :2] + 0.5) * cells[:, 2:]
    regressors = deltas(rng, 16, len(cells)) * 3 + np.float32([0, 0, 30, 30] + [0] * 12)
    return Family(
        bc.heads.BlazeFace(input_size=SIZE),
        [regressors, logits(rng, 1, len(cells))],
        lambda values, scores: (
            decoding.corners(origins + values[..., :2], values[..., 2:4]),
            decoding.sigmoid(scores),
            decoding.keypoints(values[..., 4:], 2, 1.0, origins),
        ),
        rules=(("suppress", "average"),),
        refuses=ONE_CLASS,
        score_place=(1, 0),
    )


def custom(rng):
    """tests/heads/test_custom.py has the rest of what a description can say."""
    head = bc.heads.Custom(
        tensors={"spare": None, "output": bc.heads.Rows(ROWS, box=4, classes=None)},
        scores=bc.heads.Scores("classes"),
        boxes=bc.heads.Boxes("box", box_format="cxcywh", scale=SIZE[::-1]),
    )
    return yolov8(rng, lambda output: (None, output))._replace(head=head)


ALL = {
    family.__name__: family
    for family in (
        *(yolov8, yolov8_rows, yolov8_split, yolov8_seg, yolov8_pose, yolov8_obb),
        *(yolov5, yolov5_maps, yolov5_nhwc_maps, yolox, yolox_columns),
        *(finished, finished_yxyx, finished_masks, finished_keypoints, finished_angle),
        *(dfl, dfl_maps, dfl_nhwc_maps, dfl_joined, dfl_joined_rows, dfl_padded),
        *(dfl_six_outputs, dfl_nine_outputs, dfl_thirteen_outputs),
        *(dfl_keypoints, dfl_yolo26_keypoints, dfl_decoded_keypoints, dfl_angle, dfl_activated_angle, dfl_radians),
        *(ssd, ssd_probabilities, ssd_sigmoid_levels, ssd_softmax_without_background, rcnn, rpn),
        *(detr, detr_softmax_columns, detr_joined, scrfd, scrfd_maps, yunet, blazeface, custom),
    )
}
