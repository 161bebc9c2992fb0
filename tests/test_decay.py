import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from tests.reference import variants as reference
from tests.support import data, scenes
from tests.support import strategies as some

PAIR = np.float32([[0, 0, 10, 10], [2, 0, 12, 10]]), np.float32([0.9, 0.8])
scene = st.builds(scenes.scene, some.kinds, some.tree_sizes, some.seeds, st.just(np.float64), some.score_levels)
methods = st.sampled_from(["gaussian", "linear"])
measures = st.fixed_dictionaries({}, optional={"overlap": st.sampled_from(["ios", "diou"]), "pixel_offset": st.just(1)})


@given(scene, some.class_counts, methods, st.sampled_from([0.001, 0.3]), some.limits, measures)
def test_soft_nms_against_the_reference(scene, classes, method, floor, limit, measure):
    boxes, scores = scene
    if method == "gaussian":  # scores that tie only up to the rounding of exp have no one right order
        scores = scenes.scene("uniform", len(scores), dtype=np.float64)[1]
    labels = some.labels_for(scores, classes)
    found = bc.soft_nms(
        boxes, scores, method=method, sigma=0.7, score_threshold=floor, labels=labels, max_detections=limit, **measure
    )
    rows, lowered = reference.soft_nms(
        reference.overlap_matrix(boxes, labels, **measure), scores, method, 0.7, 0.3, floor
    )
    np.testing.assert_array_equal(found.indices, rows[:limit])
    np.testing.assert_allclose(found.scores, lowered[:limit], rtol=1e-12)
    assert found == bc.Detections(boxes[found.indices], found.scores, labels[found.indices], indices=found.indices)


@given(scene, some.class_counts, methods, some.limits, measures)
def test_matrix_nms_against_the_reference(scene, classes, method, limit, measure):
    boxes, scores = scene
    labels = some.labels_for(scores, classes)
    everything = bc.matrix_nms(boxes, scores, method=method, sigma=0.7, score_threshold=None, labels=labels, **measure)
    lowered = reference.matrix_nms(reference.overlap_matrix(boxes, labels, **measure), scores, method, 0.7)
    np.testing.assert_allclose(everything.scores[everything.indices.argsort()], lowered, rtol=1e-12)
    assert np.lexsort((everything.indices, -everything.scores)).tolist() == list(range(len(scores)))
    found = bc.matrix_nms(
        boxes, scores, method=method, sigma=0.7, score_threshold=0.3, labels=labels, max_detections=limit, **measure
    )
    assert found == everything[everything.scores > 0.3][:limit]


@pytest.mark.parametrize("function", [bc.soft_nms, bc.matrix_nms])
@pytest.mark.parametrize(("method", "second"), [("gaussian", 0.32889), ("linear", 0.26667)])
def test_a_pair_by_hand(function, method, second):
    found = function(*PAIR, method=method)
    assert found.scores.dtype == np.float32
    np.testing.assert_allclose(found.scores, [0.9, second], atol=1e-5)


@pytest.mark.parametrize("function", [bc.soft_nms, bc.matrix_nms])
def test_thresholds_per_class_hold_after_lowering(function):
    boxes, scores = (np.concatenate([array, array]) for array in PAIR)
    found = function(boxes, scores, labels=[0, 0, 1, 1], score_threshold=[0.5, 0.1], max_detections=3)
    assert found.indices.tolist() == [0, 2, 3]


@pytest.mark.parametrize("function", [bc.soft_nms, bc.matrix_nms])
def test_bad_input_is_named_or_dropped(function):
    for message, changes in [
        ("NaN in row 1", {"scores": np.float32([0.9, np.nan])}),
        ("row 1.*box_format", {"boxes": np.float32([[0, 0, 1, 1], [5, 5, 1, 1]])}),
    ]:
        arguments = {"boxes": PAIR[0], "scores": PAIR[1]} | changes
        with pytest.raises(bc.InputError, match=message):
            function(**arguments)
        assert function(**arguments, on_invalid="drop").indices.tolist() == [0]
    for message, options in [
        ("^sigma", {"sigma": 0}),
        ("^method", {"method": "hard"}),
        ("at least 0", {"score_threshold": None}),
    ]:
        with pytest.raises(bc.InputError, match=message):
            function(PAIR[0], -PAIR[1], **options)


@data.each_vector("caffe2.soft_nms")
def test_caffe2s_vectors(vector):
    options = dict(vector.attributes)
    found = bc.soft_nms(**vector.inputs, score_threshold=options.pop("min_score"), pixel_offset=1, **options)
    vector.check(keep=found.indices, scores=found.scores[found.indices.argsort()])
