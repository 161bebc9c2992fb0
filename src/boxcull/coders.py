"""Box coders: from a network's regression outputs to boxes, and back."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from boxcull import formats
from boxcull._checks import inputs, options, rules
from boxcull._checks.arrays import FLOAT64, ArrayLike, returned_like
from boxcull._checks.results import Reals, Tensor
from boxcull._engine import coding
from boxcull._engine.code import native
from boxcull._engine.settings import CENTER_SIZE, CORNERS, LOG_SIZE, PLAIN_SIZE, Coding, Repeats
from boxcull.errors import InputError

__all__ = ["RCNN_MAX_LOG_SIZE", "CenterSize", "Distance"]

#: R-CNN's cap on a size delta: a 16-pixel anchor may grow to 1,000 pixels.
RCNN_MAX_LOG_SIZE = math.log(1000 / 16)


@dataclasses.dataclass(frozen=True, kw_only=True)
class CenterSize:
    """The coder of SSD and R-CNN: centre = anchor centre + delta * anchor size, size = exp(delta) * anchor size.

    Attributes:
        variances: four numbers, as x, y, w, h, that multiply the deltas. SSD has (0.1, 0.1, 0.2, 0.2).
        weights: or four that divide them. R-CNN has (10, 10, 5, 5).
        anchor_format: how anchors are given.
        delta_order: "xywh", or TensorFlow's "yxhw".
        log_sizes: False where size deltas are plain ratios, as BlazeFace's are.
        max_log_size: a cap on size deltas before exp.
        pixel_offset: 1 where a side is x2 - x1 + 1.
        legacy_corners: with `pixel_offset`, leave the decoded x2 and y2 one pixel further out, as Caffe2 does.
    """

    variances: Sequence[float] | None = None
    weights: Sequence[float] | None = None
    anchor_format: str = "xyxy"
    delta_order: str = "xywh"
    log_sizes: bool = True
    max_log_size: float = math.inf
    pixel_offset: int = 0
    legacy_corners: bool = False

    def __post_init__(self) -> None:
        if self.variances is not None and self.weights is not None:
            raise InputError("give variances or weights, not both: one is the inverse of the other")
        for name in ("variances", "weights"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, options.sequence(name, getattr(self, name), options.positive, 4))
        self.settings()

    def settings(self) -> Coding:
        """The kernel's form of these options, for anchors as `prepared` gives them."""
        options.choice("anchor_format", self.anchor_format, rules.BOX_FORMATS)
        offset = rules.pixel_offset(self.pixel_offset)
        return Coding(
            anchor_format=CENTER_SIZE if self.anchor_format == "cxcywh" else CORNERS,
            yx_deltas=options.choice("delta_order", self.delta_order, {"xywh": False, "yxhw": True}),
            divide=self.weights is not None,
            pixel_offset=offset,
            far_corner_offset=0.0 if options.flag("legacy_corners", self.legacy_corners) else offset,
            max_log_size=options.number("max_log_size", self.max_log_size),
            size_code=LOG_SIZE if options.flag("log_sizes", self.log_sizes) else PLAIN_SIZE,
        )

    def clipping_to(self, size: tuple[int, int]) -> Coding:
        """`settings` that also clamp the boxes to an image of (height, width)."""
        settings = self.settings()
        return settings._replace(max_x=size[1] - settings.pixel_offset, max_y=size[0] - settings.pixel_offset)

    def factors(self) -> np.ndarray:
        """float64 [1, 4]: the variances or weights."""
        return np.array([self.weights or self.variances or (1, 1, 1, 1)], FLOAT64)

    def prepared(self, anchors: np.ndarray) -> np.ndarray:
        """Real `anchors` in a format that the kernel reads."""
        if self.anchor_format in ("xyxy", "cxcywh"):
            return anchors
        return formats.convert(anchors, self.anchor_format, "xyxy")

    @overload
    def decode(self, deltas: Tensor, anchors: ArrayLike) -> Tensor: ...
    @overload
    def decode(self, deltas: ArrayLike, anchors: ArrayLike) -> Reals: ...
    def decode(self, deltas: ArrayLike, anchors: ArrayLike) -> Any:
        """xyxy boxes from `deltas` [..., 4] and `anchors` [..., 4], whose shapes broadcast."""
        return self._code("deltas", deltas, anchors, encode=False)

    @overload
    def encode(self, boxes: Tensor, anchors: ArrayLike) -> Tensor: ...
    @overload
    def encode(self, boxes: ArrayLike, anchors: ArrayLike) -> Reals: ...
    def encode(self, boxes: ArrayLike, anchors: ArrayLike) -> Any:
        """The deltas that decode to xyxy `boxes` [..., 4]. For all pairs, pass `boxes[:, None]`."""
        return self._code("boxes", boxes, anchors, encode=True)

    def _code(self, name: str, values: ArrayLike, anchors: ArrayLike, encode: bool) -> Any:
        source, anchors = inputs.box_array(name, values), self.prepared(inputs.box_array("anchors", anchors))
        shape = _broadcast_shape(name, source.shape, "anchors", anchors.shape)
        (source, source_repeat), (anchors, anchor_repeat) = _cycle(source, shape), _cycle(anchors, shape)
        repeats = Repeats(source_repeat, anchor_repeat)
        result = coding.code(shape, source, anchors, self.factors(), self.settings(), repeats, encode=encode)
        return returned_like(result, values)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Distance:
    """The coder of FCOS and the DFL detectors: a box is its left, top, right and bottom distances from a point.

    Attributes:
        bin_weights: where each side is a softmax over bins, what each bin stands for; 0, 1, 2... by default.
    """

    bin_weights: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.bin_weights is not None:
            object.__setattr__(self, "bin_weights", options.sequence("bin_weights", self.bin_weights, options.finite))

    def weights_for(self, name: str, columns: int) -> np.ndarray:
        """The bin weights that go with `columns` values per box; none where those are the distances."""
        bins = len(self.bin_weights) if self.bin_weights else max(columns // 4, 1)
        if columns != 4 * bins:
            expected = f"4 * {bins}, to go with bin_weights" if self.bin_weights else "4, or 4 * bins"
            raise InputError(f"{name} must have {expected} values per box, got {columns}")
        return np.array(self.bin_weights or range(bins if bins > 1 else 0), FLOAT64)

    @overload
    def decode(self, distances: Tensor, points: ArrayLike, strides: ArrayLike = ...) -> Tensor: ...
    @overload
    def decode(self, distances: ArrayLike, points: ArrayLike, strides: ArrayLike = ...) -> Reals: ...
    def decode(self, distances: ArrayLike, points: ArrayLike, strides: ArrayLike = 1.0) -> Any:
        """xyxy boxes from `distances` [..., N, 4], or logits [..., N, 4 * bins], around `points` [N, 2].

        Distances are in units of `strides`, one number or [N]. Points are x, y in pixels.
        """
        values = inputs.real_array("distances", distances)
        if values.ndim < 2:
            raise inputs.wrong_shape("distances", "[..., N, 4] or [..., N, 4 * bins]", values.shape)
        weights = self.weights_for("distances", values.shape[-1])
        inputs.check_size("distances", values.size)
        cells, boxes = _cells(points, strides, values), np.empty((*values.shape[:-1], 4), values.dtype)
        if boxes.size:
            logits = values.reshape(-1, values.shape[-1])
            native.decode_distances(logits, weights.astype(values.dtype), cells, boxes.reshape(-1, 4))
        return returned_like(boxes, distances)

    @overload
    def encode(self, boxes: Tensor, points: ArrayLike, strides: ArrayLike = ...) -> Tensor: ...
    @overload
    def encode(self, boxes: ArrayLike, points: ArrayLike, strides: ArrayLike = ...) -> Reals: ...
    def encode(self, boxes: ArrayLike, points: ArrayLike, strides: ArrayLike = 1.0) -> Any:
        """The distances [..., N, 4] that decode to xyxy `boxes` [..., N, 4]."""
        corners = inputs.box_array("boxes", boxes)
        if corners.ndim < 2:
            raise inputs.wrong_shape("boxes", "[..., N, 4]", corners.shape)
        cells = _cells(points, strides, corners)
        with np.errstate(all="ignore"):
            distances = (corners - cells[:, [0, 1, 0, 1]]) / (cells[:, [2]] * np.array((-1, -1, 1, 1), cells.dtype))
        return returned_like(distances, boxes)


def _cells(points: ArrayLike, strides: ArrayLike, like: np.ndarray) -> np.ndarray:
    """[N, 4] as x, y, x stride, y stride."""
    count = like.shape[-2]
    points, strides = inputs.real_array("points", points), inputs.real_array("strides", strides)
    if points.shape != (count, 2):
        raise inputs.wrong_shape("points", f"[{count}, 2]", points.shape)
    if strides.shape not in ((), (count,), (count, 1)):
        raise inputs.wrong_shape("strides", f"[] or [{count}]", strides.shape)
    cells = np.empty((count, 4), like.dtype)
    cells[:, :2], cells[:, 2:] = points, strides.reshape(-1, 1)
    return cells


def _broadcast_shape(name: str, shape: tuple[int, ...], other_name: str, other: tuple[int, ...]) -> tuple[int, ...]:
    try:
        both = shape if shape == other else np.broadcast_shapes(shape, other)
    except ValueError:
        raise InputError(
            f"{name} and {other_name} must have shapes that broadcast, got {list(shape)} and {list(other)}"
        ) from None
    inputs.check_size("the result", math.prod(both))
    return both


def _cycle(array: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, int]:
    """`array` and how often each box repeats, such that cycling through it broadcasts it to `shape`."""
    sizes = (1,) * (len(shape) - array.ndim) + array.shape[:-1]
    varying = [axis for axis, size in enumerate(sizes) if size != 1] or [0]
    span = slice(varying[0], varying[-1] + 1)
    if sizes[span] == shape[:-1][span]:
        return array, math.prod(shape[span.stop : -1])
    return np.broadcast_to(array, shape), 1
