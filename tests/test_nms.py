import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boxcull as bc
from tests.reference import suppression as reference
from tests.support import data, scenes
from tests.support import strategies as some

NAN = float("nan")
SCORES = [0.9, 0.8, 0.7]


def kept(boxes, threshold=0.5, dtype=np.float32, scores=None, **options):
    scores = SCORES[: len(boxes)] if scores is None else scores
    return bc.nms(np.array(boxes, dtype), np.array(scores, np.float32), threshold, **options).tolist()


@pytest.mark.parametrize("count", [*range(67), 127, 128, 129, 351, 352, 353, 354])
def test_every_length_around_the_vector_width(count):
    for kind in ("clustered", "apart", "lattice"):
        boxes, scores = scenes.scene(kind, count, seed=count, levels=20)
        np.testing.assert_array_equal(bc.nms(boxes, scores), reference.nms(boxes, scores))


@pytest.mark.parametrize("kind", scenes.KINDS)
@pytest.mark.parametrize("threshold", [0, 0.1, 0.3, 0.5, 0.7, 0.95, 1])
def test_large_scenes_at_every_threshold(kind, threshold):
    boxes, scores = scenes.scene(kind, 1700)  # enough for two rounds, and for two levels of the tree
    np.testing.assert_array_equal(bc.nms(boxes, scores, threshold), reference.nms(boxes, scores, threshold))


@pytest.mark.parametrize("kind", scenes.KINDS)
@pytest.mark.parametrize(
    ("dtype", "levels", "classes", "options"),
    [
        (np.float32, None, 1, {"iou_threshold": 0.5}),
        (np.float32, 3, 3, {"iou_threshold": 0.2, "pixel_offset": 1}),
        (np.float64, 1, 600, {"iou_threshold": 0.0}),
        (np.float64, None, 1, {"iou_threshold": 0.6, "overlap": "ios"}),
        (np.float32, None, 2, {"iou_threshold": 0.3, "overlap": "diou"}),
    ],
)
def test_a_scene_beside_many_boxes_that_stand_alone(kind, dtype, levels, classes, options):
    """So many that all are settled in the order of their places."""
    boxes = scenes.beside_lone_boxes(scenes.scene(kind, 701, dtype=dtype)[0])
    rng = np.random.default_rng(1)
    scores, labels = scenes.scores(len(boxes), rng, levels).astype(dtype), rng.integers(classes, size=len(boxes))
    staying = np.r_[np.sort(reference.nms(boxes[:701], scores[:701], labels=labels[:701], **options)), 701 : len(boxes)]
    expected = staying[np.argsort(-scores[staying], kind="stable")]
    np.testing.assert_array_equal(bc.nms(boxes, scores, labels=labels, **options), expected)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_chain_in_which_each_box_waits_for_the_next(direction):
    left = np.arange(40_000, dtype=np.float32)
    boxes = np.stack([left, 0 * left, left + 2, 0 * left + 1], axis=1)
    boxes[5000:, [1, 3]] += 2 * left[5000:, None]  # the others stand alone
    kept = bc.nms(boxes, direction * left, 0.3)
    in_chain = np.arange(0, 5000, 2) + (direction == 1)
    np.testing.assert_array_equal(kept, np.concatenate([in_chain, np.arange(5000, 40_000)])[::-direction])


@settings(max_examples=3 * settings().max_examples)
@given(
    st.builds(scenes.scene, some.kinds, some.sizes, some.seeds, some.reals, some.score_levels),
    st.fixed_dictionaries(
        {"iou_threshold": some.thresholds, "max_detections": some.limits},
        optional={
            "score_threshold": st.sampled_from([0.25, 0.5, 1.0]),
            "overlap": st.sampled_from(["ios", "diou"]),
            "pixel_offset": st.just(1),
            "box_format": st.sampled_from(["xywh", "cxcywh", "yxyx"]),
        },
    ),
    st.sampled_from([None, [0, 1], [-5, 2**40, 7, -(2**62)], list(range(80))]),
    some.arrangements,
)
def test_all_options_against_the_reference(scene, options, classes, how):
    boxes, scores = scene
    boxes = bc.boxes.convert(boxes, "xyxy", options.get("box_format", "xyxy"))
    labels = None if classes is None else np.random.default_rng(0).choice(classes, len(boxes))
    keep = bc.nms(some.rearranged(boxes, how), some.rearranged(scores, how), labels=labels, **options)
    assert keep.dtype == np.int64
    np.testing.assert_array_equal(keep, reference.nms(boxes, scores, labels=labels, **options))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-22, 0), (1e-6, 0), (1, 1e7), (1, -3e8), (1, 1e13), (1e12, 0), (1e30, 0)]
)
def test_the_index_holds_at_any_scale(dtype, scale, shift):
    boxes, scores = scenes.scene("clustered", 3000, dtype=np.float64)
    boxes, scores = (boxes * scale + shift).astype(dtype), scores.astype(dtype)
    np.testing.assert_array_equal(bc.nms(boxes, scores), reference.nms(boxes, scores))


