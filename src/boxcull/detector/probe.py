"""Feeding a network, and what one run on a blank photo reveals of its outputs."""

import math
from typing import Any, NamedTuple

import numpy as np

from boxcull import anchors
from boxcull._checks import inputs, options
from boxcull.detector import preprocessing
from boxcull.detector.networks import Network
from boxcull.errors import InputError
from boxcull.heads.layout import Shape, listed
from boxcull.tflite import TensorInfo


def image_input(network: Network) -> TensorInfo:
    images = [info for info in network.inputs if len(info.shape) == 4 and 3 in info.shape[1::2]]
    others = [info.name for info in network.inputs if not any(info is image for image in images)]
    if len(images) != 1 or images[0].dtype.kind not in "fiu" or set(others) - {"scale_factor", "im_shape"}:
        came = ", ".join(f"{info.name} {info.dtype} {list(info.shape)}" for info in network.inputs)
        raise InputError(f"{network.name} must take one photo, [B, 3, H, W] or [B, H, W, 3]; got {came or 'no input'}")
    return images[0]


def input_size(network: Network, asked: Any, usual: tuple[int, int]) -> tuple[int, int]:
    """The size that the file fixes; else the one asked for, the one in its metadata, or the family's `usual` one."""
    fixed = preprocessing.fixed_size(image_input(network))
    wish = options.image_size("input_size", (network.literal("imgsz") or usual) if asked is None else asked)
    height, width = (side if side > 0 else wished for side, wished in zip(fixed, wish, strict=True))
    if asked is not None and (height, width) != wish:
        raise InputError(f"input_size must be {(height, width)}, which {network.name} is fixed to; got {wish}")
    inputs.check_size("a side of the model's input", max(height, width), preprocessing.MAX_INPUT_SIDE, "pixels")
    return height, width


class Feeder:
    """Runs a network on an image tensor. Paddle's other inputs say "not resized", so boxes stay in input pixels."""

    def __init__(self, network: Network, size: tuple[int, int]) -> None:
        self.image_input = image = image_input(network)
        self.shape = preprocessing.tensor_shape(image, size)
        inputs.check_size("the model's input", math.prod(self.shape))
        self._network = network
        self._feeds = [
            None if info is image else np.full((self.shape[0], 2), size if info.name == "im_shape" else 1, info.dtype)
            for info in network.inputs
        ]

    def __call__(self, tensor: np.ndarray) -> list[Any]:
        return self._network.run([tensor if feed is None else feed for feed in self._feeds])


class Probe(NamedTuple):
    """A network, and its outputs for a blank photo."""

    network: Network
    size: tuple[int, int]
    outputs: list[Any]
    num_classes: int | None = None  # where the file's class names tell

    @property
    def shapes(self) -> list[Shape]:
        return [tuple(output.shape) for output in self.outputs]

    def cells(self, strides: tuple[int, ...]) -> int:
        return sum(map(math.prod, anchors.map_sizes(self.size, strides)))

    def misfit(self, expected: str) -> InputError:
        return InputError(f"it must give {expected}, got {listed(self.shapes)}")


def probe(network: Network, size: tuple[int, int]) -> Probe:
    feeder = Feeder(network, size)
    outputs = feeder(np.zeros(feeder.shape, feeder.image_input.dtype))
    if not all(hasattr(output, "shape") for output in outputs):
        raise InputError(f"{network.name} must give tensors, got {[type(output).__name__ for output in outputs]}")
    return Probe(network, size, outputs, len(network.class_names() or ()) or None)
