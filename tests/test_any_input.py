"""Any shape, type, stride and non-finite value, in any argument: an answer or an `InputError`, and no input changed."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxcull as bc
from boxcull.compat import acl, onnx, opencv, paddle, tensorflow, tensorrt, tflite, torchvision, ultralytics
from tests.compat.test_postprocess import OPTIONS as POSTPROCESS
from tests.reference import suppression as reference
from tests.support import strategies as some

N = 32  # also the cells of a 32 x 64 input at stride 8
heads, GRID = bc.heads, {"input_size": (32, 64), "strides": (8,)}
BOXES, SCORES, BATCH = (N, 4), (N,), (2, N, 4)
FLAT = {"boxes": BOXES, "scores": SCORES, "labels": SCORES, "score_threshold": 0.1, "max_detections": 9}
LETTERBOX = bc.Letterbox.fit((9, 16), 8)


def built(kind, *tensors):
    """A function of a head's options and of the tensors of these names."""
    return lambda **given: kind(**{name: value for name, value in given.items() if name not in tensors})(
        *(given[name] for name in tensors)
    )


def method_of(kind, method, *arguments):
    return built(lambda **options: getattr(kind(**options), method), *arguments)


def custom_head(rows, maps, count, width, padded, sizes, anchors_per_cell, layout, angle, masks, suppress, **fields):
    """Each of `fields` goes to the first record that has it."""

    def record(kind, *part):
        return kind(*part, **{name: fields.pop(name) for name in kind._fields if name in fields})

    tensors = {
        "rows": heads.Rows(count, box=4, gate=1, points=width, padded=padded),
        "maps": heads.Maps(sizes, anchors_per_cell=anchors_per_cell, layout=layout, classes=None),
    }
    parts = {
        "scores": record(heads.Scores),
        "boxes": record(heads.Boxes, "box"),
        "keypoints": record(heads.Points, "points"),
    }
    return heads.Custom(tensors=tensors, **parts, angle=angle, masks=masks, suppress=suppress)(rows, maps)


