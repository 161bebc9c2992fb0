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


def zero_maps(*channels):
    """A runtime's outputs for an input of 32 pixels, level after level."""
    return [np.zeros((1, count, side, side), np.float32) for side in (4, 2, 1) for count in channels]


def test_rockchips_pose_has_its_keypoints_decoded_in_one_tensor():
    outputs, points = zero_maps(65), np.float32(np.random.default_rng(0).random((1, 17, 3, 21)))
    outputs[1][0, 64, 1, 0] = 5
    head = Dfl(input_size=32, activation="sigmoid", num_classes=1, num_keypoints=17, score_threshold=0.6)
    (found,) = head.replace(keypoint_coding="decoded")([*outputs, points])
    np.testing.assert_array_equal(found.keypoints, points[..., 16 + 2])
    with pytest.raises(bc.InputError, match=r"extras must have shape \[B, 21, 51\]"):
        head([*outputs, points])


def test_rockchips_oriented_boxes_have_their_angles_in_one_tensor():
    outputs, angles = zero_maps(6), np.full((1, 1, 21), 0.75, np.float32)
    outputs[0][0, :, 1, 2] = 1, 1, 3, 1, -9, 9
    head = Dfl(input_size=32, activation="sigmoid", bins=1, oriented=True, angle_activation="none", score_threshold=0.6)
    (found,) = head([*outputs, angles])
    assert (found.boxes.tolist(), found.labels.tolist()) == ([[20, 20, 32, 16, -90]], [1])


def test_the_parts_may_be_named():
    head, outputs = Dfl(input_size=32, activation="sigmoid", num_masks=3), zero_maps(8, 5, 3)
    outputs[2] += 1
    prototypes = np.ones((1, 3, 8, 8), np.float32)
    batch = head(outputs[::3], outputs[1::3], extras=outputs[2::3], prototypes=prototypes)
    assert batch == head([*outputs, prototypes])
    assert batch[0].masks.any()


@pytest.mark.parametrize(
    ("options", "outputs", "message"),
    [
        ({}, zero_maps(64, 3, 51), "third map of a level needs num_masks, num_keypoints or oriented"),
        ({}, zero_maps(64, 3)[:-1], "1 to 3 maps for each of the 3 strides; got 5"),
        ({}, zero_maps(67), "needs num_classes or bins"),
        ({"num_classes": 3}, zero_maps(80), r"4 \* bins"),
        ({"num_masks": 5}, zero_maps(64, 3, 5), "and then the prototypes; got 9"),
        ({"num_keypoints": 17}, zero_maps(64, 3, 34), r"extras must be a list of 3 tensors.*51"),
    ],
)
def test_a_list_of_outputs_that_does_not_fit_is_refused(options, outputs, message):
    with pytest.raises(bc.InputError, match=message):
        Dfl(input_size=32, activation="none", **options)(outputs)
