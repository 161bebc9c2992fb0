import numpy as np
import pytest

import boxcull as bc
from boxcull.heads import Dfl
from tests.reference import suppression as reference
from tests.support import data
from tests.support.checks import assert_detections


def test_one_cell_by_hand():
    logits, scores = np.full((1, 64, 4, 16), np.nan, np.float32), np.zeros((1, 64, 1), np.float32)
    logits[0, 8 + 2] = np.eye(16)[[1, 1, 2, 2]] * 99  # the other cells are never decoded
    scores[0, 8 + 2] = 0.9
    (found,) = Dfl(input_size=(64, 64), strides=(8,), activation="none")(logits.reshape(1, 64, 64), scores)
    assert found.boxes.tolist() == [[12, 4, 36, 28]]


def test_four_columns_are_distances():
    (found,) = Dfl(input_size=8, strides=(8,), activation="none")([[[1.0, 1, 2, 2]]], [[[0.9, 0]]])
    assert found.boxes.tolist() == [[-4, -4, 20, 20]]


def test_picodet():
    arrays = data.recording("picodet_xs_320")
    options = {"score_threshold": 0.025, "iou_threshold": 0.6, "max_detections": 100, "multi_label": True}
    head = Dfl(input_size=320, strides=(8, 16, 32, 64), activation="none", bin_weights=arrays["dfl_project"], **options)
    for image, found in enumerate(head(arrays["dfl_logits"], arrays["scores"])):
        boxes = arrays["boxes"][image] * np.tile(arrays["scale_factor"][image, ::-1], 2)
        assert_detections(found, reference.multiclass_nms(boxes, arrays["scores"][image].T, **options), atol=1e-3)


def test_logits_that_round_to_one_score_are_ties():
    logits = np.float32([[[17, 20], [25, 0]]])
    (found,) = Dfl(input_size=(8, 16), strides=(8,), activation="sigmoid")(np.zeros((1, 2, 4), np.float32), logits)
    assert (found.indices.tolist(), found.labels.tolist(), found.scores.tolist()) == ([0, 1], [0, 0], [1, 1])


def test_a_cubic_map_takes_the_layout_of_the_others():
    sides, scores = (
        [np.zeros((1, 4, side, side), np.float32) for side in (6, 3)],
        [np.zeros((1, 6, side, side), np.float32) for side in (6, 3)],
    )
    scores[0][0, 5, 1, 2] = 0.9
    (found,) = Dfl(input_size=48, strides=(8, 16), activation="none")(sides, scores)
    assert (found.indices.tolist(), found.labels.tolist()) == ([6 + 2], [5])


@pytest.mark.parametrize(
    ("box_shapes", "score_shapes", "message"),
    [
        ([(1, 21, 64)], [(1, 20, 3)], r"box_logits must have shape \[B, 20, K\].*input_size"),
        ([(1, 64, 2, 2), (1, 64, 4, 4)], [(1, 20, 3)], r"list of 2 tensors.*\[B, K, 4, 4\], \[B, K, 2, 2\]"),
        ([(1, 20, 30)], [(1, 20, 3)], r"4 \* bins"),
        ([(2, 20, 64)], [(1, 20, 3)], "batch size"),
        ([(1, 20, 20)], [(1, 20, 20)], "layout="),
    ],
)
def test_a_wrong_tensor_is_told_what_would_fit(box_shapes, score_shapes, message):
    with pytest.raises(bc.InputError, match=message):
        Dfl(input_size=32, strides=(8, 16), activation="none")(
            *([np.zeros(shape) for shape in shapes] for shapes in (box_shapes, score_shapes))
        )
