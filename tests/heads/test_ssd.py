import numpy as np
import pytest

import boxcull as bc
from boxcull.heads import Ssd
from tests.support import data


@pytest.mark.parametrize(("activation", "key"), [("none", "scores"), ("softmax", "logits")])
def test_faces_give_paddles_detections(activation, key):
    arrays = data.recording("ultraface_rfb_320")
    batch = Ssd(arrays["priors"], activation=activation, iou_threshold=0.3)(arrays["loc"], arrays[key])
    for image, found in enumerate(batch):
        np.testing.assert_array_equal(found.indices, arrays[f"paddle_index_{image}"])
        np.testing.assert_allclose(
            np.column_stack([found.labels + 1, found.scores, found.boxes]), arrays[f"paddle_det_{image}"], atol=1e-6
        )


def test_ssd_mobilenet_gives_litert_detections():
    arrays = data.recording("ssd_mobilenet_v1_coco_quant")
    anchors = data.quantized(arrays, "anchors").dequantize()[:, [1, 0, 3, 2]]
    head = Ssd(
        anchors,
        activation="none",
        delta_order="yxhw",
        class_agnostic=True,
        iou_threshold=0.6,
        score_threshold=0,
        max_detections=10,
    )
    for image, found in enumerate(
        head(data.quantized(arrays, "box_encodings"), data.quantized(arrays, "class_scores"))
    ):
        np.testing.assert_array_equal(
            [found.labels, found.scores], [arrays["det_classes"][image], arrays["det_scores"][image]]
        )
        np.testing.assert_allclose(found.convert("yxyx").boxes, arrays["det_boxes"][image], atol=1e-6)


@pytest.mark.parametrize(("order", "expected"), [("xywh", [[12, 28], [10, 20]]), ("yxhw", [[14, 24], [10, 20]])])
def test_keypoints_are_decoded_like_centres(order, expected):
    head = Ssd([[10, 20, 20, 40]], activation="none", background="none", num_keypoints=2, delta_order=order)
    (found,) = head(np.float32([[[0, 0, 0, 0, 1, 2, 0, 0]]]), np.float32([[[0.9]]]))
    np.testing.assert_allclose(found.keypoints, [expected])


def test_changing_the_callers_anchors_changes_nothing():
    anchors = np.float32([[5, 5, 2, 2]])
    head = Ssd(anchors, activation="none")
    anchors *= 9
    assert head.replace()(np.zeros((1, 1, 4), np.float32), np.ones((1, 1, 2), np.float32))[0].boxes.tolist() == [
        [4, 4, 6, 6]
    ]


@pytest.mark.parametrize(
    ("options", "shapes", "message"),
    [
        ({}, [(1, 4, 4), (1, 3, 2)], r"deltas must have shape \[B, 3, 4\]"),
        ({}, [(1, 3, 14), (1, 3, 2)], "num_keypoints=0"),
        ({}, [(1, 3, 4), (1, 2, 3)], r"scores must have shape \[B, 3, K\]"),
        ({}, [(1, 3, 4), (1, 3, 1)], "background='first'"),
        ({"num_classes": 4}, [(1, 3, 4), (1, 3, 4)], "4 classes and the background"),
        ({"input_size": 300}, [], "must be normalised"),
        ({"activation": "relu"}, [], "activation must be one of"),
    ],
)
def test_what_does_not_fit_is_named(options, shapes, message):
    with pytest.raises(bc.InputError, match=message):
        Ssd(np.full((3, 4), 50), **{"activation": "none"} | options)(*map(np.zeros, shapes))
