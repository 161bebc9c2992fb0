import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boxcull as bc
from boxcull.compat.paddle import box_coder, matrix_nms, multiclass_nms
from tests.support import data, runtimes, scenes
from tests.support import strategies as some

NO_CUTS = {"score_threshold": 0.05, "nms_top_k": -1, "keep_top_k": -1, "background_label": -1, "nms_threshold": 0.5}
PICODET = {"score_threshold": 0.025, "nms_top_k": 1000, "keep_top_k": 100, "nms_threshold": 0.6, "background_label": -1}
FACES = {"score_threshold": 0.25, "nms_top_k": 1000, "keep_top_k": 200}


@pytest.mark.parametrize(
    ("name", "suffix", "options"),
    [
        ("picodet_xs_320", "", PICODET),
        ("picodet_xs_320", "_plus1", PICODET | {"normalized": False}),
        ("ultraface_rfb_320", "", FACES),
    ],
)
def test_recordings_give_paddles_rows(name, suffix, options):
    arrays = data.recording(name)
    boxes = arrays["boxes"]
    scores = arrays["scores"] if "picodet" in name else arrays["scores"].transpose(0, 2, 1)
    rows, index, counts = multiclass_nms(boxes, scores, **options)
    expected = [arrays[f"paddle_det{suffix}_{image}"] for image in range(len(boxes))]
    np.testing.assert_array_equal(rows, np.concatenate(expected))
    assert counts.tolist() == list(map(len, expected))
    in_batch = [arrays[f"paddle_index{suffix}_{image}"] + image * boxes.shape[1] for image in range(len(boxes))]
    np.testing.assert_array_equal(index[:, 0], np.concatenate(in_batch))


@settings(max_examples=2 * settings().max_examples)
@given(
    some.seeds,
    some.kinds,
    st.integers(1, 70) | st.sampled_from([900, 2500]),
    st.booleans(),
    st.fixed_dictionaries(
        {
            "score_threshold": st.sampled_from([0.0, 0.5]),
            "nms_top_k": st.sampled_from([-1, 0, 3, 500]),
            "keep_top_k": st.sampled_from([-1, 1, 20, 400]),
            "nms_threshold": some.thresholds,
            "normalized": st.booleans(),
            "nms_eta": st.sampled_from([1.0, 1.1, 0.999, 0.9, 0.3]),
            "background_label": st.integers(-1, 4),
        }
    ),
)
def test_live_multiclass_nms_on_inputs_full_of_ties(seed, kind, rows, flips, options):
    pytest.importorskip("paddle")
    rng = np.random.default_rng(seed)
    boxes = scenes.KINDS[kind](2 * rows, rng).astype(np.float32).reshape(2, rows, 4)
    if flips:
        boxes[:, ::7] = boxes[:, ::7, [2, 3, 0, 1]]
    scores = scenes.scores((2, 4, rows), rng, 6)
    expected = runtimes.paddle_multiclass_nms(boxes, scores, **options)()
    for actual, wanted in zip(multiclass_nms(boxes, scores, **options), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted.numpy(), strict=True)


def test_an_image_with_nothing_has_a_count_of_zero():
    rows, index, counts = multiclass_nms(np.float32([[[0, 0, 10, 10]]] * 2), np.float32([[[0.9]], [[0.01]]]), **NO_CUTS)
    np.testing.assert_allclose(rows, [[0, 0.9, 0, 0, 10, 10]])
    assert (index.tolist(), counts.tolist()) == ([[0]], [1, 0])


@pytest.mark.parametrize(("eta", "count"), [(1.1, 2), (1.0, 2), (0.8, 1)])
def test_eta_lowers_the_threshold_only_below_one(eta, count):
    boxes, scores = np.float32([[[0, 0, 10, 10], [1, 0, 11, 10]]]), np.float32([[[0.9, 0.8]]])
    assert multiclass_nms(boxes, scores, **NO_CUTS | {"nms_threshold": 0.9, "nms_eta": eta})[2].item() == count


def test_a_nan_box_is_reported_rather_than_wiping_out_its_class():
    with pytest.raises(bc.InputError, match="row 0 of image 0"):
        multiclass_nms(np.float32([[[np.nan] * 4, [0, 0, 1, 1]]]), np.float32([[[0.9, 0.8]]]), **NO_CUTS)


def test_shapes_must_agree():
    with pytest.raises(bc.InputError, match=r"scores must have shape \[1, C, 5\]"):
        multiclass_nms(np.ones((1, 5, 4)), np.ones((1, 5, 3)), **NO_CUTS)


