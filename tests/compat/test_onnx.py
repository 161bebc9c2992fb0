import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull._engine import threads
from boxcull.compat.onnx import non_max_suppression
from tests.compat.comparisons import ONNX_NMS
from tests.reference import suppression as reference
from tests.support import data, scenes
from tests.support import strategies as some


@data.each_vector("onnx.NonMaxSuppression")
def test_public_vectors(vector):
    if vector.fails:
        with pytest.raises(bc.InputError):
            non_max_suppression(**vector.inputs, **vector.attributes)
    else:
        vector.check(selected_indices=non_max_suppression(**vector.inputs, **vector.attributes))


@given(
    some.seeds,
    some.kinds,
    st.fixed_dictionaries(
        {
            "batch": st.integers(1, 2),
            "classes": st.integers(1, 4),
            "rows": st.integers(1, 70) | st.just(800),
            "center_point_box": st.integers(0, 1),
        }
    ),
    ONNX_NMS.any_options(iou_threshold=some.thresholds),
)
def test_live_onnxruntime_on_inputs_full_of_ties(seed, kind, scene, options):
    pytest.importorskip("onnxruntime")
    ONNX_NMS.assert_agrees_live(seed, options, kind=kind, **scene)


@pytest.mark.parametrize("kind", ["clustered", "pile", "apart"])
@pytest.mark.parametrize(("most", "rows"), [(1, 63), (5, 700), (60, 700), (2**40, 333)])
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "F")])
def test_each_class_is_a_plain_nms_in_which_a_nan_never_passes(monkeypatch, kind, most, rows, dtype, order):
    monkeypatch.setattr(threads, "BYTES_WORTH_A_THREAD", 8000)
    rng = np.random.default_rng(rows)
    boxes = np.array([scenes.KINDS[kind](rows, rng) for _ in range(3)], dtype)
    scores = np.array(rng.integers(0, 200, (3, 2, rows)) / 200, dtype, order=order)
    scores[..., ::7] = np.nan
    expected = [
        [image, label, row]
        for image, label in np.ndindex(3, 2)
        for row in reference.nms(boxes[image], np.nan_to_num(scores[image, label]), 0.5, score_threshold=0.1)[:most]
    ]
    assert non_max_suppression(boxes, scores, most, 0.5, 0.1).tolist() == expected


def test_only_a_candidate_must_have_a_finite_box():
    boxes, scores = np.ones((2, 3, 4), np.float32), np.zeros((2, 2, 3), np.float32)
    boxes[1, 1:, 0], scores[1, 1, 0] = np.nan, 0.9
    assert non_max_suppression(boxes, scores, 5, 0.5, 0.1).tolist() == [[1, 1, 0]]
    scores[1, 0, 2] = 0.5
    with pytest.raises(bc.InputError, match=r"be finite, got \[nan, 1, 1, 1\] in row 2 of image 1"):
        non_max_suppression(boxes, scores, 5, 0.5, 0.1)


def test_too_many_selected_boxes_are_refused(monkeypatch):
    boxes, scores = np.zeros((1, 10, 4)), np.ones((1, 3, 10))
    monkeypatch.setattr("boxcull.compat.onnx.MAX_CANDIDATES", 30)
    assert len(non_max_suppression(boxes, scores, 10)) == 30
    monkeypatch.setattr("boxcull.compat.onnx.MAX_CANDIDATES", 15)
    with pytest.raises(bc.InputError, match="at most 15 boxes"):
        non_max_suppression(boxes, scores, 10)


def test_picodet_gives_the_recorded_selection():
    arrays = data.recording("picodet_xs_320")
    selected = non_max_suppression(arrays["boxes"][:1], arrays["scores"][:1], 1000, 0.6, 0.025)
    np.testing.assert_array_equal(selected, arrays["onnx_nms_selected_0"])
