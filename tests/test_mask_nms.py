import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from tests.reference import variants as reference
from tests.support import scenes
from tests.support import strategies as some


def expected_rows(masks, scores, threshold, labels, overlap="iou"):
    pixels = masks.reshape(len(masks), masks[:1].size).astype(float)
    shared, areas = pixels @ pixels.T, pixels.sum(axis=1)
    with np.errstate(all="ignore"):
        matrix = shared / (np.minimum(areas[:, None], areas) if overlap == "ios" else areas[:, None] + areas - shared)
    return reference.owners(matrix * (labels[:, None] == labels), scores, threshold)[1]


@given(
    st.builds(
        scenes.masks,
        st.integers(0, 80),
        st.tuples(st.integers(1, 40), st.sampled_from([1, 17, 63, 64, 65, 128, 200])),
        some.seeds,
    ),
    st.sampled_from([1, 3]),
    some.thresholds,
    some.limits,
    st.sampled_from(["iou", "ios"]),
    st.sampled_from([bool, np.uint8, np.int32, np.float32]),
    some.arrangements,
)
def test_against_the_reference(scene, classes, threshold, limit, overlap, dtype, how):
    masks, scores = scene
    labels = some.labels_for(scores, classes)
    keep = bc.mask_nms(
        some.rearranged(masks.astype(dtype), how),
        scores,
        threshold,
        labels=labels,
        max_detections=limit,
        overlap=overlap,
    )
    np.testing.assert_array_equal(keep, expected_rows(masks, scores, threshold, labels, overlap)[:limit])


def test_any_value_but_zero_counts_as_set():
    masks, scores = scenes.masks(60, (50, 100))
    np.testing.assert_array_equal(
        bc.mask_nms(masks * np.uint8(255), scores), expected_rows(masks, scores, 0.5, np.zeros(60))
    )


def test_pixels_decide_not_extents():
    stripes = np.arange(100) % 2 == np.arange(2)[:, None, None]
    assert bc.mask_nms(stripes, [0.9, 0.8], 0).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("> 0.5", {"masks": np.full((1, 2, 2), 0.7)}),
        (r"\[N, height, width\]", {"masks": np.ones((1, 4), bool)}),
        ("at most", {"masks": np.broadcast_to(True, (1, 10**6, 10**6))}),
        ("NaN in row 0", {"scores": [np.nan]}),
        ("^overlap", {"overlap": "diou"}),
    ],
)
def test_bad_arguments_are_named(message, changes):
    with pytest.raises(bc.InputError, match=message):
        bc.mask_nms(**{"masks": np.ones((1, 2, 2), bool), "scores": [1]} | changes)