# A tuple of integers stands for an array of that shape.
CALLS = {
    "nms": (bc.nms, FLAT | {"iou_threshold": 0.5, "overlap": "iou", "pixel_offset": 0, "on_invalid": "drop"}),
    "rotated nms": (bc.nms, FLAT | {"boxes": (N, 5), "box_format": "cxcywhr"}),
    "polygon nms": (bc.nms, FLAT | {"boxes": (N, 8), "box_format": "xyxyxyxy", "on_invalid": "drop"}),
    "soft_nms": (bc.soft_nms, FLAT | {"sigma": 0.5, "method": "gaussian", "on_invalid": "drop"}),
    "matrix_nms": (bc.matrix_nms, FLAT | {"sigma": 0.5, "on_invalid": "drop"}),
    "merge": (bc.merge, FLAT | {"box_format": "xywh", "on_invalid": "drop"}),
    "mask_nms": (bc.mask_nms, {"masks": (N, 3, 70), "scores": SCORES, "labels": SCORES}),
    "multiclass_nms": (
        bc.multiclass_nms,
        {
            "boxes": BATCH,
            "scores": (2, N, 3),
            "score_threshold": 0.1,
            "max_detections": 3,
            "classes": [1],
            "max_per_class": 2,
        },
    ),
    "fuse": (
        lambda weights, **fields: bc.fuse([bc.Detections(**fields)] * 2, weights=weights),
        {"boxes": BOXES, "scores": SCORES, "labels": SCORES, "weights": [1, 2]},
    ),
    "Detections": (
        lambda **fields: repr(LETTERBOX.to_image(bc.Detections(**fields), clip=True)),
        {"boxes": BOXES, "scores": SCORES, "masks": (N, 8, 8), "keypoints": (N, 2, 3)},
    ),
    "Quantized": (
        lambda **fields: bc.Quantized(**fields).dequantize(),
        {"values": [[1, 2]], "scale": (2,), "zero_point": 0, "axis": 1},
    ),
    "Letterbox.fit": (bc.Letterbox.fit, {"image_size": [9, 16], "input_size": 8, "rounding": "down"}),
    "convert": (bc.boxes.convert, {"boxes": BATCH, "in_format": "xywh", "out_format": "cxcywhr"}),
    "overlap": (bc.boxes.overlap, {"first": BOXES, "second": BOXES, "overlap": "diou"}),
    "rotated overlap": (bc.boxes.overlap, {"first": (N, 5), "second": (N, 5), "box_format": "cxcywhr"}),
    "clip": (bc.boxes.clip, {"boxes": BATCH, "size": [9, 9], "box_format": "xywh"}),
    "decode": (
        method_of(bc.coders.CenterSize, "decode", "deltas", "anchors"),
        {"deltas": BATCH, "anchors": BOXES, "variances": [1] * 4},
    ),
    "encode": (
        method_of(bc.coders.CenterSize, "encode", "boxes", "anchors"),
        {"boxes": BATCH, "anchors": BOXES, "pixel_offset": 1},
    ),
    "decode distances": (
        method_of(bc.coders.Distance, "decode", "logits", "points", "strides"),
        {"logits": (2, N, 8), "points": (N, 2), "strides": SCORES, "bin_weights": [0, 1]},
    ),
    "encode distances": (bc.coders.Distance().encode, {"boxes": BATCH, "points": (N, 2), "strides": 8}),
    "anchors.ssd": (bc.anchors.ssd, {"input_size": 32, "strides": [16], "aspect_ratios": [2], "min_scale": 0.2}),
    "anchors.priors": (bc.anchors.priors, {"input_size": 32, "strides": [16], "min_sizes": [[2]], "max_sizes": [[3]]}),
    "anchors.multiscale": (bc.anchors.multiscale, {"input_size": 32, "strides": [16], "octave_scales": 2, "offset": 0}),
    "anchors.grid": (bc.anchors.grid, {"cell_anchors": BOXES, "map_size": [2, 2], "stride": 8}),
    "YoloV8": (
        built(heads.YoloV8, "output"),
        {"output": (2, 7, N), "num_classes": 3, "score_threshold": 0.1, "layout": None},
    ),
    "YoloV8 split": (built(heads.YoloV8, "boxes", "scores"), {"boxes": BATCH, "scores": (2, N, 3), "num_classes": 3}),
    "YoloV8Pose": (
        built(heads.YoloV8Pose, "output"),
        {"output": (2, 8, N), "num_classes": 1, "num_keypoints": 1, "normalized": True, "input_size": 8},
    ),
    "YoloV8Obb": (built(heads.YoloV8Obb, "output"), {"output": (2, 8, N), "num_classes": 3, "max_detections": 3}),
    "YoloV8Seg": (
        built(heads.YoloV8Seg, "output", "maps"),
        {"output": (2, 7, N), "maps": (2, 2, 5, 5), "num_classes": 1, "num_masks": 2, "input_size": 20},
    ),
    "YoloNmsFree": (built(heads.YoloNmsFree, "output"), {"output": (2, N, 6), "num_classes": 99, "classes": [3]}),
    "YoloV5": (
        built(heads.YoloV5, "output"),
        {"output": (2, 12, 4, 8), "num_classes": 1, "anchors": [[1, 2, 3, 4]], "activation": "sigmoid", **GRID},
    ),
    "YoloX": (built(heads.YoloX, "output"), {"output": (2, N, 6), "num_classes": 1, **GRID}),
    "Dfl": (
        built(heads.Dfl, "sides", "scores"),
        {"sides": (2, 8, 4, 8), "scores": (2, N, 3), "activation": "sigmoid", **GRID},
    ),
    "Ssd": (
        built(heads.Ssd, "deltas", "scores"),
        {"deltas": (2, N, 6), "scores": (2, N, 3), "anchors": BOXES, "activation": "softmax", "num_keypoints": 1},
    ),
    "Rpn": (
        built(heads.Rpn, "deltas", "scores"),
        {
            "deltas": (2, 12, 4, 8),
            "scores": (2, 3, 4, 8),
            "anchors": (4, 8, 3, 4),
            "activation": "none",
            "input_size": 32,
            "min_size": 1,
            "score_threshold": 0.1,
        },
    ),
    "Rcnn": (
        built(heads.Rcnn, "proposals", "deltas", "scores"),
        {
            "proposals": BATCH,
            "deltas": (2, N, 12),
            "scores": (2, N, 3),
            "activation": "softmax",
            "input_size": 32,
            "min_size": 1,
        },
    ),
    "YoloNmsFree with masks": (
        built(heads.YoloNmsFree, "output", "maps"),
        {
            "output": (2, N, 8),
            "maps": (2, 2, 5, 5),
            "num_classes": 99,
            "num_masks": 2,
            "input_size": 20,
            "layout": None,
        },
    ),
    "YoloNmsFree with keypoints": (
        built(heads.YoloNmsFree, "output"),
        {
            "output": (2, N, 9),
            "num_classes": 99,
            "num_keypoints": 1,
            "keypoint_dims": 2,
            "oriented": True,
            "box_format": "xywh",
        },
    ),
    "Dfl joined": (
        built(heads.Dfl, "output"),
        {
            "output": (2, 16, 4, 8),
            "activation": "sigmoid",
            "num_classes": 2,
            "bins": 2,
            "padded": True,
            "oriented": True,
            "angle_activation": "none",
            "num_keypoints": 1,
            "keypoint_coding": "yolo26",
            **GRID,
        },
    ),
    "Dfl outputs": (
        lambda sides, scores, sums, extras, maps, **options: heads.Dfl(**options)([sides, scores, sums, extras, maps]),
        {
            "sides": (2, 8, 4, 8),
            "scores": (2, 3, 4, 8),
            "sums": (2, 1, 4, 8),
            "extras": (2, 2, 4, 8),
            "maps": (2, 2, 5, 5),
            "activation": "sigmoid",
            "num_masks": 2,
            **GRID,
        },
    ),
    "Detr": (
        built(heads.Detr, "boxes", "logits"),
        {
            "boxes": BATCH,
            "logits": (2, N, 3),
            "num_classes": 2,
            "input_size": 8,
            "activation": "softmax",
            "multi_label": True,
        },
    ),
    "Scrfd": (
        built(heads.Scrfd, "scores", "sides", "points"),
        {
            "scores": (2, 2, 4, 8),
            "sides": (2, 2 * N, 4),
            "points": (2, 2 * N, 10),
            "anchors_per_cell": 2,
            "num_keypoints": 5,
            **GRID,
        },
    ),
    "YuNet": (
        built(heads.YuNet, "scores", "objectness", "deltas"),
        {"scores": (2, N, 1), "objectness": (2, N, 1), "deltas": BATCH, "num_keypoints": 0, "layout": None, **GRID},
    ),
    "BlazeFace": (
        built(heads.BlazeFace, "regressors", "logits"),
        {"regressors": (2, N, 16), "logits": (2, N, 1), "anchors_per_cell": [1], "max_detections": 3, **GRID},
    ),
    "Custom": (
        custom_head,
        {
            "rows": (2, N, 7),
            "maps": (2, 3, 4, 8),
            "count": N,
            "width": 2,
            "padded": False,
            "sizes": [[4, 8]],
            "anchors_per_cell": 1,
            "layout": None,
            "part": "classes",
            "activation": "sigmoid",
            "times": "gate",
            "background": "first",
            "top_k": 9,
            "level_top_k": 20,
            "coder": "yolov5",
            "anchors": BOXES,
            "factors": BOXES,
            "box_format": "xyxy",
            "scale": [1, 1],
            "clip": None,
            "min_size": 1,
            "pixel_offset": 1,
            "dims": 2,
            "shift": 0,
            "anchored": True,
            "angle": None,
            "masks": None,
            "suppress": "average",
        },
    ),
    "ultralytics": (
        ultralytics.non_max_suppression,
        {
            "prediction": (2, 8, N),
            "conf_thres": 0.1,
            "iou_thres": 0.5,
            "classes": [1],
            "agnostic": False,
            "multi_label": True,
            "max_det": 5,
            "nc": 3,
            "max_nms": 9,
            "end2end": False,
            "return_idxs": True,
            "labels": [[[0, 1, 1, 2, 2]], []],
        },
    ),
    "ultralytics rotated": (
        ultralytics.non_max_suppression,
        {"prediction": (2, 8, N), "iou_thres": 0.5, "agnostic": False, "max_det": 5, "nc": 3, "rotated": True},
    ),
    "ultralytics finished": (
        ultralytics.non_max_suppression,
        {"prediction": (2, N, 7), "conf_thres": 0.1, "classes": [1], "max_det": 5, "end2end": True},
    ),
    "tflite": (
        tflite.detection_postprocess,
        {
            "box_encodings": BATCH,
            "class_scores": (2, N, 3),
            "anchors": BOXES,
            **POSTPROCESS,
            "max_classes_per_detection": 2,
        },
    ),
    "acl nms": (
        acl.non_max_suppression,
        {"boxes": BOXES, "scores": SCORES, "max_output_size": 5, "score_threshold": 0, "nms_threshold": 0.5},
    ),
    "acl transform": (
        functools.partial(acl.bounding_box_transform, img_height=9),
        {"boxes": BOXES, "deltas": (N, 8), "img_width": 9, "scale": 2},
    ),
    "paddle nms": (
        paddle.multiclass_nms,
        {
            "boxes": BATCH,
            "scores": (2, 3, N),
            "score_threshold": 0,
            "nms_top_k": 9,
            "keep_top_k": 9,
            "nms_eta": 0.9,
            "background_label": 1,
        },
    ),
    "paddle matrix": (
        paddle.matrix_nms,
        {
            "bboxes": BATCH,
            "scores": (2, 3, N),
            "score_threshold": 0,
            "post_threshold": 0,
            "nms_top_k": 9,
            "keep_top_k": 9,
        },
    ),
    "paddle coder": (
        paddle.box_coder,
        {"prior_box": BOXES, "prior_box_var": BOXES, "target_box": BATCH, "code_type": "decode_center_size"},
    ),
    "onnx": (
        onnx.non_max_suppression,
        {"boxes": BATCH, "scores": (2, 3, N), "max_output_boxes_per_class": 5, "iou_threshold": 0.5},
    ),
    "tensorflow": (
        tensorflow.non_max_suppression_with_scores,
        {"boxes": BOXES, "scores": SCORES, "max_output_size": 5, "soft_nms_sigma": 0.5},
    ),
    "tensorflow combined": (
        tensorflow.combined_non_max_suppression,
        {"boxes": (2, N, 3, 4), "scores": (2, N, 3), "max_output_size_per_class": 2, "max_total_size": 5},
    ),
    "tensorrt": (
        tensorrt.efficient_nms,
        {"boxes": BATCH, "scores": (2, N, 3), "score_threshold": 0.1, "iou_threshold": 0.5, "max_output_boxes": 5},
    ),
    "torchvision": (torchvision.batched_nms, {"boxes": BOXES, "scores": SCORES, "idxs": SCORES, "iou_threshold": 0.5}),
    "opencv": (
        opencv.NMSBoxesBatched,
        {
            "bboxes": BOXES,
            "scores": SCORES,
            "class_ids": SCORES,
            "score_threshold": 0,
            "nms_threshold": 0.6,
            "eta": 0.9,
            "top_k": 9,
        },
    ),
    "opencv soft": (
        opencv.softNMSBoxes,
        {"bboxes": BOXES, "scores": SCORES, "score_threshold": 0, "nms_threshold": 0.6, "sigma": 0.5},
    ),
}

