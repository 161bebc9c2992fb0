"""Detectors that give each side of a box as a distribution: PicoDet, PP-YOLOE, NanoDet, and YOLOv8 split by level."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from boxcull import anchors, coders, options
from boxcull.arrays import ArrayLike
from boxcull.detections import Detections
from boxcull.engine import coding, dense
from boxcull.heads import layout as layouts
from boxcull.heads.base import PER_CLASS_ACTIVATIONS, Head, check_score_steps
from boxcull.heads.layout import Shape, Wanted
from boxcull.kernels.settings import ROW


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Dfl(Head):
    """`head(box_logits, scores)` for [B, N, 4 * bins] and [B, N, C], or for lists with a map for each stride.

    Tensors and maps may have their columns first or last (NCHW or NHWC), and each its own quantisation.
    Sides come as left, top, right, bottom. With 4 columns, `box_logits` are the distances themselves, in strides.

    Attributes:
        input_size: (height, width).
        activation: "sigmoid" where the scores are logits, or "none".
        strides: of the levels, in the order of the rows or maps.
        cell_offset: where in its cell a point lies: 0.5, or 0 for NanoDet-Plus.
        bin_weights: the distance that each bin stands for; 0, 1, 2... by default.
        num_classes: C, to have it checked.
        layout: "channels_first" or "channels_last"; needed only where the shapes fit both.
    """

    input_size: tuple[int, int]
    activation: str
    strides: Sequence[float] = (8, 16, 32)
    cell_offset: float = 0.5
    bin_weights: Sequence[float] | None = None
    num_classes: int | None = None
    layout: str | None = None

    _cells: np.ndarray = dataclasses.field(init=False, repr=False)
    _coder: coders.Distance = dataclasses.field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.num_classes is not None:
            self._set_num_classes(self.num_classes)
        layouts.allowed_axes(self.layout)
        options.choice("activation", self.activation, PER_CLASS_ACTIVATIONS)
        coder = coders.Distance(bin_weights=self.bin_weights)
        self._set(
            input_size=options.image_size("input_size", self.input_size),
            strides=options.sequence("strides", self.strides, options.positive),
            cell_offset=options.number("cell_offset", self.cell_offset, 0, 1),
            bin_weights=coder.bin_weights,
            _coder=coder,
        )
        self._set(_cells=anchors.points(self.input_size, self.strides, offset=self.cell_offset))

    def _wanted(self, name: str, shapes: Sequence[Shape], columns: int | None) -> Wanted:
        sizes: Sequence[Shape] = anchors.map_sizes(self.input_size, self.strides)
        if len(shapes) == 1 and len(sizes) > 1:
            sizes = [(sum(map(math.prod, sizes)),)]
        strides = ", ".join(f"{stride:g}" for stride in self.strides)
        return Wanted(
            name,
            shapes,
            columns,
            sizes,
            f". The cells follow from input_size={self.input_size} and strides=({strides})",
        )

    def _fit(self, *shapes: Sequence[Shape]) -> tuple[int, int, np.ndarray, dense.Plan]:
        box_shapes, score_shapes = shapes
        wanted = (
            self._wanted("box_logits", box_shapes, None),
            self._wanted("scores", score_shapes, self.num_classes),
        )
        box_axis, score_axis = layouts.column_axes(self.layout, *wanted)
        plan = self._plan(score_shapes[0][score_axis], activation=PER_CLASS_ACTIVATIONS[self.activation])
        return box_axis, score_axis, self._coder.weights_for("box_logits", box_shapes[0][box_axis]), plan

    def __call__(self, box_logits: ArrayLike, scores: ArrayLike) -> list[Detections]:
        raw_boxes, raw_scores = (
            layouts.raw_levels("box_logits", box_logits),
            layouts.raw_levels("scores", scores),
        )
        box_axis, score_axis, weights, plan = self._fitted(layouts.shapes_of(raw_boxes), layouts.shapes_of(raw_scores))
        sides, levels = (
            layouts.as_rows("box_logits", raw_boxes, box_axis),
            layouts.as_rows("scores", raw_scores, score_axis),
        )
        check_score_steps("scores", levels, plan.scoring)

        def decoded(table: np.ndarray) -> np.ndarray:
            logits = coding.new_logits(sides[0].values.shape[2], len(table), sides[0].real_type)
            dense.fetch(sides, table, logits.T)
            return coding.decode_distances(logits, weights, self._cells.take(table[:, ROW], axis=0))

        return dense.detect(levels, decoded, plan).detections()
