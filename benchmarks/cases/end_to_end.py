"""A whole model: `Detector` against the stock runtime running the tail that the model was exported with."""

import functools

import numpy as np

import boxcull as bc
from benchmarks.harness import Case, Contender
from boxcull.detector import detect_photos, load_photo
from tests.support import data

SSD, PICODET = "ssd_mobilenet_v1_coco_quant.tflite", "picodet_xs_320_lcnet_postprocessed.onnx"
_MEAN, _STD = np.float32((123.675, 116.28, 103.53)), np.float32((58.395, 57.12, 57.375))


def _paths():
    return sorted(data.path("images/scenes").glob("*.jpg"))[:4]


def _photos():
    return [load_photo(path) for path in _paths()]


@functools.cache
def _detector(model):
    """With the settings of the model's own tail."""
    own = {SSD: {"score_threshold": 1e-8}, PICODET: {"score_threshold": 0.025, "max_detections": 100}}[model]
    return bc.Detector(data.path(f"models/{model}"), num_threads=1, **own)


@functools.cache
def _stock_ssd():
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(data.path(f"models/{SSD}")), num_threads=1)
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    results = [entry["index"] for entry in interpreter.get_output_details()]

    def run(tensor, height, width):
        interpreter.set_tensor(source, tensor)
        interpreter.invoke()
        boxes, classes, scores, _ = (interpreter.get_tensor(index)[0] for index in results)
        return boxes[:, [1, 0, 3, 2]].clip(0, 1) * (width, height, width, height), scores, classes

    return run


@functools.cache
def _stock_picodet():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(data.path(f"models/{PICODET}"), options)

    def run(tensor, height, width):
        rows, _ = session.run(None, {"image": tensor, "scale_factor": np.float32([[320 / height, 320 / width]])})
        return rows[:, 2:].clip(0, (width, height, width, height)), rows[:, 1], rows[:, 0]

    return run


def _opencv_tensor(model):
    import cv2

    def picodet(photo):
        values = cv2.resize(photo, (320, 320), interpolation=cv2.INTER_CUBIC).transpose(2, 0, 1)
        values = values.astype(np.float32, order="C")
        values -= _MEAN[:, None, None]
        values /= _STD[:, None, None]
        return values[None]

    return picodet if model == PICODET else lambda photo: cv2.resize(photo, (300, 300))[None]


def _rows(boxes, scores, labels):
    return np.column_stack((labels, scores, boxes))[np.lexsort((boxes[:, 0].round(1), labels, -scores))]


def _same_rows(ours, theirs):
    return ours.shape == theirs.shape and np.allclose(ours, theirs, atol=0.01)


def _same_best(ours, theirs):
    """Two resizes differ by a level in some pixels, which moves every score a little."""
    near = np.abs(theirs[:, None] - ours[:5]) <= (0, 0.05, 10, 10, 10, 10)
    return near.all(axis=2).any(axis=0).sum() >= 3


def _ours(prepare):
    return Contender(prepare, lambda found: _rows(found.boxes, found.scores, found.labels))


def _model_cases(name, model, runtime, stock):
    def ours_from_tensor(photo):
        detector = _detector(model)
        tensor, letterbox = detector.prepare(photo)
        return lambda: detector.decode(detector.infer(tensor), letterbox)

    def stock_from_tensor(photo):
        return functools.partial(stock(), _detector(model).prepare(photo).tensor, *photo.shape[:2])

    def stock_from_photo(photo):
        run, tensor_of = stock(), _opencv_tensor(model)
        return lambda: run(tensor_of(photo), *photo.shape[:2])

    yield Case(
        f"end to end, {name}, from the input tensor",
        _photos,
        _ours(ours_from_tensor),
        {runtime: Contender(stock_from_tensor, lambda result: _rows(*result))},
        target=1,
        same=_same_rows,
    )
    yield Case(
        f"end to end, {name}, from a photo in memory",
        _photos,
        _ours(lambda photo: functools.partial(_detector(model), photo)),
        {f"OpenCV and {runtime}": Contender(stock_from_photo, lambda result: _rows(*result))},
        target=1,
        same=_same_best,
    )


def cases():
    yield from _model_cases("SSD", SSD, "LiteRT", _stock_ssd)
    yield from _model_cases("PicoDet", PICODET, "onnxruntime", _stock_picodet)
    yield Case(
        "end to end, SSD, 16 files (loading needs a second core)",
        lambda: [_paths() * 4],
        Contender(lambda paths: lambda: [outcome.found for outcome in detect_photos(_detector(SSD), paths)]),
        {"one after another": Contender(lambda paths: lambda: [_detector(SSD)(path) for path in paths])},
        same=list.__eq__,
    )
