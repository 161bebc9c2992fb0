"""The presets, and telling from a model which one it needs."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

from boxcull.detector import categories, decoding, families
from boxcull.detector.decoding import Decoding
from boxcull.detector.networks import Network
from boxcull.detector.preprocessing import Preprocessing
from boxcull.detector.probe import Probe, image_input
from boxcull.errors import InputError
from boxcull.tflite import PostProcess

_YOLO = Preprocessing("letterbox", std=255)
_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_PADDLE = Preprocessing("stretch", "bicubic", mean=_IMAGENET_MEAN, std=_IMAGENET_STD)
_NANODET = Preprocessing("stretch", channels="bgr", mean=_IMAGENET_MEAN[::-1], std=_IMAGENET_STD[::-1])
_ULTRALYTICS_TASKS = {"detect": "yolov8", "segment": "yolov8-seg", "pose": "yolov8-pose", "obb": "yolov8-obb"}
_PICODET_BINS = (8, 8, 8, 8)  # on each level; PP-YOLOE has 17


class Preset(NamedTuple):
    """A family of detectors."""

    preprocessing: Preprocessing
    raw_decoding: Callable[[Probe], Decoding]  # for a model that holds no NMS
    input_size: tuple[int, int] = (640, 640)  # where the file leaves it open
    class_names: tuple[str, ...] = categories.COCO_80  # those of the published weights
    box_format: str = "xyxy"  # of boxes that the model decodes itself
    normalized: bool = False

    def decoding(self, probe: Probe) -> Decoding:
        """Raises `InputError` if the outputs do not fit."""
        if probe.network.cut is not None:
            return decoding.of_cut_node(probe, self.box_format, self.normalized)
        return decoding.of_finished(probe, self.box_format, self.normalized) or self.raw_decoding(probe)

    def preprocessing_for(self, network: Network) -> Preprocessing:
        """The family's, with the normalisation that the file itself implies, if it does."""
        image = image_input(network)
        if network.normalization:
            mean, std = network.normalization
        elif image.dtype == "uint8" and not image.quantization:  # the graph normalises the pixels itself
            mean, std = [0], [1]
        elif image.dtype == "uint8" and image.quantization and isinstance(network.cut, PostProcess):
            scale, zero_point, _ = image.quantization
            mean, std = [zero_point], [1 / scale]  # which leaves the pixels as they are
        else:
            return self.preprocessing
        return dataclasses.replace(self.preprocessing, mean=mean, std=std)


PRESETS = {
    "yolov5": Preset(_YOLO, families.yolov5),
    "yolov8": Preset(_YOLO, families.yolov8),
    "yolov8-seg": Preset(_YOLO, families.yolov8_seg),
    "yolov8-pose": Preset(_YOLO, families.yolov8_pose, class_names=()),
    "yolov8-obb": Preset(_YOLO, families.yolov8_obb, (1024, 1024), class_names=()),
    "yolov10": Preset(_YOLO, families.yolov10),
    "yolox": Preset(Preprocessing("top-left", channels="bgr"), families.yolox),
    "picodet": Preset(_PADDLE, families.paddle, (320, 320)),
    "ppyoloe": Preset(_PADDLE, families.paddle),
    "ppyoloe-plus": Preset(Preprocessing("stretch", "bicubic", std=255), families.paddle),
    "nanodet-plus": Preset(_NANODET, families.nanodet_plus, (416, 416)),
    "ssd": Preset(
        Preprocessing("stretch", mean=127.5, std=127.5), families.ssd, (300, 300), categories.COCO_90, "yxyx", True
    ),
    "ultraface": Preset(
        Preprocessing("stretch", mean=127, std=128), families.ultraface, (240, 320), ("face",), normalized=True
    ),
}
#: Later versions that kept the pre-processing and the outputs.
ALIASES = {
    "yolov7": "yolov5",
    "yolo11": "yolov8",
    "yolo11-seg": "yolov8-seg",
    "yolo11-pose": "yolov8-pose",
    "yolo11-obb": "yolov8-obb",
    "yolo26": "yolov10",
}


def named(name: str) -> str:
    """The preset's own name."""
    key = name.lower() if isinstance(name, str) else ""
    if key not in PRESETS and key not in ALIASES:
        raise InputError(f"preset must be one of {', '.join(PRESETS)}; got {name!r}")
    return ALIASES.get(key, key)


def fits(name: str, probe: Probe) -> bool:
    try:
        PRESETS[name].decoding(probe)
    except InputError:
        return False
    return True


def recognised(probe: Probe) -> str | None:
    """The preset, where the file shows how its photos were prepared. Output shapes alone seldom do."""
    network = probe.network
    properties, inputs = network.properties, {info.name for info in network.inputs}
    if isinstance(network.cut, PostProcess):
        return "ssd" if network.normalization or image_input(network).dtype == "uint8" else None
    if "Ultralytics" in properties.get("author", "") and "task" in properties:
        task, description = properties["task"], properties.get("description", "") + properties.get("head", "")
        if task not in _ULTRALYTICS_TASKS or "RTDETR" in description.upper().replace("-", ""):
            return None
        one_to_one = network.literal("end2end") is True or "YOLOv10" in description
        if task == "detect" and (one_to_one or network.nodes) and fits("yolov10", probe):
            return "yolov10"
        return _ULTRALYTICS_TASKS[task]
    if properties.keys() == {"stride", "names"} and probe.num_classes and fits("yolov5", probe):
        return "yolov5"  # its own exporter writes just these two
    if "scale_factor" in inputs and network.bin_counts == _PICODET_BINS:
        return "picodet"
    if inputs == {"input"} and sorted(network.output_names) == ["boxes", "scores"] and fits("ultraface", probe):
        return "ultraface"
    return None


def fitting(probe: Probe) -> list[str]:
    return [name for name in PRESETS if fits(name, probe)]


def choices(probe: Probe) -> str:
    """For messages."""
    names = fitting(probe)
    listing = f"The presets are {', '.join(PRESETS)}"
    return listing if len(names) == len(PRESETS) else f"Its outputs fit {', '.join(names) or 'no preset'}. {listing}"
