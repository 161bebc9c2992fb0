"""Anchor generators. Each gives float32 boxes in the order row, column, shape, level after level."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxcull._checks import inputs, options
from boxcull._checks.arrays import FLOAT32, ArrayLike
from boxcull.errors import InputError

__all__ = ["cell", "grid", "map_sizes", "multiscale", "points", "priors", "ssd"]


def _positives(name: str, value: Any, length: int | None = None) -> tuple[float, ...]:
    return options.sequence(name, value, options.positive, length)


def _pair(name: str, value: Any) -> tuple[float, ...]:
    return _positives(name, value if isinstance(value, Sequence) or np.ndim(value) else (value, value), 2)


def _offset(value: Any) -> float:
    return options.number("offset", value, -1, 1)


def map_sizes(input_size: tuple[int, int] | int, strides: Sequence[float]) -> list[tuple[int, int]]:
    """The (height, width) of the feature map at each stride, rounded up as padded convolutions do."""
    height, width = options.image_size("input_size", input_size)
    return [(math.ceil(height / stride), math.ceil(width / stride)) for stride in _positives("strides", strides)]


def _centers(map_size: tuple[int, int], steps: Sequence[float], offset: float, shapes: int) -> np.ndarray:
    """float64 [H, W, shapes, 4], with each cell's x and y in the first two columns."""
    height, width = map_size
    inputs.check_size("the anchors", height * width * shapes, inputs.MAX_ROWS, "rows")
    boxes = np.empty((height, width, shapes, 4))
    boxes[..., 0] = ((np.arange(width) + offset) * steps[1])[:, None]
    boxes[..., 1] = ((np.arange(height) + offset) * steps[0])[:, None, None]
    return boxes


def _level(
    map_size: tuple[int, int], steps: Sequence[float], offset: float, sizes: Sequence[tuple[float, float]]
) -> np.ndarray:
    """[H * W * shapes, 4] as cxcywh, from each shape's (width, height)."""
    boxes = _centers(map_size, steps, offset, len(sizes))
    boxes[..., 2:] = sizes
    return boxes.reshape(-1, 4)


def _shape(size: float, aspect_ratio: float) -> tuple[float, float]:
    return size * math.sqrt(aspect_ratio), size / math.sqrt(aspect_ratio)


def ssd(
    input_size: tuple[int, int] | int = 300,
    strides: Sequence[float] = (16, 32, 64, 128, 256, 512),
    *,
    min_scale: float = 0.2,
    max_scale: float = 0.95,
    aspect_ratios: Sequence[float] = (1, 2, 1 / 2, 3, 1 / 3),
    reduce_lowest_level: bool = True,
) -> np.ndarray:
    """The anchors of TensorFlow's SSD models, [N, 4] as normalised cxcywh. The defaults are SSD MobileNet's 1,917.

    Scales rise evenly through the levels. A cell has a box for each aspect ratio (width over height), and a
    square between its scale and the next. `reduce_lowest_level` gives the first level three small boxes instead.
    """
    sizes = map_sizes(input_size, strides)
    height, width = options.image_size("input_size", input_size)
    ratios = _positives("aspect_ratios", aspect_ratios)
    low, high = options.positive("min_scale", min_scale), options.positive("max_scale", max_scale)
    scales = [*np.linspace(low, high, len(sizes)), 1.0]
    levels = []
    for level, (rows, columns) in enumerate(sizes):
        scale = scales[level]
        shapes = [
            *(_shape(scale, ratio) for ratio in ratios),
            _shape(math.sqrt(scale * scales[level + 1]), 1),
        ]
        if level == 0 and options.flag("reduce_lowest_level", reduce_lowest_level):
            shapes = [_shape(0.1, 1), _shape(scale, 2), _shape(scale, 1 / 2)]
        side = min(height, width)  # scales are shares of the shorter side
        shapes = [(w * side / width, h * side / height) for w, h in shapes]
        levels.append(_level((rows, columns), (1 / rows, 1 / columns), 0.5, shapes))
    return np.concatenate(levels).astype(FLOAT32)


