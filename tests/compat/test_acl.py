import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull.compat import acl
from tests.reference import decoding, suppression
from tests.support import data, scenes
from tests.support import strategies as some


@given(
    st.builds(scenes.scene, some.kinds, st.integers(0, 99), some.seeds, levels=st.just(4)),
    st.integers(1, 40),
    some.thresholds,
)
def test_nms_passes_equal_scores_and_pads(scene, size, threshold):
    kept = suppression.nms(*scene, threshold, score_threshold=0.49, max_detections=size).tolist()
    padded = acl.non_max_suppression(*scene, size, 0.5, threshold)
    assert padded.dtype == np.int32
    assert padded.tolist() == kept + [-1] * (size - len(kept))


def test_nms_keeps_flipped_boxes_and_skips_nan_scores():
    boxes = np.float32([[0, 0, 9, 9], [9, 9, 0, 0], [9, 9, 0, 0], [20, 20, 30, 30]])
    assert acl.non_max_suppression(boxes, np.float32([0.9, 0.8, 0.7, np.nan]), 4, 0, 0).tolist() == [0, 1, 2, -1]


@pytest.mark.parametrize("options", [(0, 0.5, 0.5), (1, -0.1, 0.5), (1, 0.5, 1.1)])
def test_nms_refuses_options_out_of_range(options):
    with pytest.raises(bc.InputError):
        acl.non_max_suppression([], [], *options)


def transform(boxes, deltas, width, height, scale, apply_scale, weights, correct_transform_coords, bbox_xform_clip):
    anchors = decoding.center_size(boxes.astype(float) / scale, pixel_offset=1)[:, None]
    corners = decoding.decode(deltas.reshape(len(boxes), -1, 4), anchors, 1 / np.array(weights), bbox_xform_clip)
    corners[..., 2:] -= correct_transform_coords
    corners = corners.clip(0, np.floor(np.array([width, height] * 2) / scale + 0.5) - 1)
    return corners.reshape(deltas.shape) * (scale if apply_scale else 1)


@given(
    some.seeds,
    st.integers(1, 40),
    st.sampled_from([1, 2, 17, 81, 200]),
    st.sampled_from(["float32", "float16", "quantized"]),
    st.fixed_dictionaries(
        {
            "scale": st.sampled_from([1.0, 0.5, 3.0]),
            "apply_scale": st.booleans(),
            "weights": st.sampled_from([(1, 1, 1, 1), (10, 9, 5, 4)]),
            "correct_transform_coords": st.booleans(),
            "bbox_xform_clip": st.sampled_from([0.1, 4.1]),
        }
    ),
)
def test_box_transform_against_the_reference(seed, rows, classes, kind, options):
    rng = np.random.default_rng(seed)
    boxes, deltas = scenes.uniform(rows, rng).clip(0), rng.normal(size=(rows, 4 * classes))
    if kind == "quantized":
        boxes, deltas = bc.Quantized((boxes * 8).astype(np.uint16), 0.125), scenes.quantize(deltas, np.uint8)
    else:
        boxes, deltas = boxes.astype(kind), deltas.astype(kind)
    result = acl.bounding_box_transform(boxes, deltas, 901, 700, **options)
    if kind == "quantized":
        assert (result.values.dtype, result.scale, result.zero_point) == (np.uint16, 0.125, 0)
    else:
        assert result.dtype == kind
    expected = transform(np.asarray(boxes), np.asarray(deltas), 901, 700, **options)
    np.testing.assert_allclose(
        result, expected, atol=0.0625 * (kind == "quantized") + 3e-3, rtol=2**-11 * (kind == "float16")
    )


def test_zero_deltas_move_the_far_corner_unless_corrected():
    box, deltas = np.float32([[10, 10, 20, 20]]), np.zeros((1, 4), np.float32)
    assert acl.bounding_box_transform(box, deltas, 99, 99).tolist() == [[10, 10, 21, 21]]
    assert acl.bounding_box_transform(box, deltas, 99, 99, correct_transform_coords=True).tolist() == box.tolist()


@data.each_vector("caffe2.bbox_transform")
def test_box_transform_on_caffe2s_vectors(vector):
    boxes = acl.bounding_box_transform(**vector.inputs, img_width=1e4, img_height=1e4, **vector.attributes)
    np.testing.assert_allclose(boxes, vector.expected("boxes").clip(0), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("scale", 0),
        ("weights", (1, 1, 1)),
        ("img_width", -1),
        ("deltas", np.ones((2, 6))),
        ("deltas", np.ones((2, 4), np.uint8)),
    ],
)
def test_box_transform_names_bad_arguments(name, value):
    with pytest.raises(bc.InputError, match=f"^{name} must"):
        acl.bounding_box_transform(
            **{"boxes": np.ones((2, 4)), "deltas": np.ones((2, 4)), "img_width": 9, "img_height": 9, name: value}
        )
