import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import boxcull as bc
from boxcull.detector import categories, category_ids, detect_photos, find_photos
from tests.detector import models

pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")

COLOUR = np.full((32, 64, 3), (10, 20, 200), np.uint8)
WIDE = np.zeros((60, 240, 3), np.uint8)


@pytest.fixture
def model(tmp_path):
    return models.cat_and_dog(tmp_path / "m.onnx")


def test_boxes_are_in_photo_pixels_and_clipped(model):
    photo = np.zeros((64, 128, 3), np.uint8)
    found = bc.Detector(model)(photo)
    assert (found.boxes.tolist(), found.labels.tolist()) == ([[16, 16, 48, 48], [104, 24, 128, 40]], [0, 1])
    assert bc.Detector(model, clip=False)(photo).boxes[1].tolist() == [104, 24, 136, 40]
    assert bc.Detector(model, multi_label=True, classes=[1])(photo).scores.tolist() == [0.5, np.float32(0.4)]


def test_the_way_back_uses_the_padding_that_was_applied(tmp_path):
    output = {"out": models.yolov8_output([(48, 207, 32, 32, 0.9, 0)])}
    path = models.onnx_model(tmp_path / "m.onnx", output, inputs={"images": (1, 3, 640, 640)})
    detector, photo = bc.Detector(path, preset="yolov8"), np.zeros((1002, 2000, 3), np.uint8)
    np.testing.assert_allclose(detector(photo).boxes, [(100, 100, 200, 200)], atol=1e-4)
    assert np.flatnonzero(detector.prepare(photo).tensor[0, 0, :, 0] == 0)[[0, -1]].tolist() == [159, 479]


def test_a_models_own_limit_is_the_default_and_can_be_raised(tmp_path):
    path = models.twelve_boxes(tmp_path / "m.tflite")
    settings = {}, {"max_detections": 100}, {"max_detections": None}, {"score_threshold": 0.89}
    assert [len(bc.Detector(path, **each)(WIDE)) for each in settings] == [10, 12, 12, 2]


def test_multi_label_turns_tflites_fast_nms_into_per_class_nms(tmp_path):
    tensors = [np.zeros((1, 1, 4), np.float32), np.float32([[(0, 0.9, 0.6)]]), np.full((1, 4), 0.5, np.float32)]
    path = models.tflite_model(tmp_path / "m.tflite", tensors, models.SSD_OPTIONS)
    assert [bc.Detector(path, multi_label=flag)(WIDE).labels.tolist() for flag in (False, True)] == [[0], [0, 1]]


@pytest.mark.parametrize(
    ("settings", "rows", "pixel", "padding"),
    [
        ({}, (16, 48), np.divide((10, 20, 200), 255), 114 / 255),
        ({"resize": "top-left", "channels": "bgr", "std": 1, "pad_value": 0}, (0, 32), (200, 20, 10), 0),
        ({"resize": "stretch", "mean": (10, 0, 100), "std": [1, 2, 4]}, (0, 64), (0, 10, 25), 0),
    ],
)
def test_the_preprocessing_can_be_changed(model, settings, rows, pixel, padding):
    expected = np.full((1, 3, 64, 64), padding, np.float32)
    expected[0, :, slice(*rows)] = np.reshape(pixel, (3, 1, 1))
    np.testing.assert_allclose(bc.Detector(model, **settings).prepare(COLOUR).tensor, expected, rtol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("image", "normalization", "preset", "pixel"),
    [
        (bc.Quantized(WIDE[None], 1 / 128, 128), None, None, (10, 20, 200)),
        (bc.Quantized(np.int8(WIDE[None]), 1 / 64, -3), ([128], [64, 64, 32]), None, (-121, -111, 127)),
        (np.float32(WIDE[None]), ([10], [10]), None, (0, 1, 19)),
        (np.float32(WIDE[None]), None, "ssd", np.divide((10, 20, 200), 127.5) - 1),
    ],
)
def test_tflite_inputs_follow_the_files_quantisation_and_metadata(tmp_path, image, normalization, preset, pixel):
    path = models.twelve_boxes(tmp_path / "m.tflite", image=image, normalization=normalization)
    detector = bc.Detector(path, preset=preset)
    np.testing.assert_allclose(detector.prepare(COLOUR).tensor[0, 30, 100], pixel, rtol=1e-6)
    assert len(detector(COLOUR)) == 10
    if preset:
        with pytest.raises(bc.InputError, match="does not show how its photos must be prepared"):
            bc.Detector(path)


@pytest.mark.parametrize(
    ("shape", "dtype", "imgsz", "asked", "fed"),
    [
        (("n", 3, "h", "w"), np.float32, {}, None, (1, 3, 640, 640)),
        (("n", 3, "h", "w"), np.float16, {"imgsz": "[32, 96]"}, None, (1, 3, 32, 96)),
        ((1, "h", "w", 3), np.uint8, {"imgsz": "[32, 96]"}, 128, (1, 128, 128, 3)),
        ((4, 3, 64, 64), np.float32, {}, None, (4, 3, 64, 64)),
    ],
)
def test_inputs_of_other_shapes_and_types(tmp_path, shape, dtype, imgsz, asked, fed):
    path = models.cat_and_dog(
        tmp_path / "m.onnx", inputs={"x": shape}, dtype=dtype, properties=models.ultralytics(**imgsz)
    )
    detector = bc.Detector(path, input_size=asked)
    tensor = detector.prepare(COLOUR).tensor
    assert (tensor.shape, tensor.dtype, len(detector(COLOUR))) == (fed, dtype, 2)
    assert tensor.max() == pytest.approx(200 if dtype == np.uint8 else 200 / 255, 1e-3)


