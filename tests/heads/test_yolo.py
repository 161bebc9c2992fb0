import numpy as np
import pytest

import boxcull as bc
from boxcull.heads import YoloNmsFree, YoloV5, YoloV8, YoloV8Obb, YoloV8Pose, YoloV8Seg, YoloX
from tests.heads import families
from tests.reference import decoding
from tests.reference import suppression as reference
from tests.support import data, scenes
from tests.support.checks import assert_detections


def row_output(*rows):
    return np.float32([rows])


@pytest.mark.parametrize(("score_threshold", "multi_label"), [(0.25, False), (0.001, True)])
def test_real_outputs(score_threshold, multi_label):
    options = {
        "score_threshold": score_threshold,
        "iou_threshold": 0.6,
        "multi_label": multi_label,
        "max_detections": 300,
    }
    output = data.recording("agpl/yolov8n_int8")["output"]
    for found, rows in zip(YoloV8(num_classes=80, **options)(output), output.transpose(0, 2, 1), strict=True):
        assert_detections(
            found, reference.multiclass_nms(reference.to_corners(rows[:, :4], "cxcywh"), rows[:, 4:], **options)
        )
    output = data.recording("yolox_nano")["output"]
    for found, rows in zip(YoloX(num_classes=80, input_size=416, **options)(output), output, strict=True):
        assert_detections(
            found,
            reference.multiclass_nms(decoding.yolox(rows, (416, 416)), families.gated(rows), **options),
            atol=1e-4,
        )


@pytest.mark.parametrize(
    ("head", "shape", "message"),
    [
        (
            YoloV8(num_classes=80),
            (1, 116, 8400),
            r"\[B, N, 84\] or \[B, 84, N\], got \[1, 116, 8400\].*YoloV8Seg\(num_classes=80, num_masks=32",
        ),
        (YoloV8(num_classes=80), (1, 25200, 85), "YoloV5 or YoloX with num_classes=80"),
        (YoloV8(num_classes=1), (1, 56, 8400), "num_keypoints=17"),
        (YoloV8(num_classes=80), (84, 8400), r"\[B, 84, N\]"),
        (YoloV8(num_classes=80), (1, 84, 84), "layout="),
        (YoloV5(num_classes=80), (1, 84, 8400), r"YoloV8\(num_classes=80\)"),
        (YoloV5(num_classes=80), (1, 255, 20, 20), "anchors"),
        (YoloX(num_classes=80, input_size=640), (1, 3549, 85), r"\[B, 8400, 85\].*input_size"),
        (YoloNmsFree(num_classes=80), (1, 84, 8400), r"\[B, N, 6\].*YoloV8"),
    ],
)
def test_a_wrong_tensor_is_told_what_would_fit(head, shape, message):
    with pytest.raises(bc.InputError, match=message):
        head(np.zeros(shape, np.float32))


def test_a_layout_settles_a_square_tensor():
    output = np.zeros((1, 5, 5), np.float32)
    output[0, 4, 2] = 0.9
    assert YoloV8(num_classes=1, layout="channels_first")(output)[0].indices.tolist() == [2]
    assert len(YoloV8(num_classes=1, layout="channels_last")(output)[0]) == 0


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32])
def test_scores_that_share_a_scale_with_pixels_are_refused(dtype):
    with pytest.raises(bc.InputError, match="separate tensors"):
        YoloV8(num_classes=1)(bc.Quantized(np.zeros((1, 5, 9), dtype), 2.5))
    boxes, scores = bc.Quantized(np.int8([[[0, 0, 9, 9]]]), 2.5, -128), bc.Quantized(np.int8([[[102]]]), 1 / 256, -128)
    assert YoloV8(num_classes=1)(boxes, scores)[0].scores.tolist() == [0.8984375]


