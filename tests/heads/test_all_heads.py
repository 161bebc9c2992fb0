"""What holds for every head."""

import dataclasses
import functools
import pickle
import sys

import numpy as np
import pytest

import boxcull as bc
from tests.heads import families
from tests.heads.checks import assert_follows
from tests.reference.heads import Meaning
from tests.support import scenes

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


def fitted(options, family):
    """Those of `options` that the family takes, for as many classes as it has."""
    taken = {name: value for name, value in options.items() if name not in family.refuses}
    if family.meaning(*family.tensors)[1].shape[2] == 1:
        taken |= {"classes": [0]} if "classes" in taken else {}
        taken |= {"score_threshold": 0.1} if np.ndim(taken.get("score_threshold")) else {}
    return taken


def dequantized(family, stored):
    tensors = [tensor.dequantize() for tensor in stored]
    if family.label_column is not None:
        tensors[0][..., family.label_column] = tensors[0][..., family.label_column].round()
    return tensors


def each_level(change, arguments):
    return [
        each_level(change, entry) if isinstance(entry, list) else entry if entry is None else change(entry)
        for entry in arguments
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("options", OPTIONS)
def test_against_the_reference(family, options, dtype):
    options, tensors = fitted(options, family), [tensor.astype(dtype) for tensor in family.tensors]
    batch, meaning = family.head.replace(**options)(*family.arguments(*tensors)), Meaning(*family.meaning(*tensors))
    assert len(batch) == families.BATCH
    for image, found in enumerate(batch):
        assert_follows(found, meaning.of_image(image), **dict(family.rules) | options)
        assert found.boxes.dtype == found.scores.dtype == dtype


@pytest.mark.parametrize("axis", [None, -1], ids=["per tensor", "per channel"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_a_quantised_tensor_gives_what_its_real_copy_gives(family, dtype, axis):
    stored = [scenes.quantize(tensor, dtype, axis) for tensor in family.tensors]
    for options in OPTIONS[:3]:
        head = family.head.replace(**fitted(options, family))
        batch = head(*family.arguments(*stored))
        assert len(batch[0]) > 0
        assert batch == head(*family.arguments(*dequantized(family, stored)))


def test_float16_gives_what_its_widened_copy_gives(family):
    halves = [tensor.astype(np.float16) for tensor in family.tensors]
    widened = [tensor.astype(np.float32) for tensor in halves]
    assert family.head(*family.arguments(*halves)) == family.head(*family.arguments(*widened))


def test_a_view_of_a_larger_buffer_gives_what_its_copy_gives(family):
    def cropped(array):
        return np.pad(array, 1, constant_values=np.nan)[(slice(1, -1),) * array.ndim]

    arguments = list(family.arguments(*family.tensors))
    assert family.head(*each_level(cropped, arguments)) == family.head(*arguments)


@pytest.mark.parametrize(
    "name", ["yolov5_maps", "dfl_nhwc_maps", "dfl_joined", "dfl_padded", "dfl_thirteen_outputs", "scrfd", "yunet"]
)
def test_maps_need_no_batch_axis(name):
    family = families.ALL[name](np.random.default_rng(7))
    arguments = list(family.arguments(*family.tensors))
    assert family.head(*each_level(lambda level: level[1], arguments)) == family.head(*arguments)[1:]


def test_a_batch_of_no_image_gives_nothing(family):
    assert family.head(*each_level(lambda level: level[:0], family.arguments(*family.tensors))) == []


def test_a_nan_score_is_named_or_dropped(family):
    best, (tensor, column) = family.head(*family.arguments(*family.tensors))[1], family.score_place
    family.tensors[tensor][1, :, column] = np.nan
    with pytest.raises(bc.InputError, match=r"NaN in row \d+ of image 1"):
        family.head.replace(max_detections=1)(*family.arguments(*family.tensors))
    first, second = family.head.replace(on_invalid="drop")(*family.arguments(*family.tensors))
    assert len(first) > 0
    assert len(second) < len(best)


def test_bare_integers_are_refused(family):
    with pytest.raises(bc.InputError, match="Quantized"):
        family.head(*family.arguments(*(tensor.astype(np.int8) for tensor in family.tensors)))


def python_calls(function):
    """The Python functions that a second call of `function` runs."""
    function()
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_qualname))
    try:
        function()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.parametrize("images", [1, 2])
@pytest.mark.parametrize("kind", ["float32", "float16", "int8", "uint8 per channel", "torch"])
def test_a_call_makes_at_most_eight_python_calls(family, kind, images):
    store = {
        "float16": np.float16,
        "int8": lambda tensor: scenes.quantize(tensor, np.int8),
        "uint8 per channel": lambda tensor: scenes.quantize(tensor, np.uint8, -1),
    }.get(kind, np.float32)

    def first_images(level):
        if isinstance(level, bc.Quantized):
            return bc.Quantized(level.values[:images], level.scale, level.zero_point, level.axis)
        return pytest.importorskip("torch").from_numpy(level[:images]) if kind == "torch" else level[:images]

    arguments = each_level(first_images, family.arguments(*map(store, family.tensors)))
    calls = python_calls(functools.partial(family.head, *arguments))
    assert 0 < len(calls) <= 8, calls


def test_a_large_batch_on_one_thread_makes_no_more_calls(threads):
    threads(1)
    assert len(python_calls(functools.partial(bc.heads.YoloV8(num_classes=80), np.zeros((3, 84, 8400), "f")))) <= 8


@pytest.mark.parametrize("change", ["detach", "requires_grad_", "bfloat16"])
def test_torch_tensors_give_what_arrays_give(family, change):
    torch = pytest.importorskip("torch")
    tensors = each_level(lambda level: getattr(torch.tensor(level), change)(), family.arguments(*family.tensors))
    assert family.head(*tensors) == family.head(*each_level(lambda level: level.detach().float().numpy(), tensors))


@pytest.mark.parametrize(("name", "value"), [("iou_threshold", 0.2), ("multi_label", True), ("class_agnostic", True)])
def test_an_option_has_an_effect_or_is_refused(family, name, value):
    if name in family.refuses:
        with pytest.raises(bc.InputError, match=f"^{name} has no effect"):
            family.head.replace(**{name: value})
    else:
        arguments = list(family.arguments(*family.tensors))
        usual = family.head.replace(score_threshold=0.001, multi_label=False)
        assert usual.replace(**{name: value})(*arguments) != usual(*arguments)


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
        ("multi_label", "yes"),
        ("classes", [-1]),
        ("on_invalid", "skip"),
    ],
)
def test_bad_options_are_named_when_the_head_is_built(family, name, value):
    with pytest.raises(bc.InputError, match=f"^{name}"):
        family.head.replace(**{name: value})
