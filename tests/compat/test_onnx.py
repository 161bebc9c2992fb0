import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull.compat.onnx import non_max_suppression
from tests.support import data, runtimes, scenes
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
    st.tuples(st.integers(1, 2), st.integers(1, 4), st.integers(1, 70) | st.just(800)),
    st.tuples(st.sampled_from([-1, 0, 2, 30, 2**40]), some.thresholds, st.none() | st.just(0.5), st.integers(0, 1)),
)
def test_live_onnxruntime_on_inputs_full_of_ties(seed, kind, shape, options):
    pytest.importorskip("onnxruntime")
    rng, (batch, _, rows) = np.random.default_rng(seed), shape
    boxes = scenes.KINDS[kind](batch * rows, rng).astype(np.float32).reshape(batch, rows, 4)
    boxes[:, ::5] = boxes[:, ::5, [2, 1, 0, 3]]
    boxes = bc.boxes.convert(boxes, "xyxy", "cxcywh" if options[-1] else "xyxy")
    scores = scenes.scores(shape, rng, 6)
    expected = runtimes.onnxruntime_nms(boxes, scores, *options)()
    np.testing.assert_array_equal(non_max_suppression(boxes, scores, *options), expected, strict=True)


def test_picodet_gives_the_recorded_selection():
    arrays = data.recording("picodet_xs_320")
    selected = non_max_suppression(arrays["boxes"][:1], arrays["scores"][:1], 1000, 0.6, 0.025)
    np.testing.assert_array_equal(selected, arrays["onnx_nms_selected_0"])