def test_a_decoded_box_counts_down_to_the_last_detection():
    output = row_output([5, 5, 2, 2, 0.9], [np.inf, 5, 2, 2, 0.8], [50, 50, -2, -2, 0.7])
    assert len(YoloV8(num_classes=1, max_detections=1)(output)[0]) == 1
    with pytest.raises(bc.InputError, match=r"finite.*row 1 of image 0"):
        YoloV8(num_classes=1, max_detections=2)(output)
    assert YoloV8(num_classes=1, on_invalid="drop")(output)[0].indices.tolist() == [0, 2]  # inside out is just empty


def test_nothing_is_cut_unless_asked():
    output = row_output(*([20 * i, 5, 10, 10, 0.9] for i in range(2000)))
    assert [len(found) for found in YoloV8(num_classes=1)(output.repeat(3, axis=0))] == [2000] * 3


def test_raw_maps_with_an_anchor_axis_or_already_activated():
    family = families.yolov5_maps(np.random.default_rng(0))
    (maps,) = family.arguments(*family.tensors)
    expected = family.head(maps)
    assert (
        family.head([level.reshape(2, 2, -1, *level.shape[2:]).transpose(0, 1, 3, 4, 2) for level in maps]) == expected
    )
    activated = family.head.replace(activation="none")([np.float32(decoding.sigmoid(level)) for level in maps])
    for found, wanted in zip(activated, expected, strict=True):
        assert_detections(found, (wanted.boxes, wanted.scores, wanted.labels, wanted.indices), atol=1e-4, rtol=1e-6)


def empty_map_and_head(columns_first):
    """Logits of 64 cells that are all far from passing, as [1, 8, 8, 25] in either memory order."""
    logits = np.full((1, 25, 8, 8) if columns_first else (1, 8, 8, 25), -20, np.float32)
    head = YoloV5(num_classes=20, anchors=[[8, 8]], strides=[8], activation="sigmoid", input_size=64)
    return logits.transpose(0, 2, 3, 1) if columns_first else logits, head


@pytest.mark.parametrize("columns_first", [False, True])
@pytest.mark.parametrize("column", [4, 12])
@pytest.mark.parametrize("logit", [-15, -1.1, 0, 9, 15])
def test_a_lone_score_just_above_its_threshold_is_found(columns_first, column, logit):
    logits, head = empty_map_and_head(columns_first)
    logits[0, 2, 5, [4, 12]] = 30
    logits[0, 2, 5, column] = logit
    (score,) = head.replace(score_threshold=None, max_detections=1)([logits])[0].scores
    thresholds = np.where(np.arange(20) == 7, np.nextafter(score, np.float32(0)), 1)
    assert head.replace(score_threshold=thresholds)([logits])[0].indices.tolist() == [21]
    assert len(head.replace(score_threshold=score)([logits])[0]) == 0


@pytest.mark.parametrize("columns_first", [False, True])
@pytest.mark.parametrize("column", [4, 12])
def test_a_lone_nan_among_low_logits_is_named(columns_first, column):
    logits, head = empty_map_and_head(columns_first)
    logits[0, 2, 5, column] = np.nan
    with pytest.raises(bc.InputError, match="NaN in row 21 "):
        head([logits])


def test_keypoints_follow_their_boxes():
    output = row_output([0.5, 0.5, 0.2, 0.2, 0.3, 0.1, 0.2, 0.6], [0.1, 0.1, 0.1, 0.1, 0.9, 0.25, 0.5, 0.7])
    (found,) = YoloV8Pose(num_classes=1, num_keypoints=1, normalized=True, input_size=(100, 200))(output)
    np.testing.assert_allclose(found.keypoints, [[[50, 50, 0.7]], [[20, 20, 0.6]]])


