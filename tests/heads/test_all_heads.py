"""What holds for every head."""

import dataclasses
import pickle

import numpy as np
import pytest

import boxcull as bc
from tests.heads import families
from tests.reference import suppression as reference
from tests.support import scenes
from tests.support.checks import assert_detections

OPTIONS = [
    {},
    {"score_threshold": 0.001, "max_detections": 7},
    {"score_threshold": None, "max_detections": 20, "multi_label": True, "iou_threshold": 0.1},
    {"score_threshold": np.linspace(0.1, 0.7, families.CLASSES), "multi_label": True, "class_agnostic": True},
    {"score_threshold": 0.05, "classes": [1, 5, 17], "max_detections": 3},
    {"score_threshold": 2.0},
]


@pytest.fixture(params=families.ALL)
def family(request):
    return families.ALL[request.param](np.random.default_rng(7))


@pytest.mark.parametrize("options", OPTIONS)
def test_against_the_reference(family, options):
    batch = family.head.replace(**options)(*family.arguments(*family.tensors))
    settings = {"score_threshold": 0.25, "iou_threshold": 0.45, "multi_label": False} | options
    for found, boxes, scores in zip(batch, *family.meaning(*family.tensors), strict=True):
        assert_detections(found, reference.multiclass_nms(boxes, scores, **settings), atol=1e-4, rtol=1e-5)
        assert found.boxes.dtype == found.scores.dtype == np.float32


@pytest.mark.parametrize("axis", [None, -1], ids=["per tensor", "per channel"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_a_quantised_tensor_gives_what_its_real_copy_gives(family, dtype, axis):
    stored = [scenes.quantize(tensor, dtype, axis) for tensor in family.tensors]
    for options in OPTIONS[:3]:
        head = family.head.replace(**options)
        batch = head(*family.arguments(*stored))
        assert len(batch[0]) > 0
        assert batch == head(*family.arguments(*(tensor.dequantize() for tensor in stored)))


def test_float16_gives_what_its_widened_copy_gives(family):
    halves = [tensor.astype(np.float16) for tensor in family.tensors]
    widened = [tensor.astype(np.float32) for tensor in halves]
    assert family.head(*family.arguments(*halves)) == family.head(*family.arguments(*widened))


def test_a_nan_score_is_named_or_dropped(family):
    best = family.head(*family.arguments(*family.tensors))[1]
    family.tensors[-1][1, :, -2] = np.nan
    with pytest.raises(bc.InputError, match=r"NaN in row \d+ of image 1"):
        family.head.replace(max_detections=1)(*family.arguments(*family.tensors))
    first, second = family.head.replace(on_invalid="drop")(*family.arguments(*family.tensors))
    assert len(first) > 0
    assert len(second) < len(best)


def test_bare_integers_are_refused(family):
    with pytest.raises(bc.InputError, match="Quantized"):
        family.head(*family.arguments(*(tensor.astype(np.int8) for tensor in family.tensors)))


def test_a_head_is_immutable_and_pickles(family):
    with pytest.raises(dataclasses.FrozenInstanceError):
        family.head.score_threshold = 0.5
    copy = pickle.loads(pickle.dumps(family.head))
    assert copy(*family.arguments(*family.tensors)) == family.head(*family.arguments(*family.tensors))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("score_threshold", "high"),
        ("iou_threshold", 45),
        ("max_detections", -1),
        ("multi_label", None),
        ("classes", [-1]),
        ("on_invalid", "skip"),
    ],
)
def test_bad_options_are_named_when_the_head_is_built(family, name, value):
    with pytest.raises(bc.InputError, match=f"^{name}"):
        family.head.replace(**{name: value})