@pytest.mark.parametrize("variance", ["tensor", "numbers", "absent"])
@pytest.mark.parametrize("normalized", [True, False])
@pytest.mark.parametrize(
    ("code_type", "axis"), [("encode_center_size", 0), ("decode_center_size", 0), ("decode_center_size", 1)]
)
def test_live_box_coder(variance, normalized, code_type, axis):
    pytest.importorskip("paddle")
    rng = np.random.default_rng(0)
    for count, others in ((1, 1), (17, 3), (150, 5), (3, 150)):
        priors = scenes.uniform(count, rng).astype(np.float32)
        variances = {
            "tensor": np.float32(rng.uniform(0.1, 0.3, (count, 4))),
            "numbers": [0.1, 0.2, 0.3, 0.4],
            "absent": None,
        }
        shape = (count, others, 4) if axis else (others, count, 4)
        target = np.float32(scenes.uniform(others, rng) if "encode" in code_type else rng.normal(size=shape))
        arguments = priors, variances[variance], target, code_type, normalized, axis
        expected = runtimes.paddle_box_coder(*arguments)().numpy()
        np.testing.assert_allclose(box_coder(*arguments), expected, rtol=1e-6, atol=2e-4, strict=True)


def test_box_coder_gives_the_recorded_faces():
    arrays = data.recording("ultraface_rfb_320")
    priors = bc.boxes.convert(arrays["priors"], "cxcywh", "xyxy")
    boxes = box_coder(priors, arrays["variances"], arrays["loc"], "decode_center_size")
    np.testing.assert_allclose(boxes, arrays["paddle_box_coder"], rtol=0, atol=3e-7)


def test_unnormalised_coding_comes_back_half_a_pixel_lower():
    priors, box = [[0, 0, 9, 9]], [[2, 3, 12, 20]]
    deltas = box_coder(priors, None, box, box_normalized=False)
    np.testing.assert_allclose(box_coder(priors, None, deltas, "decode_center_size", False)[0], np.array(box) - 0.5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("prior_box_var", [1, 2]), ("target_box", np.ones((3, 2, 4))), ("code_type", "decode"), ("axis", 2)],
)
def test_box_coder_names_bad_arguments(name, value):
    valid = {
        "prior_box": np.ones((3, 4)),
        "prior_box_var": None,
        "target_box": np.ones((2, 3, 4)),
        "code_type": "decode_center_size",
    }
    with pytest.raises(bc.InputError, match=f"^{name} must"):
        box_coder(**valid | {name: value})


@given(
    some.seeds,
    st.sampled_from(["clustered", "uniform", "pile", "identical"]),
    st.integers(1, 300),
    st.tuples(
        st.sampled_from([0.0, 0.5]), st.sampled_from([0.0, 0.3]), st.sampled_from([-1, 20]), st.sampled_from([-1, 30]),
        st.booleans(), st.sampled_from([2.0, 0.5]), st.integers(-1, 2), st.booleans(),
    ),
)  # fmt: skip
def test_live_matrix_nms(seed, kind, rows, options):
    paddle = pytest.importorskip("paddle")
    rng = np.random.default_rng(seed)
    boxes, scores = np.float32(scenes.KINDS[kind](2 * rows, rng)).reshape(2, rows, 4), scenes.scores((2, 3, rows), rng)
    expected = paddle.vision.ops.matrix_nms(
        paddle.to_tensor(boxes), paddle.to_tensor(scores), *options, return_index=True
    )
    ours, theirs = matrix_nms(boxes, scores, *options, return_index=True), [output.numpy() for output in expected]
    np.testing.assert_array_equal(ours[1], theirs[1], strict=True)
    np.testing.assert_allclose(ours[0][:, 1], theirs[0][:, 1], rtol=1e-5)
    # Paddle leaves equal scores to an unstable sort.
    ours, theirs = (np.unique(np.column_stack([index, found]), axis=0) for found, _, index in (ours, theirs))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@given(
    some.seeds,
    st.sampled_from(["clustered", "pile", "identical"]),
    st.tuples(
        st.sampled_from([-1, 0, 0.3]), st.sampled_from([-1, 0, 0.4]), st.sampled_from([-1, 20]), st.integers(0, 12),
        st.booleans(),
    ),
)  # fmt: skip
def test_the_limit_of_matrix_nms_cuts_only_the_end_of_each_images_rows(seed, kind, options):
    rng, (threshold, floor, top_k, limit, gaussian) = np.random.default_rng(seed), options
    boxes = np.float32(scenes.KINDS[kind](300, rng)).reshape(3, 100, 4)
    scores = scenes.scores((3, 3, 100), rng, 30) - np.float32([0, 0.5, 2])[:, None, None]
    everything, counts, _ = matrix_nms(boxes, scores, threshold, floor, top_k, -1, gaussian)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("boxcull.engine.matrix._FIRST_WANTED", 1)
        rows, _, _ = matrix_nms(boxes, scores, threshold, floor, top_k, limit, gaussian)
    expected = [own[:limit] for own in np.split(everything, counts.cumsum()[:-1])]
    np.testing.assert_array_equal(rows, np.concatenate(expected))
