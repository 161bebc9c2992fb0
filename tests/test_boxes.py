import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support import strategies as some

ONE_BOX = {"xyxy": [1, 2, 5, 10], "yxyx": [2, 1, 10, 5], "xywh": [1, 2, 4, 8], "cxcywh": [3, 6, 4, 8]}


@pytest.mark.parametrize(("source", "target"), list(itertools.product(ONE_BOX, repeat=2)))
def test_convert(source, target):
    assert bc.boxes.convert([[ONE_BOX[source]]], source, target).tolist() == [[ONE_BOX[target]]]
    many, _ = scenes.scene("uniform", 1234)  # these go through a kernel, and a few through NumPy
    few_at_a_time = [bc.boxes.convert(part, source, target) for part in np.array_split(many, 9)]
    np.testing.assert_array_equal(bc.boxes.convert(many, source, target), np.concatenate(few_at_a_time))


@given(
    some.kinds,
    st.integers(0, 40),
    st.integers(0, 40),
    some.reals,
    st.sampled_from(["iou", "ios", "diou"]),
    st.integers(0, 1),
)
def test_overlap_against_the_reference(kind, rows, columns, dtype, overlap, pixel_offset):
    boxes, _ = scenes.scene(kind, rows + columns, dtype=dtype)
    matrix = bc.boxes.overlap(boxes[:rows], boxes[rows:], overlap, pixel_offset=pixel_offset)
    expected = [reference.overlaps(box, boxes[rows:], overlap, pixel_offset) for box in boxes[:rows]]
    np.testing.assert_array_equal(matrix, np.reshape(expected, (rows, columns)))


def test_overlap_names_an_invalid_box():
    with pytest.raises(bc.InputError, match=r"row 1 of second.*box_format"):
        bc.boxes.overlap([[0, 0, 1, 1]], [[0, 0, 1, 1], [5, 5, 1, 1]])


def test_clip_takes_height_then_width():
    assert bc.boxes.clip([[-5, -5, 500, 500]], (100, 200)).tolist() == [[0, 0, 200, 100]]
    assert bc.boxes.clip([[-5, -5, 500, 500]] * 17, (100, 200), box_format="yxyx").tolist() == [[0, 0, 100, 200]] * 17
    boxes = [[-5, 90, 20, 20], [0.1, 0.1, 0.2, 0.2]]
    assert bc.boxes.clip(boxes, (100, 200), box_format="xywh").tolist() == [[0, 90, 15, 10], boxes[1]]
