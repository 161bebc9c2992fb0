import contextlib
import io
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.cli import prediction_files
from tests.detector import models

helper = pytest.importorskip("onnx.helper")
pytest.importorskip("onnxruntime")
pytest.importorskip("ai_edge_litert")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, fails=False):
    with contextlib.redirect_stdout(printed := io.StringIO()):
        messages = prediction_files.run(line, fails)
    return messages if fails else printed.getvalue()


def words(printed):
    return " ".join(printed.split())


def test_a_tflite_ssds_settings_and_code_that_runs():
    models.twelve_boxes(Path("m.tflite"), files={"labels.txt": "cat\n\x1b[2Jdog"})
    printed = run("inspect m.tflite")
    for expected in (
        "Post-processing: TFLite_Detection_PostProcess max_detections 10",
        "nms_iou_threshold 0.6 ",
        "uint8 [1, 60, 240, 3], scale 0.0078125, zero point 128",
        r"Class names (2): cat, \x1b[2Jdog",
        "Preset: ssd resize stretch",
    ):
        assert expected in words(printed)
    Image.new("RGB", (240, 60)).save("photo.jpg")
    exec(textwrap.dedent(printed.partition("In Python:")[2]), names := {})
    np.testing.assert_allclose(names["found"].boxes, [(20 * i, 0, 20 * i + 10, 10) for i in range(10)], atol=1e-4)


def test_an_unrecognised_model_gets_the_presets_that_fit():
    models.cat_and_dog(Path("m.onnx"), properties={})
    printed = words(run("inspect m.onnx"))
    assert all(part in printed for part in ("no NMS in the model", "Its outputs fit: yolov8", "YoloV8(num_classes=2)"))
    assert "resize" not in printed
    assert "resize letterbox" in words(run("inspect m.onnx --preset yolov8"))
    assert "does not fit the preset yolox" in run("inspect m.onnx --preset yolox")


def test_a_graph_that_takes_no_photo_is_still_described():
    node = helper.make_node("EfficientNMS_TRT", ["boxes", "scores"], ["count"], domain="TRT", iou_threshold=0.65)
    inputs = {"boxes": ("batch", 9, 4), "scores": ("batch", 9, 2)}
    models.onnx_model(Path("m.onnx"), {}, inputs=inputs, nodes=[node], outputs={"count": np.int32})
    printed = words(run("inspect m.onnx"))
    assert all(
        part in printed for part in ("[?, 9, 4]", "EfficientNMS_TRT iou_threshold 0.65", "InferenceSession('m.onnx')")
    )


def test_a_model_that_cannot_run_is_still_described():
    node = helper.make_node("Odd", ["images"], ["y"], domain="x")
    models.onnx_model(Path("m.onnx"), {}, nodes=[node], outputs={"y": np.float32})
    assert "Detector cannot run it: onnxruntime cannot run m.onnx" in run("inspect m.onnx")


def test_a_broken_model_gets_one_line():
    Path("m.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert "m.onnx must be an ONNX model" in run("inspect m.onnx", fails=True)
