"""`Detector`."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

import numpy as np

from boxcull._checks import options
from boxcull.detections import Detections
from boxcull.detector import decoding, presets, probe
from boxcull.detector.networks import open_network
from boxcull.detector.photos import load_photo
from boxcull.detector.preprocessing import Prepared, Preparer, Preprocessing
from boxcull.errors import InputError
from boxcull.files import read_class_names
from boxcull.heads import Head
from boxcull.letterbox import Letterbox
from boxcull.tflite import PostProcess

_HEAD_OPTIONS = [field.name for field in dataclasses.fields(Head) if field.init]
_PREPROCESSING_OPTIONS = [field.name for field in dataclasses.fields(Preprocessing)]
_BACKGROUND_NAMES = ("???", "background", "__background__")


class Detector:
    """An .onnx or .tflite detector, with its pre- and post-processing: `detector(photo)` gives `Detections`.

    Threads may share one. A pickle holds its arguments, and opens the model file again.

    Args:
        model: the file's path.
        preset: the family, from `boxcull.detector.PRESETS`. Needed unless the file shows it beyond doubt.
        score_threshold: 0.25, or that of the model's own NMS if it is higher.
        iou_threshold, max_detections: those of the model's own NMS, or else a head's. None is no limit.
        class_names: a list, or the path of one. By default those in the file, or else those of the family's
            published weights if there are as many.
        head: a head from `boxcull.heads` to use in place of the preset's.
        input_size: (height, width), for a model that takes any.
        clip: cut the boxes to the photo, after NMS.
        num_threads: for the network; by default `boxcull.get_num_threads()`.
        providers: onnxruntime's execution providers; by default the CPU.
        **settings: other options of a head (`multi_label`, `class_agnostic`, `classes`, `on_invalid`), and changes to
            the pre-processing (`resize`, `interpolation`, `channels`, `mean`, `std`, `pad_value`).

    Attributes:
        preset, preprocessing, input_size, head, class_names: as they were settled.
        num_classes: None where the model does not tell.
        assumes_class_names: the names come from the preset, not from the file or the caller.
        model, arguments: the absolute path, and the keywords that open it again.
        key: by which other processes know this detector.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        preset: str | None = None,
        score_threshold: float | Sequence[float] | EllipsisType | None = ...,
        iou_threshold: float | EllipsisType = ...,
        max_detections: int | EllipsisType | None = ...,
        class_names: Sequence[str] | str | os.PathLike[str] | None = None,
        head: Head | None = None,
        input_size: tuple[int, int] | int | None = None,
        clip: bool = True,
        num_threads: int | None = None,
        providers: Sequence[Any] | None = None,
        **settings: Any,
    ) -> None:
        limits = {"score_threshold": score_threshold, "iou_threshold": iou_threshold, "max_detections": max_detections}
        settings |= {name: value for name, value in limits.items() if value is not ...}
        if unknown := [name for name in settings if name not in _HEAD_OPTIONS + _PREPROCESSING_OPTIONS]:
            known = ", ".join(_HEAD_OPTIONS + _PREPROCESSING_OPTIONS)
            raise InputError(f"Detector has no option {unknown[0]!r}. Its settings are {known}")
        if head is not None and not isinstance(head, Head):
            raise InputError(f"head must be one of boxcull.heads, got {type(head).__name__}")
        preset, given_names = None if preset is None else presets.named(preset), _name_list(class_names)
        self._clip = options.flag("clip", clip)

        network = open_network(model, num_threads, providers)
        self.input_size = probe.input_size(network, input_size, presets.PRESETS[preset or "yolov8"].input_size)
        blank = probe.probe(network, self.input_size)
        self.preset = preset or _recognised(blank)
        family = presets.PRESETS[self.preset]
        if given_names and not blank.num_classes:  # their count can settle an unusual layout
            counted = blank._replace(num_classes=len(given_names))
            blank = counted if not presets.fits(self.preset, blank) and presets.fits(self.preset, counted) else blank

        self._decoding = _decoding(blank, self.preset, head, {k: v for k, v in settings.items() if k in _HEAD_OPTIONS})
        count = getattr(self.head, "num_classes", None)
        self.num_classes = None if count == decoding.ANY_CLASS else count
        self.class_names = names = _without_background(given_names or network.class_names(), self.num_classes)
        if given_names and names and self.num_classes not in (None, len(names)):
            raise InputError(
                f"class_names must have a name for each of the {count} classes of {network.name}, got {len(names)}"
            )
        self.assumes_class_names = self.class_names is None and len(family.class_names) == self.num_classes
        if self.assumes_class_names:
            self.class_names = family.class_names

        changes = {name: value for name, value in settings.items() if name in _PREPROCESSING_OPTIONS}
        self.preprocessing = dataclasses.replace(family.preprocessing_for(network), **changes)
        self._feeder = probe.Feeder(network, self.input_size)
        self._preparer = Preparer(self.preprocessing, self._feeder.image_input, self.input_size)
        self.model = os.path.abspath(model)
        self.key = os.urandom(16).hex()
        self.arguments: dict[str, Any] = settings | {
            "preset": self.preset, "class_names": given_names, "head": head, "input_size": self.input_size,
            "clip": clip, "num_threads": num_threads, "providers": providers,
        }  # fmt: skip

    @property
    def head(self) -> Head:
        return self._decoding.head

    def __call__(self, image: Any) -> Detections:
        """The detections in photo pixels. `image` is a path, an RGB array or a Pillow image."""
        tensor, letterbox = self.prepare(image)
        return self.decode(self.infer(tensor), letterbox)

    def prepare(self, image: Any) -> Prepared:
        """The first step of a call: the network's input tensor, and the `Letterbox` that made it."""
        return self._preparer(load_photo(image))

    def infer(self, tensor: np.ndarray) -> list[Any]:
        """The second: the network's outputs, without any NMS that `head` takes over."""
        return self._feeder(tensor)

    def decode(self, outputs: Sequence[Any], letterbox: Letterbox) -> Detections:
        """The third: the detections in photo pixels."""
        return letterbox.to_image(self._decoding(outputs), clip=self._clip)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), self.model, **self.arguments), ()

    def __repr__(self) -> str:
        return f"Detector({self.model!r}, preset={self.preset!r})"


