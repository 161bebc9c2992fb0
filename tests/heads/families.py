"""For each head: seeded raw tensors, and the boxes and scores that they stand for."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import boxcull as bc
from tests.reference import decoding
from tests.support import scenes

SIZE, STRIDES, CLASSES, BATCH = (64, 96), (8, 16, 32), 18, 2
MAPS = [(8, 12), (4, 6), (2, 3)]
ROWS = 126
V5_ANCHORS = [[10, 13, 16, 30], [30, 61, 62, 45], [116, 90, 156, 198]]


class Family(NamedTuple):
    head: bc.heads.Head
    tensors: list  # float32, columns last
    meaning: Callable  # from such tensors to xyxy boxes and class scores
    arguments: Callable = lambda *tensors: tensors  # from such tensors, in any stored type, to the head's arguments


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


def maps(tensor, channels_first):
    """[B, ROWS, K] as a map for each stride."""
    levels, first = [], 0
    for height, width in MAPS:
        rows = np.s_[:, first : first + height * width]
        level = reshaped(
            tensor, lambda values, rows=rows, width=width: values[rows].reshape(BATCH, -1, width, values.shape[2])
        )
        levels.append(reshaped(level, lambda values: values.transpose(0, 3, 1, 2), 1) if channels_first else level)
        first += height * width
    return levels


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


def yolov5_maps(rng, channels_first=True):
    head = bc.heads.YoloV5(num_classes=CLASSES, anchors=V5_ANCHORS, activation="sigmoid", input_size=SIZE)
    output = np.concatenate(
        [np.concatenate([deltas(rng, 5), logits(rng, CLASSES) + 1], axis=2) for _ in range(2)], axis=2
    )

    def meaning(output):
        levels = [level.reshape(*level.shape[:3], 2, -1).transpose(0, 3, 1, 2, 4) for level in maps(output, False)]
        decoded = decoding.yolov5(levels, V5_ANCHORS, STRIDES)
        return decoding.corners(decoded[..., :2], decoded[..., 2:4]), gated(decoded)

    return Family(head, [output], meaning, lambda output: (maps(output, channels_first),))


def yolov5_nhwc_maps(rng):
    return yolov5_maps(rng, channels_first=False)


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


def dfl_maps(rng, channels_first=True):
    return Family(
        bc.heads.Dfl(input_size=SIZE, activation="sigmoid"),
        [deltas(rng, 32), logits(rng, CLASSES)],
        lambda sides, scores: (decoding.dfl(sides, SIZE, STRIDES), decoding.sigmoid(scores)),
        lambda sides, scores: (maps(sides, channels_first), maps(scores, channels_first)),
    )


def dfl_nhwc_maps(rng):
    return dfl_maps(rng, channels_first=False)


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


ALL = {
    family.__name__: family
    for family in (
        *(yolov8, yolov8_rows, yolov8_split, yolov5, yolov5_maps, yolov5_nhwc_maps, yolox, yolox_columns),
        *(
            dfl,
            dfl_maps,
            dfl_nhwc_maps,
            ssd,
            ssd_probabilities,
            ssd_sigmoid_levels,
            ssd_softmax_without_background,
            rcnn,
        ),
    )
}