@pytest.mark.parametrize(
    ("boxes", "options", "expected"),
    [
        ([[0, 0, 400, 400], [8, 0, 408, 400]], {"dtype": np.float16}, [0]),
        ([[0, 0, 70000, 70000], [7000, 0, 77000, 70000]], {"dtype": np.int32}, [0]),
        ([[0, 0, 200, 200], [8, 0, 208, 200]], {"dtype": np.uint8}, [0]),
        ([[-60, -60, 20, 20]] * 2, {"labels": [0, 1], "threshold": 0.3}, [0, 1]),
        ([[0, 0, 10, 10], [-11, -11, -1, -1]], {"labels": [0, 1], "threshold": 0.3}, [0, 1]),
        ([[10, 50, 10.0001, 50.0001], [10.00001, 50, 10.00011, 50.0001]], {"dtype": np.float64}, [0]),
        ([[3, 0, 13, 10], [0, 0, 10, 10], [6, 0, 16, 10]], {"scores": [0.5] * 3}, [0]),
        ([[0, 0, 10, 10]] * 2, {"scores": [-0.0, 0.0]}, [0]),
        ([[0, 0, 10, 10], [20, 0, 30, 10]], {"scores": [-np.inf, np.inf]}, [1, 0]),
        ([[0, 0, 10, 10], [0, 0, 10, 5]], {}, [0, 1]),
        ([[0, 0, 10, 10], [0, 0, 10, 3]], {"threshold": 0.3}, [0, 1]),
        ([[500, 500, 520, 520], [530, 500, 550, 520]], {}, [0, 1]),
        ([[0, 0, 3, 3], [1, 0, 4, 3]], {"threshold": 0.55}, [0, 1]),
        ([[0, 0, 3, 3], [1, 0, 4, 3]], {"threshold": 0.55, "pixel_offset": 1}, [0]),
        ([[50, 50, 60, 60], [0, 0, 10, 10], [1, 0, 11, 10]], {"scores": [0.5, 0.9, 0.8], "labels": [1, 0, 0]}, [1, 0]),
        ([[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10]], {}, [0, 2]),
        ([[0, 0, 10, 10], [5, 5, 5, 5], [5, 5, 5, 5]], {"threshold": 0, "overlap": "ios"}, [0, 1, 2]),
        ([[60, 10, 100, 30], [80, 10, 110, 30]], {"overlap": "ios"}, [0]),
        ([[0, 0, 1, 1], [5, 5, 6, 6]], {"scores": [0.4, 0.4], "labels": [0, 1], "score_threshold": [0.3, 0.5]}, [0]),
        ([[0, 0, 1, 1], [5, 5, 6, 6]], {"score_threshold": 0.8}, [0]),
    ],
)
def test_inputs_that_others_get_wrong(boxes, options, expected):
    assert kept(boxes, **options) == expected


@pytest.mark.parametrize(
    ("pair", "pixel_offset"),
    [([[0.8, 0, 120.149994, 49.7], [0.8, 0, 239.5, 49.7]], 0), ([[0, 0, 0.2, 9], [0, 0, 1, 9]], 1)],
)
def test_a_pair_on_the_edge_is_found_among_thousands(pair, pixel_offset):
    others, scores = scenes.scene("apart", 4000)
    boxes = np.concatenate([np.array(pair, np.float32), others + 300])
    keep = bc.nms(boxes, np.r_[np.float32([0.5, 0.01]), scores], pixel_offset=pixel_offset)
    assert keep.size == 4001
    assert 1 not in keep


@pytest.mark.parametrize(
    "scores",
    [
        np.array([1, 1 + 1e-12]),
        np.array([2**60, 2**60 + 1]),
        np.array([2**63, 2**63 + 1], np.uint64),
        np.int8([-128, 127]),
    ],
)
def test_scores_keep_their_own_order(scores):
    assert bc.nms(np.float32([[0, 0, 1, 1]] * 2), scores).tolist() == [1]


