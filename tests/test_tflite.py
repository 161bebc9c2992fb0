import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import boxcull as bc
from tests.detector import models
from tests.support import data

litert = pytest.importorskip("ai_edge_litert.interpreter")

BLANK = np.zeros((1, 60, 240, 3), np.uint8)


def stock(path, image):
    """The rows that LiteRT gives with the node in place, as xyxy pixels, classes and scores."""
    interpreter = litert.Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()
    boxes, classes, scores, count = (
        interpreter.get_tensor(out["index"])[0] for out in interpreter.get_output_details()
    )
    count = int(count)
    return boxes[:count, [1, 0, 3, 2]] * (image.shape[2:0:-1] * 2), classes[:count], scores[:count]


def assert_as_stock(path, image):
    model = bc.tflite.Model(path, num_threads=1)
    (found,) = model.head()(*model.run(image))
    boxes, classes, scores = stock(path, image)
    assert len(found) > 3
    np.testing.assert_array_equal(found.labels, classes)
    np.testing.assert_array_equal(found.scores, scores)
    np.testing.assert_allclose(found.boxes, boxes, atol=1e-3)


def crowd(stored=None, columns=3):
    rng = np.random.default_rng(0)
    tensors = (
        rng.normal(size=(1, 40, 4)),
        rng.permutation(40 * columns).reshape(1, 40, -1) / 128,
        rng.uniform(0.3, 0.6, (40, 4)),
    )
    if stored is None:
        return [np.float32(tensor) for tensor in tensors]
    steps = (1 / 32, 110), (1 / 128, 0), (1 / 256, 0)
    shift = np.iinfo(stored).min
    return [
        bc.Quantized((tensor / scale + zero + shift).round().astype(stored), scale, zero + shift)
        for tensor, (scale, zero) in zip(tensors, steps, strict=True)
    ]


@pytest.mark.parametrize("regular", [False, True])
@pytest.mark.parametrize(
    ("stored", "dequantize", "columns"), [(None, 0, 3), (None, 0, 2), (np.uint8, 0, 3), (np.int8, 1, 3)]
)
def test_the_head_gives_the_nodes_rows(tmp_path, regular, stored, dequantize, columns):
    options = models.SSD_OPTIONS | {"use_regular_nms": regular, "max_detections": 60, "nms_score_threshold": 0.25}
    path = models.tflite_model(tmp_path / "m.tflite", crowd(stored, columns), options, dequantize=dequantize)
    assert_as_stock(path, BLANK)


def test_the_real_ssd_gives_the_nodes_rows():
    photo = bc.detector.load_photo(data.path("images/scenes/000000000790.jpg"))
    image = bc.Letterbox.stretch(photo.shape[:2], 300).apply(photo)[None]
    assert_as_stock(data.path("models/ssd_mobilenet_v1_coco_quant.tflite"), image)


def test_a_score_that_equals_the_files_threshold_passes(tmp_path):
    model = bc.tflite.Model(
        models.twelve_boxes(tmp_path / "m.tflite", models.SSD_OPTIONS | {"nms_score_threshold": 0.95})
    )
    assert model.head()(*model.run(BLANK))[0].scores.tolist() == [np.float32(0.95)]


def test_the_files_limit_can_be_raised(tmp_path):
    model = bc.tflite.Model(models.twelve_boxes(tmp_path / "m.tflite").read_bytes())
    raw = model.run(BLANK)
    assert len(model.head()(*raw)[0]) == 10
    (found,) = model.head(max_detections=100)(*raw)
    np.testing.assert_allclose(found.boxes, [(20 * i, 0, 20 * i + 10, 10) for i in range(12)], atol=1e-4)


