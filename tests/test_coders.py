import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull.coders import CenterSize, Distance
from tests.reference import decoding as reference
from tests.support import data, scenes
from tests.support import strategies as some


@pytest.mark.parametrize("count", [*range(35), 127, 128, 129, 300])
def test_decode_at_every_length(count):
    anchors, _ = scenes.scene("uniform", count)
    deltas = np.random.default_rng(count).normal(size=(2, count, 4)).astype(np.float32)
    expected = reference.decode(deltas, reference.center_size(anchors), (0.1, 0.2, 0.3, 0.4), 0.3)
    boxes = CenterSize(variances=(0.1, 0.2, 0.3, 0.4), max_log_size=0.3).decode(deltas, anchors)
    assert boxes.dtype == np.float32
    np.testing.assert_allclose(boxes, expected, atol=2e-4)


@given(
    st.builds(
        CenterSize,
        weights=st.none() | st.just((10, 8, 5, 4)),
        anchor_format=st.sampled_from(["xyxy", "cxcywh", "xywh", "yxyx"]),
        delta_order=st.sampled_from(["xywh", "yxhw"]),
        log_sizes=st.booleans(),
        pixel_offset=st.integers(0, 1),
        legacy_corners=st.booleans(),
    ),
    st.lists(st.tuples(st.sampled_from([1, 3, 50]), st.booleans(), st.booleans()), max_size=3),
    some.seeds,
)
def test_decode_undoes_encode_however_shapes_broadcast(coder, axes, seed):
    rng = np.random.default_rng(seed)
    shapes = [tuple(axis[0] if axis[side] else 1 for axis in axes) for side in (1, 2)]
    boxes, anchors = (scenes.uniform(int(np.prod(shape)), rng).reshape(*shape, 4) for shape in shapes)
    anchors = bc.boxes.convert(anchors, "xyxy", coder.anchor_format)
    deltas = coder.encode(boxes, anchors)
    np.testing.assert_array_equal(deltas, coder.encode(*np.broadcast_arrays(boxes, anchors)))
    np.testing.assert_allclose(coder.decode(deltas, anchors), np.broadcast_to(boxes, deltas.shape), atol=1e-9)


def test_deltas_in_tensorflows_order():
    boxes = CenterSize(delta_order="yxhw", variances=(1, 2, 1, 1)).decode([1, 0, np.log(2), 0], [0, 0, 10, 20])
    np.testing.assert_allclose(boxes, [0, 30, 10, 70])


@data.each_vector("caffe2.bbox_transform")
def test_caffe2s_vectors(vector):
    coder = CenterSize(pixel_offset=1, legacy_corners=True, max_log_size=vector.attributes["bbox_xform_clip"])
    vector.check(boxes=coder.decode(vector.inputs["deltas"], vector.inputs["boxes"]))


def test_distances_both_ways():
    boxes, points = np.float32([[[12, 4, 36, 28]]]), [[20, 12]]
    assert Distance().encode(boxes, points, 8).tolist() == [[[1, 1, 2, 2]]]
    assert Distance().decode([[[1, 1, 2, 2]]], points, [8]).tolist() == boxes.tolist()


def test_distributions_give_picodets_distances():
    arrays = data.recording("picodet_xs_320")
    boxes = Distance(bin_weights=arrays["dfl_project"]).decode(arrays["dfl_logits"], np.zeros((2125, 2)))
    np.testing.assert_allclose(boxes, arrays["distances"] * (-1, -1, 1, 1), atol=1e-5)


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("not both", lambda: CenterSize(variances=(1, 1, 1, 1), weights=(1, 1, 1, 1))),
        (r"weights\[2\] must", lambda: CenterSize(weights=(1, 1, 0, 1))),
        ("variances must be a list of 4", lambda: CenterSize(variances=(0.1, 0.2))),
        ("broadcast", lambda: CenterSize().decode(np.ones((3, 4)), np.ones((2, 4)))),
        ("at most", lambda: CenterSize().encode(np.ones((10**5, 1, 4)), np.ones((10**5, 4)))),
        ("points must", lambda: Distance().decode(np.ones((3, 4)), np.ones((2, 2)))),
        ("4 \\* 2", lambda: Distance(bin_weights=(0, 1)).decode(np.ones((3, 12)), np.ones((3, 2)))),
    ],
)
def test_bad_arguments_are_named(message, call):
    with pytest.raises(bc.InputError, match=message):
        call()