def _recognised(blank: probe.Probe) -> str:
    if (name := presets.recognised(blank)) is None:
        raise InputError(
            f"{blank.network.name} does not show how its photos must be prepared: name its family with a preset "
            f"(--preset on the command line). {presets.choices(blank)}"
        )
    return name


def _decoding(blank: probe.Probe, preset: str, head: Head | None, changes: dict[str, Any]) -> decoding.Decoding:
    try:
        found = decoding.of_own_head(head, len(blank.outputs)) if head else presets.PRESETS[preset].decoding(blank)
    except InputError as error:
        raise InputError(
            f"{blank.network.name} does not fit the preset {preset}: {error}. {presets.choices(blank)}"
        ) from None
    if isinstance(blank.network.cut, PostProcess) and not head and changes.get("multi_label"):
        changes = {"class_agnostic": False} | changes  # or a box's best class would suppress its others
    return found._replace(head=found.head.replace(**changes))


def _name_list(given: Any) -> tuple[str, ...] | None:
    if given is None:
        return None
    names = read_class_names(given) if isinstance(given, str | os.PathLike) else given
    return options.sequence("class_names", names, lambda _, name: str(name))


def _without_background(names: tuple[str, ...] | None, count: int | None) -> tuple[str, ...] | None:
    """TensorFlow's labelmap.txt starts with a line for the background, which has no label."""
    return names[1:] if names and len(names) - 1 == count and names[0].lower() in _BACKGROUND_NAMES else names