def test_options_anchors_and_quantisation_are_read(tmp_path):
    tensors = crowd(np.int8)
    model = bc.tflite.Model(models.tflite_model(tmp_path / "m.tflite", tensors, models.SSD_OPTIONS, dequantize=True))
    assert model.postprocess.options == models.SSD_OPTIONS | {"use_regular_nms": False, "detections_per_class": 100}
    np.testing.assert_array_equal(model.postprocess.anchors, tensors[2])
    assert model.operators == {"RESHAPE"}
    raw = model.run(BLANK)
    assert [(out.values.dtype, out.scale, out.zero_point) for out in raw] == [
        ("int8", 1 / 32, -18),
        ("int8", 1 / 128, -128),
    ]
    _, _, scores, _ = bc.compat.tflite.detection_postprocess(
        *raw, model.postprocess.anchors, **model.postprocess.options
    )
    np.testing.assert_array_equal(scores[0], model.head()(*raw)[0].scores)


def test_labels_and_normalisation_come_from_the_metadata(tmp_path):
    files = {"about.txt": "not labels", "labels.txt": "\ufeffcat\r\nhot dog \r\n\r\n"}
    model = bc.tflite.Model(models.twelve_boxes(tmp_path / "m.tflite", files=files, normalization=([1, 2, 3], [4])))
    assert (model.class_names, model.normalization, model.properties) == (("cat", "hot dog"), ([1, 2, 3], [4]), {})
    bare = bc.tflite.Model(models.twelve_boxes(tmp_path / "bare.tflite"))
    assert (bare.class_names, bare.normalization) == (None, None)


@pytest.mark.parametrize(("name", "written"), [("metadata.json", json.dumps), ("temp_meta.txt", str)])
def test_ultralytics_dictionary_is_read(tmp_path, name, written):
    files = {name: written({"task": "detect", "imgsz": [64, 32]})}
    model = bc.tflite.Model(models.tflite_model(tmp_path / "m.tflite", crowd()[:1], files=files))
    assert model.properties == {"task": "detect", "imgsz": "[64, 32]"}


def test_weights_behind_the_flatbuffer_are_kept(tmp_path):
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    model, behind = schema.ModelT.InitFromPackedBuf(models.twelve_boxes(tmp_path / "m.tflite").read_bytes()), b""
    for buffer in model.buffers[1:]:
        buffer.offset, buffer.size = 4096 + len(behind), len(buffer.data)
        behind, buffer.data = behind + bytes(buffer.data), None
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (tmp_path / "m.tflite").write_bytes(bytes(builder.Output()).ljust(4096, b"\0") + behind)
    assert_as_stock(tmp_path / "m.tflite", BLANK)


def test_threads_share_a_model(tmp_path):
    model = bc.tflite.Model(models.tflite_model(tmp_path / "m.tflite", crowd(), models.SSD_OPTIONS), num_threads=1)
    with ThreadPoolExecutor(4) as pool:
        for _, scores in pool.map(model.run, [BLANK] * 40):
            np.testing.assert_array_equal(scores, crowd()[1])


def test_bad_files_and_inputs_are_named(tmp_path):
    path = models.twelve_boxes(tmp_path / "m.tflite")
    with pytest.raises(bc.InputError, match=r"takes uint8 \[1, 60, 240, 3\], got float32 \[1, 60, 240, 3\]"):
        bc.tflite.Model(path).run(np.float32(BLANK))
    with pytest.raises(bc.InputError, match="damaged or cut short"):
        bc.tflite.Model(path.read_bytes()[:200])
    with pytest.raises(bc.InputError, match="must be a TFLite model"):
        bc.tflite.Model(b"version https://git-lfs")
    with pytest.raises(bc.InputError, match=r"absent\.tflite cannot be read"):
        bc.tflite.Model(tmp_path / "absent.tflite")
    with pytest.raises(bc.InputError, match="lacks the options max_detections, "):
        bc.tflite.Model(models.twelve_boxes(path, {"num_classes": 2}))
    with pytest.raises(bc.InputError, match="has no TFLite_Detection_PostProcess node"):
        bc.tflite.Model(models.tflite_model(path, crowd())).head()
