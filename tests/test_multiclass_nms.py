import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boxcull as bc
from tests.reference import suppression as reference
from tests.support import data, scenes
from tests.support import strategies as some
from tests.support.checks import assert_detections


def batch_of(kind, images, rows, classes, seed=0, levels=None, per_class=False):
    rng = np.random.default_rng(seed)
    shape = (images, rows, classes) if per_class else (images, rows)
    boxes = scenes.KINDS[kind](int(np.prod(shape)), rng).astype(np.float32).reshape(*shape, 4)
    return boxes, scenes.sparse_scores((images, rows, classes), rng, levels)


def assert_matches_reference(boxes, scores, given_scores=None, **options):
    batch = bc.multiclass_nms(boxes, scores if given_scores is None else given_scores, **options)
    assert len(batch) == len(boxes)
    for found, own_boxes, own_scores in zip(batch, boxes, scores, strict=True):
        assert_detections(found, reference.multiclass_nms(own_boxes, own_scores, **options))


@settings(max_examples=2 * settings().max_examples)
@given(
    st.builds(
        batch_of,
        some.kinds,
        st.integers(0, 3),
        st.integers(0, 150),
        st.integers(1, 35),
        some.seeds,
        some.score_levels,
        st.booleans(),
    ),
    st.fixed_dictionaries(
        {
            "iou_threshold": some.thresholds,
            "max_detections": some.limits,
            "score_threshold": st.sampled_from([0.015, 0.25]),
        },
        optional={
            "max_per_class": st.integers(1, 4),
            "multi_label": st.just(False),
            "class_agnostic": st.just(True),
            "classes": st.just([0]),
            "overlap": st.just("ios"),
            "pixel_offset": st.just(1),
        },
    ),
    some.arrangements,
)
def test_all_options_against_the_reference(batch, options, how):
    boxes, scores = batch
    assert_matches_reference(some.rearranged(boxes, how), scores, some.rearranged(scores, how), **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint8, np.int16, np.uint16])
@pytest.mark.parametrize("how", ["packed", "class-major", "sliced"])
def test_every_stored_type_at_every_width(dtype, how):
    for rows, classes in [
        *((70, classes) for classes in (1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130)),
        *((rows, 3) for rows in (1, 15, 16, 17, 63, 64, 65, 129)),
    ]:
        boxes, scores = batch_of("clustered", 2, rows, classes, seed=rows + classes)
        for axis in (None, 2, 1) if np.issubdtype(dtype, np.integer) else (None,):
            if np.issubdtype(dtype, np.integer):
                plain = scenes.quantize(scores, dtype, axis)
                stored, real = bc.Quantized(some.rearranged(plain.values, how), *plain.affine, axis), plain.dequantize()
            else:
                stored = some.rearranged(scores.astype(dtype), how)
                real = stored.astype(np.promote_types(dtype, np.float32))
            assert_matches_reference(boxes, real, stored, score_threshold=0.5, max_detections=10)


@pytest.mark.parametrize("kind", ["identical", "pile", "clustered"])
@pytest.mark.parametrize("levels", [None, 1, 3])
def test_the_cut_widens_until_the_limit_is_reached(kind, levels):
    boxes, scores = batch_of(kind, 3, 900, 20, levels=levels)
    boxes[1] = batch_of("apart", 1, 900, 1)[0][0]  # this image is done at once, the others are not
    assert_matches_reference(boxes, scores, max_detections=50)


def test_thresholds_per_class():
    (found,) = bc.multiclass_nms([[[0, 0, 1, 1], [5, 5, 6, 6]]], [[[0.4, 0.1], [0.1, 0.4]]], score_threshold=[0.3, 0.5])
    assert (found.indices.tolist(), found.labels.tolist()) == ([0], [0])