def test_class_names(tmp_path, model):
    assert bc.Detector(model).class_names == ("cat", "dog")
    (tmp_path / "names.txt").write_text("???\nKatze\nHund\n")
    assert bc.Detector(model, class_names=tmp_path / "names.txt").class_names == ("Katze", "Hund")
    unnamed = models.cat_and_dog(tmp_path / "unnamed.onnx", properties={})
    assert bc.Detector(unnamed, preset="yolov8").class_names is None
    assert bc.Detector(unnamed, preset="yolov8", class_names=["background", "a", "b"]).class_names == ("a", "b")
    with pytest.raises(bc.InputError, match=r"each of the 2 classes of .*, got 1"):
        bc.Detector(unnamed, preset="yolov8", class_names=["a"])
    coco = bc.Detector(models.onnx_model(model, {"out": np.zeros((1, 84, 99), np.float32)}), preset="yolov8")
    assert (coco.class_names[11], coco.assumes_class_names) == ("stop sign", True)


def test_category_ids():
    darknet = [
        {"motorcycle": "Motorbike", "tv": "tvmonitor"}.get(name, name.replace(" ", "_")) for name in categories.COCO_80
    ]
    by_order, by_id = category_ids(darknet, 80), category_ids(categories.COCO_90, 90)
    assert [by_order[label] for label in (0, 3, 10, 11, 62, 79)] == [1, 4, 11, 13, 72, 90]
    assert by_id == {category - 1: category for category in by_order.values()}
    assert category_ids(["cat", "dog"], 2) is None
    assert category_ids(categories.COCO_80, 80, {7: "car", 9: "Person"}) == {0: 9, 2: 7}
    assert category_ids(["dog", "cat"], 2, {3: "cat", 5: "dog"}) == {0: 5, 1: 3}
    assert (
        category_ids(None, 2, {5: "dog", 3: "cat"})
        == category_ids(["cat", "Hund"], 2, {3: "cat", 5: "dog"})
        == {0: 3, 1: 5}
    )
    with pytest.raises(bc.InputError, match="cannot be matched to the 2 categories"):
        category_ids(None, 3, {3: "cat", 5: "dog"})


@pytest.mark.parametrize("kind", ["onnx", "tflite"])
def test_a_detector_is_shared_by_threads_and_pickled_as_its_settings(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    path = (models.cat_and_dog if kind == "onnx" else models.twelve_boxes)(tmp_path / f"m.{kind}")
    detector = bc.Detector(
        path.name, max_detections=None, score_threshold=0.55, resize="top-left", class_names=["a", "b"]
    )
    photos = [np.zeros((20 + side, 90, 3), np.uint8) for side in range(30)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detector, photos)) == list(map(detector, photos))
    monkeypatch.chdir(tmp_path.parent)
    copy = pickle.loads(content := pickle.dumps(detector))
    assert (copy(photos[0]), copy.class_names) == (detector(photos[0]), ("a", "b"))
    assert len(content) < 1000


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "yolo"}, "preset must be one of yolov5, "),
        ({"confidence": 0.5}, "no option 'confidence'"),
        ({"iou_threshold": 2}, "iou_threshold must be"),
        ({"mean": (1, 2)}, "mean must be a list of 3"),
        ({"std": 0}, "std must be"),
        ({"input_size": 32}, r"input_size must be \(64, 64\)"),
        ({"head": print}, "head must be one of"),
    ],
)
def test_bad_settings_are_named(model, settings, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Detector(model, **settings)


def test_find_photos(tmp_path):
    for name in ("a/2.JPG", "a/1.png", "a/deep/1.png", "a/.hidden.jpg", "a/notes.txt", "a/drawn/1.png", "b/x.raw"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/deep/circle").symlink_to(tmp_path / "a")

    def names(*paths):
        return [photo.name for photo in find_photos([tmp_path / path for path in paths], skip=tmp_path / "a/drawn")]

    assert names("a", "a/1.png") == ["1.png", "2.JPG", "deep/1.png"]
    assert names("b/x.raw", "a/1.png") == ["b/x.raw", "a/1.png"]
    with pytest.raises(bc.InputError, match="must hold photos"):
        names("b")


def test_photos_load_while_the_model_runs_but_only_a_few_ahead(tmp_path, model, threads):
    threads(2)
    Image.fromarray(COLOUR).save(photo := tmp_path / "a.png")
    drawn, loaded = [], threading.Semaphore(0)

    class Watched(bc.Detector):
        def prepare(self, image):
            loaded.release()
            return super().prepare(image)

        def infer(self, tensor):
            assert loaded.acquire(timeout=10)
            assert loaded.acquire(timeout=10), "the next photo must load before this one is done"
            loaded.release()
            return super().infer(tensor)

    def paths():
        for at in range(1000):
            drawn.append(at)
            yield tmp_path / "absent.png" if at == 1 else photo

    outcomes = detect_photos(Watched(model), paths())
    first, second, third = next(outcomes), next(outcomes), next(outcomes)
    assert first.found == third.found == bc.Detector(model)(photo)
    assert (second.found, "absent.png" in str(second.error)) == (None, True)
    assert len(drawn) == 5
