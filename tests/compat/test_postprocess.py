import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull.compat import acl, tflite
from tests.compat.comparisons import TFLITE_POSTPROCESS, undecoded
from tests.support import data, scenes
from tests.support import strategies as some

OPTIONS = {
    "max_detections": 4,
    "max_classes_per_detection": 1,
    "nms_score_threshold": 0.1,
    "nms_iou_threshold": 0.5,
    "num_classes": 2,
    "y_scale": 10.0,
    "x_scale": 9.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}
both_dialects = pytest.mark.parametrize(
    "operator", [acl.detection_postprocess, tflite.detection_postprocess], ids=["acl", "tflite"]
)


@data.each_vector("acl.detection_postprocess", "tflite.detection_postprocess")
def test_public_vectors(vector):
    operator = getattr(bc.compat, vector.op.partition(".")[0]).detection_postprocess
    boxes, classes, scores, count = operator(**vector.inputs, **vector.attributes)
    vector.check(boxes=boxes, classes=classes, scores=scores, num_detections=count)


@both_dialects
@pytest.mark.parametrize("mode", ["det", "fast100", "regular100"])
def test_ssd_gives_the_recorded_rows(operator, mode):
    arrays = data.recording("ssd_mobilenet_v1_coco_quant")
    tensors = (data.quantized(arrays, key) for key in ("box_encodings", "class_scores", "anchors"))
    boxes, *others = operator(*tensors, **arrays["attrs"][mode])
    np.testing.assert_allclose(
        boxes, arrays[f"{mode}_boxes"], rtol=0, atol=2e-7 * (operator is acl.detection_postprocess)
    )
    for actual, key in zip(others, ("classes", "scores", "count"), strict=True):
        np.testing.assert_array_equal(actual, arrays[f"{mode}_{key}"])


@given(
    some.seeds,
    st.integers(1, 200),
    st.integers(1, 20),
    st.sampled_from(["float32", "uint8"]),
    st.booleans(),
    TFLITE_POSTPROCESS.any_options(),
)
def test_live_litert_on_inputs_full_of_ties(seed, rows, classes, dtype, background, options):
    pytest.importorskip("ai_edge_litert")
    TFLITE_POSTPROCESS.assert_agrees_live(seed, options, rows=rows, classes=classes, dtype=dtype, background=background)


@both_dialects
def test_a_box_fills_adjacent_rows_with_its_best_classes(operator):
    tensors = undecoded([[0, 0, 1, 1], [5, 5, 6, 6]], [[0.2, 0.9, 0.6], [0.5, 0.5, 0.5]])
    boxes, classes, scores, count = operator(*tensors, **OPTIONS | {"num_classes": 3, "max_classes_per_detection": 2})
    assert classes.tolist() == [[1, 2, 0, 1, 0, 0, 0, 0]]
    np.testing.assert_allclose(scores, [[0.9, 0.6, 0.5, 0.5, 0, 0, 0, 0]])
    assert boxes[0, :, 2].tolist() == [1, 1, 6, 6, 0, 0, 0, 0]
    assert count.tolist() == [2]


@both_dialects
def test_fast_mode_ignores_classes_and_regular_mode_does_not(operator):
    tensors = undecoded([[0, 0, 10, 10], [1, 0, 11, 10]], [[0.9, 0], [0, 0.8]])
    assert [operator(*tensors, **OPTIONS, use_regular_nms=regular)[3].item() for regular in (False, True)] == [1, 2]


@both_dialects
@pytest.mark.parametrize("changes", [{}, {"use_regular_nms": True}, {"max_classes_per_detection": 3}])
def test_a_batch_is_its_images_in_turn_and_each_tensor_has_its_own_type(operator, changes):
    rng, options = np.random.default_rng(0), OPTIONS | changes
    encodings, scores = rng.normal(size=(3, 40, 4)).astype(np.float32), scenes.scores((3, 40, 3), rng)
    scores[1] = 0
    scores, anchors = scenes.quantize(scores, np.int8), rng.uniform(1, 2, (40, 4)).astype(np.float32)
    alone = [operator(encodings[[i]], scores.dequantize()[[i]], anchors, **options) for i in range(3)]
    for whole, parts in zip(operator(encodings, scores, anchors, **options), zip(*alone, strict=True), strict=True):
        np.testing.assert_array_equal(whole, np.concatenate(parts))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("class_scores", np.zeros((1, 1, 3), np.uint8)),
        ("class_scores", np.zeros((1, 1, 2), np.float32)),
        ("box_encodings", np.zeros((1, 1, 5), np.float32)),
        ("anchors", np.zeros((1, 3), np.float32)),
        ("y_scale", 0.0),
        ("nms_iou_threshold", 0.0),
        ("max_classes_per_detection", 0),
        ("max_detections", 10**12),
    ],
)
def test_bad_arguments_are_named(name, value):
    tensors = dict(zip(("box_encodings", "class_scores", "anchors"), undecoded([[0, 0, 1, 1]], [[1, 1]]), strict=True))
    with pytest.raises(bc.InputError, match=f"^{name} must"):
        acl.detection_postprocess(**tensors | OPTIONS | {name: value})