SPECIALS = [np.nan, np.inf, -np.inf, 0, -1, 3e38, -3e38, 1e-42, 1e308]
JUNK = [
    None,
    "text",
    b"1",
    [],
    (),
    [[]],
    [[1], [1, 2]],
    {},
    {1},
    object(),
    1j,
    True,
    0,
    -1,
    2,
    0.5,
    10**30,
    10**400,
    *SPECIALS[:3],
    1e300,
    [np.nan],
    [0, 1],
]
DTYPES = [
    bool,
    np.int8,
    np.uint16,
    np.int64,
    np.uint64,
    np.float16,
    np.float64,
    np.longdouble,
    complex,
    object,
    "U3",
    "m8[s]",
]


def plausible(name, value, rng):
    if not isinstance(value, tuple) or value is GRID.get(name):
        return value
    array = np.sort(rng.integers(1, 9, value), axis=-1)
    return np.float32(array % 2 if name == "masks" else array)


def spoiled(array, rng):
    array = array.copy()
    with np.errstate(all="ignore"):
        array.flat[rng.integers(0, array.size, 5)] = rng.choice(SPECIALS, 5)
    return array


def changes_of(array, rng):
    """Strategies for things like `array`."""
    axes = st.integers(0, array.ndim - 1)
    return [
        st.sampled_from([np.float32, np.float64]).map(lambda dtype: spoiled(array.astype(dtype), rng)),
        st.sampled_from(DTYPES).map(array.astype),
        some.arrangements.map(lambda how: some.rearranged(array, how)),
        st.builds(
            lambda axis, size: array.take(range(size), axis, mode="wrap"), axes, st.sampled_from([0, 1, 5, 17, 70])
        ),
        st.builds(lambda axis: bc.Quantized(np.int8(array), [0.1] * array.shape[axis], 1, axis), axes),
        st.sampled_from(
            [
                array[0],
                array[None],
                array.T,
                array.ravel(),
                array.tolist(),
                [array],
                [array, array[0]],
                np.broadcast_to(array[:1], array.shape),
            ]
        ),
    ]