def test_quantised_inputs_count_by_their_real_values():
    boxes, scores = scenes.scene("clustered", 200)
    boxes, scores = scenes.quantize(boxes, np.int16), scenes.quantize(scores, np.uint8)
    expected = reference.nms(boxes.dequantize(), scores.dequantize(), score_threshold=0.3)
    np.testing.assert_array_equal(bc.nms(boxes, scores, score_threshold=0.3), expected)


@data.each_vector("caffe2.nms")
def test_caffe2s_vectors(vector):
    threshold, most = vector.attributes["iou_threshold"], vector.attributes["top_n"]
    vector.check(
        keep=bc.nms(**vector.inputs, iou_threshold=threshold, max_detections=most if most > 0 else None, pixel_offset=1)
    )


def test_empty_lists_give_no_rows():
    assert bc.nms([], [], labels=[]).shape == (0,)


@pytest.mark.parametrize(
    ("boxes", "options", "message", "rest"),
    [
        ([[0, 0, 10, 10], [1, 0, 11, 10], [50, 50, 60, 60]], {"scores": [NAN, 0.9, 0.8]}, "NaN in row 0", [1, 2]),
        ([[0, 0, 10, 10], [1, 0, 11, 10], [NAN] * 4], {"labels": [0, 0, 1]}, "finite.*row 2", [0]),
        ([[0, 0, 10, 10], [0, 0, np.inf, 10]], {}, "finite.*row 1", [0]),
        ([[0, 0, 10, 10], [30, 30, 20, 40]], {"max_detections": 1}, "row 1.*box_format", [0]),
        ([[0, 0, 10, 10], [1e9, 0, -1, 1]], {"box_format": "xywh"}, "negative width.*row 1", [0]),
    ],
)
def test_invalid_rows_are_named_or_dropped(boxes, options, message, rest):
    with pytest.raises(bc.InputError, match=message):
        kept(boxes, **options)
    assert kept(boxes, on_invalid="drop", **options) == rest


def test_a_limit_hides_no_invalid_box():
    boxes, scores = scenes.scene("apart", 5000)
    boxes[scores.argmin()] = NAN
    with pytest.raises(bc.InputError, match=f"row {scores.argmin()}"):
        bc.nms(boxes, scores, max_detections=1)
    assert len(bc.nms(boxes, scores, max_detections=1, score_threshold=0.5)) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("boxes", value) for value in (np.ones((2, 5)), np.ones(8), None, "abcd", [[0, 0, 1], [0, 0, 1, 1]])],
        *[("boxes", np.ones((2, 4), dtype)) for dtype in (bool, complex, object)],
        ("boxes", np.ma.masked_equal(np.eye(2, 4), 1)),
        ("boxes", np.broadcast_to(np.float16(0), (10**10, 4))),
        *[("scores", value) for value in ([1.0], np.ones((2, 1)), 0.5, ["a", "b"])],
        *[("labels", value) for value in ([0], [0.5, 1], [NAN, 1], ["cat", "dog"], np.uint64([2**63, 0]))],
        *[("iou_threshold", value) for value in (-0.1, 50, NAN, "0.5", None, True, [0.5, 0.6])],
        *[("score_threshold", value) for value in (NAN, "high", [0.1, 0.2], [], True)],
        *[("max_detections", value) for value in (-1, 1.5, True)],
        *[("overlap", "giou"), ("box_format", "XYXY"), ("pixel_offset", 2), ("on_invalid", None)],
    ],
)
def test_bad_arguments_are_named(name, value):
    with pytest.raises(bc.InputError, match=f"^{name} must"):
        bc.nms(**{"boxes": np.ones((2, 4)), "scores": np.ones(2), name: value})


def test_an_option_that_changes_in_place_is_read_again():
    threshold = np.array(0.9)
    pair = [[0, 0, 10, 10], [1, 0, 11, 10]]
    assert kept(pair, threshold) == [0, 1]
    threshold[...] = 0.1
    assert kept(pair, threshold) == [0]


def test_dlpack_tensors_are_read():
    class Foreign:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, **options):
            return self.array.__dlpack__(**options)

    boxes, scores = scenes.scene("clustered", 50)
    np.testing.assert_array_equal(bc.nms(Foreign(boxes), Foreign(scores)), reference.nms(boxes, scores))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_torch_tensors_come_back_as_tensors(dtype):
    torch = pytest.importorskip("torch")
    boxes, scores = (
        torch.tensor(array, dtype=getattr(torch, dtype), requires_grad=True) for array in scenes.scene("clustered", 50)
    )
    keep = bc.nms(boxes, scores, torch.tensor(0.5))
    assert keep.dtype == torch.int64
    assert keep.tolist() == reference.nms(*(tensor.detach().float().numpy() for tensor in (boxes, scores))).tolist()