@pytest.mark.parametrize("count", [5, 32])
@pytest.mark.parametrize("form", ["nchw", "nhwc", "int8"])
def test_masks_against_the_reference(count, form):
    rng, (height, width) = np.random.default_rng(0), families.SIZE
    boxes = families.unit_boxes(rng) * np.float32([200, 140, 100, 100])  # some reach outside the input
    coefficients = families.deltas(rng, count)
    output = np.concatenate([boxes, families.probabilities(rng, 3), coefficients], axis=2)
    given = prototypes = np.float32(rng.normal(size=(2, count, height // 4, width // 4)))
    if form == "nhwc":
        given = prototypes.transpose(0, 2, 3, 1).copy()
    if form == "int8":
        given = scenes.quantize(prototypes, np.int8, axis=1)
        prototypes = given.dequantize()
    batch = YoloV8Seg(num_classes=3, num_masks=count, input_size=families.SIZE)(output, given)
    y, x = np.indices(families.SIZE)
    for image, found in enumerate(batch):
        logits = decoding.mask_logits(coefficients[image, found.indices], prototypes[image], families.SIZE)
        x1, y1, x2, y2 = found.boxes.T[..., None, None]
        expected = (logits > 0) & (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
        assert expected.any()
        np.testing.assert_array_equal(found.masks[abs(logits) > 1e-4], expected[abs(logits) > 1e-4])


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [1, 2, 0]),
        ({"max_detections": 1}, [1]),
        ({"classes": [0, 1], "max_detections": 1}, [2]),
        ({"score_threshold": [0.6, 0, 0]}, [1, 2]),
    ],
)
def test_finished_detections_are_only_filtered_and_sorted(options, rows):
    output = row_output([0, 0, 9, 9, 0.5, 0], [0, 0, 9, 9, 0.9, 2], [0, 0, 9, 8, 0.7, 1], [0, 0, 0, 0, 0, -1])
    (found,) = YoloNmsFree(num_classes=3, **options)(output)
    assert_detections(found, (output[0, rows, :4], output[0, rows, 4], output[0, rows, 5], rows))


@pytest.mark.parametrize("options", [{"max_detections": 1}, {"max_detections": 1, "classes": [1, 2]}, {"classes": [1]}])
def test_a_finished_box_that_is_not_reported_may_be_invalid(options):
    output = row_output([0, 0, 1, 1, 0.9, 1], [np.nan, 0, 1, 1, 0.8, 2])
    assert YoloNmsFree(num_classes=3, **options)(output)[0].indices.tolist() == [0]
    with pytest.raises(bc.InputError, match="row 1 of image 0"):
        YoloNmsFree(num_classes=3, classes=[2])(output)


def test_raw_predictions_are_not_taken_for_finished_ones():
    with pytest.raises(bc.InputError, match=r"class from 0 to 1.*0\.3 in row 0"):
        YoloNmsFree(num_classes=2)(row_output([5, 5, 9, 9, 0.5, 0.3]))


def test_oriented_boxes_are_suppressed_as_polygons():
    eighth = np.pi / 4
    output = row_output(
        [50, 50, 100, 4, 0.9, eighth],
        [50, 50, 100, 4, 0.8, -eighth],
        [51, 51, 100, 4, 0.7, eighth],
        [9, 9, 1, 1, 0.6, np.nan],
    )
    (found,) = YoloV8Obb(num_classes=1, max_detections=2)(output)
    assert (found.box_format, found.indices.tolist()) == ("cxcywhr", [0, 1])
    corners = found.convert("xyxyxyxy").boxes[0].reshape(4, 2)
    assert (corners[1] > corners[0]).all()  # the model's angle turns x towards y
    with pytest.raises(bc.InputError, match="row 3 of image 0"):
        YoloV8Obb(num_classes=1)(output)


def test_a_dropped_finished_row_does_not_count_towards_the_limit():
    rows = np.float32([[[0, 0, np.nan, 1, 0.9, 0], [0, 0, 1, 1, 0.8, 1], [0, 0, 1, 1, 0.7, 2]]])
    (found,) = bc.heads.YoloNmsFree(num_classes=3, max_detections=2, on_invalid="drop")(rows)
    assert found.labels.tolist() == [1, 2]