@pytest.mark.filterwarnings("ignore:overflow encountered")  # NumPy's own, for a result past the largest float
@pytest.mark.parametrize("call", CALLS)
@given(some.seeds, st.data())
def test_any_input_gives_an_answer_or_an_input_error(call, seed, data):
    (function, usual), rng = CALLS[call], np.random.default_rng(seed)
    arguments = {name: plausible(name, value, rng) for name, value in usual.items()}
    function(**arguments)
    for name in data.draw(st.lists(st.sampled_from(list(arguments)), min_size=1, max_size=2, unique=True)):
        is_array = isinstance(arguments[name], np.ndarray)
        arguments[name] = data.draw(
            st.one_of(st.sampled_from(JUNK), *(changes_of(arguments[name], rng) if is_array else [])), label=name
        )
    arrays = [value for value in arguments.values() if isinstance(value, np.ndarray)]
    before = [array.tobytes() for array in arrays]
    try:
        function(**arguments)
    except bc.InputError as error:
        assert len(str(error)) < 1000  # noqa: PT017
    assert [array.tobytes() for array in arrays] == before


@given(some.seeds, some.sizes.filter(bool), some.reals, some.thresholds, st.sampled_from(["iou", "ios"]))
def test_dropping_invalid_rows_leaves_the_references_answer(seed, count, dtype, threshold, overlap):
    rng = np.random.default_rng(seed)
    low = rng.integers(0, 4 + count // 9, (count, 2))
    boxes = spoiled(np.concatenate([low, low + rng.integers(0, 9, (count, 2))], axis=1).astype(dtype), rng)
    scores = spoiled(rng.random(count).astype(dtype), rng)
    valid = np.flatnonzero(
        np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= boxes[:, :2]).all(axis=1) & ~np.isnan(scores)
    )
    expected = valid[reference.nms(boxes[valid], scores[valid], threshold, overlap=overlap)]
    np.testing.assert_array_equal(bc.nms(boxes, scores, threshold, overlap=overlap, on_invalid="drop"), expected)