def test_boxes_come_back_in_their_format():
    boxes, scores = batch_of("clustered", 1, 60, 3)
    boxes = bc.boxes.convert(boxes, "xyxy", "cxcywh")
    assert_matches_reference(boxes, scores, box_format="cxcywh", max_detections=9)
    assert bc.multiclass_nms(boxes, scores, box_format="cxcywh")[0].box_format == "cxcywh"


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3), (2, 5, 0)])
def test_empty_axes(shape):
    batch = bc.multiclass_nms(np.ones((*shape[:2], 4), np.float32), np.ones(shape, np.float32), max_detections=3)
    assert [found.boxes.shape for found in batch] == [(0, 4)] * shape[0]


@pytest.mark.parametrize("how", ["packed", "class-major"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("column", [0, 7, 19])
def test_no_maximum_hides_a_nan(how, dtype, column):
    boxes, scores = batch_of("apart", 2, 500, 20)
    scores[1, 321, column] = np.nan
    scores = some.rearranged(scores.astype(dtype), how)
    with pytest.raises(bc.InputError, match="NaN in row 321 of image 1"):
        bc.multiclass_nms(boxes, scores, score_threshold=0.9, max_detections=1)
    dropped = bc.multiclass_nms(boxes, scores, score_threshold=0.001, on_invalid="drop")[1]
    assert set(dropped.indices) == set(range(500)) - {321}


@pytest.mark.parametrize("box", [[0, 0, np.inf, 1], [5, 5, 1, 9]])
def test_a_limit_hides_no_invalid_box(box):
    boxes, scores = batch_of("apart", 1, 2000, 4)
    row = scores[0].max(axis=1).argmin()
    boxes[0, row] = box
    with pytest.raises(bc.InputError, match=f"row {row} of image 0"):
        bc.multiclass_nms(boxes, scores, max_detections=2)
    expected = bc.multiclass_nms(boxes, scores, max_detections=2, score_threshold=0.5)
    assert bc.multiclass_nms(boxes, scores, max_detections=2, on_invalid="drop") == expected


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("scores", {"scores": np.ones((5, 3))}),
        ("boxes", {"scores": np.ones((1, 3, 5))}),
        ("boxes", {"boxes": np.ones((1, 5, 2, 4))}),
        ("score_threshold", {"score_threshold": [0.1, 0.2]}),
        (r"classes\[0\]", {"classes": [3]}),
        ("multi_label", {"multi_label": "yes"}),
    ],
)
def test_bad_arguments_are_named(name, changes):
    with pytest.raises(bc.InputError, match=f"^{name} must"):
        bc.multiclass_nms(**{"boxes": np.ones((1, 5, 4)), "scores": np.ones((1, 5, 3)), **changes})


def test_picodet_gives_paddles_detections():
    arrays = data.recording("picodet_xs_320")
    batch = bc.multiclass_nms(
        arrays["boxes"], arrays["scores"].transpose(0, 2, 1), 0.6, score_threshold=0.025, max_detections=100
    )
    for image, found in enumerate(batch):
        rows = np.column_stack([found.labels, found.scores, found.boxes])[found.labels.argsort(kind="stable")]
        np.testing.assert_array_equal(rows, arrays[f"paddle_det_{image}"])


@pytest.mark.parametrize("classes", [20, 40])
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_float16_is_found_above_its_threshold_or_named_as_nan(classes, order):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    boxes, scores = np.zeros((1, 2**16, 4), np.float32), np.full((2**16, classes), -np.inf, np.float16, order)
    scores[np.arange(2**16), np.arange(2**16) % classes] = halves
    with np.errstate(invalid="ignore"):  # Arm reports the signalling NaNs
        widened = np.float32(halves)
    for threshold in (-np.inf, -3, -1e-7, 0, 0.25, 65504):
        (found,) = bc.multiclass_nms(boxes, scores[None], score_threshold=threshold, on_invalid="drop")
        assert np.array_equal(np.sort(found.indices), np.flatnonzero(widened > threshold))
    for row in (0x7C01, 0x7FFF, 0xFC01, 0xFFFF):
        lone = np.zeros_like(scores[:100])
        lone[70, 3] = halves[row]
        with pytest.raises(bc.InputError, match="NaN in row 70 "):
            bc.multiclass_nms(boxes[:, :100], lone[None], score_threshold=0.5)