def priors(
    input_size: tuple[int, int] | int,
    strides: Sequence[float],
    min_sizes: Sequence[Sequence[float]],
    *,
    max_sizes: Sequence[Sequence[float]] | None = None,
    aspect_ratios: Sequence[Sequence[float]] | None = None,
    square_last: bool = False,
    fit_steps: bool = False,
    offset: float = 0.5,
    clip: bool = False,
) -> np.ndarray:
    """The prior boxes of Caffe's and Paddle's SSD and of most face detectors, [N, 4] as normalised cxcywh.

    `min_sizes`, `max_sizes` (both in pixels) and `aspect_ratios` (width over height) have a list for each
    stride. For each minimum size a cell has a square, a square of side sqrt(min * max), and a box for each
    ratio other than 1. `square_last` moves the second square behind those, as Paddle does by default.
    `fit_steps` spreads the cells evenly over the image rather than a stride apart.
    `clip` clamps centres and sizes to [0, 1].
    """
    sizes = map_sizes(input_size, strides)
    height, width = options.image_size("input_size", input_size)

    def per_level(name: str, value: Any) -> tuple[tuple[float, ...], ...]:
        return ((),) * len(sizes) if value is None else options.sequence(name, value, _positives, len(sizes))

    smallest = options.sequence("min_sizes", min_sizes, _positives, len(sizes))
    largest, all_ratios = per_level("max_sizes", max_sizes), per_level("aspect_ratios", aspect_ratios)
    levels = []
    for (rows, columns), stride, lows, highs, ratios in zip(sizes, strides, smallest, largest, all_ratios, strict=True):
        if len(highs) not in (0, len(lows)):
            raise InputError(f"max_sizes must have one entry for each of min_sizes, got {list(highs)} for {list(lows)}")
        shapes = []
        for i, low in enumerate(lows):
            square = [_shape(math.sqrt(low * highs[i]), 1)] if highs else []
            oblongs = [_shape(low, ratio) for ratio in ratios if ratio != 1]
            shapes += [
                _shape(low, 1),
                *(oblongs + square if options.flag("square_last", square_last) else square + oblongs),
            ]
        steps = (height / rows, width / columns) if options.flag("fit_steps", fit_steps) else (stride, stride)
        levels.append(_level((rows, columns), steps, _offset(offset), shapes))
    boxes = np.concatenate(levels) / (width, height, width, height)
    return (boxes.clip(0, 1) if options.flag("clip", clip) else boxes).astype(FLOAT32)


def multiscale(
    input_size: tuple[int, int] | int,
    strides: Sequence[float] = (8, 16, 32, 64, 128),
    *,
    anchor_scale: float = 4,
    octave_scales: int = 3,
    aspect_ratios: Sequence[float] = (1, 2, 1 / 2),
    ratios_first: bool = False,
    fit_steps: bool = False,
    offset: float = 0.5,
) -> np.ndarray:
    """The anchors of RetinaNet and EfficientDet, [N, 4] as cxcywh in pixels.

    A level's sizes are anchor_scale * stride * 2 ** (k / octave_scales), each in every aspect ratio (width over
    height). Within a cell the ratio changes fastest, unless `ratios_first`. `fit_steps` takes each level's
    stride from its map size, as EfficientDet does where the input is no multiple of the stride.
    """
    height, width = options.image_size("input_size", input_size)
    base, octaves = (
        options.positive("anchor_scale", anchor_scale),
        options.whole("octave_scales", octave_scales, 1, 1000),
    )
    scales, ratios = (
        [base * 2 ** (k / octaves) for k in range(octaves)],
        _positives("aspect_ratios", aspect_ratios),
    )
    if options.flag("ratios_first", ratios_first):
        shapes = [_shape(scale, ratio) for ratio in ratios for scale in scales]
    else:
        shapes = [_shape(scale, ratio) for scale in scales for ratio in ratios]
    levels = []
    for (rows, columns), stride in zip(map_sizes(input_size, strides), strides, strict=True):
        steps = (height / rows, width / columns) if options.flag("fit_steps", fit_steps) else (stride, stride)
        levels.append(
            _level((rows, columns), steps, _offset(offset), [(w * steps[1], h * steps[0]) for w, h in shapes])
        )
    return np.concatenate(levels).astype(FLOAT32)


def cell(sizes: Sequence[float], aspect_ratios: Sequence[float] = (2, 1, 1 / 2), *, rounded: bool = True) -> np.ndarray:
    """One cell's anchors for `grid`, [A, 4] as xyxy around the origin: every size in each ratio (width over height).

    The defaults are torchvision's, which rounds the corners to whole pixels.
    """
    shapes = [
        _shape(size, ratio)
        for ratio in _positives("aspect_ratios", aspect_ratios)
        for size in _positives("sizes", sizes)
    ]
    corners = np.array([(-w, -h, w, h) for w, h in shapes], FLOAT32) / 2
    return corners.round() if options.flag("rounded", rounded) else corners


def grid(
    cell_anchors: ArrayLike,
    map_size: tuple[int, int],
    stride: float | tuple[float, float],
    *,
    offset: float = 0,
) -> np.ndarray:
    """xyxy `cell_anchors` [A, 4], moved to every cell of a feature map: [H, W, A, 4].

    `stride` is one number, or (y, x). Cell (row, column) lies at (column + offset, row + offset) * stride.
    """
    shapes = inputs.box_list("cell_anchors", cell_anchors)
    boxes = _centers(options.image_size("map_size", map_size), _pair("stride", stride), _offset(offset), len(shapes))
    boxes[..., 2:] = boxes[..., :2]
    return (boxes + shapes).astype(FLOAT32)


def points(input_size: tuple[int, int] | int, strides: Sequence[float], *, offset: float = 0.5) -> np.ndarray:
    """The cells of an anchor-free detector, [N, 4] as x, y, stride, stride in pixels: one square cxcywh anchor each."""
    sizes = map_sizes(input_size, strides)
    levels = [
        _level(size, (stride, stride), _offset(offset), [(stride, stride)])
        for size, stride in zip(sizes, strides, strict=True)
    ]
    return np.concatenate(levels).astype(FLOAT32)
