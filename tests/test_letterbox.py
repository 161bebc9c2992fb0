import numpy as np
import pytest

import boxcull as bc
from tests.support import data


def test_the_padding_that_was_applied_is_the_one_undone():
    box = bc.Letterbox.fit((1002, 2000), 640)
    assert (box.resized_size, box.pad) == ((321, 640), (159, 0))
    assert box.boxes_to_image([[32, 191, 64, 223]]).tolist() == [[100, 100, 200, 200]]
    assert box.boxes_to_input([[100, 100, 200, 200]]).tolist() == [[32, 191, 64, 223]]


def test_rounding_down_keeps_the_long_side_whole():
    assert {bc.Letterbox.fit((side, 100), 416, rounding="down").resized_size[0] for side in range(101, 999)} == {416}


@pytest.mark.parametrize(
    ("name", "size", "style"),
    [("yolox_nano", 416, {"centered": False, "rounding": "down"}), ("agpl/yolov8n_int8", 640, {})],
)
def test_it_matches_how_the_recordings_were_made(name, size, style):
    arrays = data.recording(name)
    for image_size, ratio, pad in zip(arrays["image_hw"], arrays["ratio"], arrays["pad_xy"], strict=True):
        box = bc.Letterbox.fit(image_size, size, **style)
        np.testing.assert_allclose([*box.gain, *box.pad], [ratio, ratio, *pad[::-1]], rtol=1e-6)


def test_boxes_keypoints_and_masks_move_together():
    masks = np.zeros((1, 8, 8), bool)
    masks[0, 3:5, 1:9] = True
    found = bc.Detections([[1, 3, 8, 2]], [0.9], box_format="xywh", masks=masks, keypoints=[[[1, 3, 0.7]]])
    moved = bc.Letterbox.fit((8, 16), 8).to_image(found, clip=True)
    assert moved.boxes.tolist() == [[2, 2, 14, 4]]
    assert moved.keypoints.tolist() == [[[2, 2, 0.7]]]
    assert moved.masks.shape == (1, 8, 16)
    assert moved.masks.sum() == moved.masks[0, 2:6, 2:].sum() == 4 * 14


def test_stretch_has_a_gain_for_each_axis():
    assert bc.Letterbox.stretch((600, 150), 300).boxes_to_image([0, 0, 300, 300]).tolist() == [0, 0, 150, 600]


def test_a_record_must_fit_its_input():
    with pytest.raises(bc.InputError, match="must fit"):
        bc.Letterbox((10, 10), (8, 8), (8, 8), (0.8, 0.8), (1, 0))


def test_rotated_boxes_keep_their_shape():
    found = bc.Detections([[4, 4, 2, 1, 200]], [0.9], box_format="cxcywhr")
    assert bc.Letterbox.fit((8, 16), 8).to_image(found, clip=True).boxes.tolist() == [[8, 4, 4, 2, 200]]
    sheared = bc.Letterbox.stretch((8, 16), 8).to_image(found)
    assert sheared == found.convert("xyxyxyxy").replace(boxes=found.convert("xyxyxyxy").boxes * ([2, 1] * 4))
