"""The heads on trained models, against each family's own decoding."""

import numpy as np
import pytest
from PIL import Image

import boxcull as bc
from tests.reference import suppression as reference
from tests.support import data


def photo(name):
    return np.asarray(Image.open(data.path(f"images/scenes/{name}")).convert("RGB"))


def expected_rows(model):
    with np.load(data.path(f"exports/expected/{model}.npz")) as by_photo:
        return dict(by_photo)


def onnx_session(name, *inner_outputs):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")

    model = onnx.load(data.path(f"exports/{name}"))
    model.graph.output.extend(onnx.ValueInfoProto(name=output) for output in inner_outputs)
    return onnxruntime.InferenceSession(model.SerializeToString())


def run_tflite(name, pixels):
    litert = pytest.importorskip("ai_edge_litert.interpreter")

    interpreter = litert.Interpreter(str(data.path(f"exports/{name}")))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32(pixels[None]))
    interpreter.invoke()
    return [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


@pytest.mark.parametrize("name", ["astronaut.png", "000000174375.jpg", "000000397133.jpg"])
def test_detr_gives_what_the_tail_of_deim_does(name):
    session = onnx_session("deimv2_atto.onnx", "/model/decoder/Gather_8_output_0", "/model/decoder/Gather_7_output_0")
    height, width, _ = (pixels := photo(name)).shape
    tensor = np.float32(bc.Letterbox.stretch((height, width), 320).apply(pixels).transpose(2, 0, 1)[None] / 255)
    labels, boxes, scores, *raw = session.run(
        None, {"images": tensor, "orig_target_sizes": np.int64([[width, height]])}
    )
    (found,) = bc.heads.Detr(num_classes=80, input_size=(height, width), score_threshold=None, max_detections=300)(*raw)
    np.testing.assert_allclose(found.scores, scores[0], atol=1e-6)
    # The runtime's sigmoid is rougher, so rows whose scores nearly tie may swap.
    is_same = (abs(found.boxes[:, None] - boxes[0]).max(axis=2) < 1e-3) & (found.labels[:, None] == labels[0])
    assert is_same.any(axis=1).all()
    assert is_same.any(axis=0).all()


def test_yunet_gives_opencvs_rows():
    session, head = onnx_session("yunet.onnx"), bc.heads.YuNet(input_size=640, score_threshold=0.6, iou_threshold=0.3)
    for name, rows in expected_rows("yunet").items():
        height, width, _ = (pixels := photo(name)).shape
        padded = np.pad(pixels[..., ::-1], ((0, 640 - height), (0, 640 - width), (0, 0)))
        (found,) = head(session.run(None, {"input": np.float32(padded.transpose(2, 0, 1)[None])}))
        np.testing.assert_allclose(found.scores, rows[:, 14], atol=1e-4, err_msg=name)
        np.testing.assert_allclose(found.convert("xywh").boxes, rows[:, :4], atol=0.01, err_msg=name)
        np.testing.assert_allclose(found.keypoints.reshape(-1, 10), rows[:, 4:14], atol=0.01, err_msg=name)


def test_blazeface_averages_as_mediapipe_does():
    pixels = photo("astronaut.png")
    letterbox = bc.Letterbox.fit(pixels.shape[:2], 128)
    small = np.asarray(Image.fromarray(pixels).resize((128, 128), Image.Resampling.BILINEAR))
    outputs = run_tflite("face_detection_short_range.tflite", small / 127.5 - 1)
    found = letterbox.to_image(bc.heads.BlazeFace(score_threshold=0.5, iou_threshold=0.3)(*outputs)[0])
    np.testing.assert_allclose(found.boxes, [[177.3, 80.6, 271.8, 175.1]], atol=0.1)
    np.testing.assert_allclose(found.scores, [0.921], atol=1e-3)
    eyes_by_yunet = expected_rows("yunet")["astronaut.png"][0, 4:8].reshape(2, 2)
    np.testing.assert_allclose(found.keypoints[0, :2], eyes_by_yunet, atol=7)


def test_yolo26s_finished_rows():
    pixels = photo("astronaut.png")
    letterbox = bc.Letterbox.fit(pixels.shape[:2], 320)
    (rows,) = run_tflite("agpl/yolo26n_int8.tflite", letterbox.apply(pixels) / 255)
    (found,) = bc.heads.YoloNmsFree(num_classes=80, normalized=True, input_size=320)(rows)
    passing = rows[0, rows[0, :, 4] > 0.25]
    np.testing.assert_allclose(np.column_stack([found.boxes / 320, found.scores, found.labels]), passing, rtol=1e-6)
    assert found.labels[0] == 0
    assert reference.overlaps(np.array([21, 15, 362, 508]), letterbox.to_image(found).boxes)[0] > 0.9
