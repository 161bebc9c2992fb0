"""How a head is described: which tensors it takes, what their columns hold, and how each part is coded."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from boxcull._checks import options
from boxcull._checks.arrays import ArrayLike

if TYPE_CHECKING:
    from boxcull.coders import CenterSize, Distance
from boxcull._engine.settings import MAX_ROWS
from boxcull.errors import InputError


class _Columns:
    """What `Rows` and `Maps` share: the parts that a row's columns hold."""

    def __init__(self, layout: str | None, padded: bool, parts: Mapping[str, int | None]) -> None:
        self.layout, self.padded = layout, options.flag("padded", padded)
        self.parts = {
            name: None if width is None else options.whole(f"the width of {name}", width, 1)
            for name, width in parts.items()
        }
        without_width = list(self.parts.values()).count(None)
        if not parts or without_width > (0 if self.padded else 1):
            raise InputError(
                f"a tensor must have parts, with a width for all but one, or for all if it is padded; got {dict(parts)}"
            )
        self.has_rest, self.known_width = without_width == 1, sum(filter(None, self.parts.values()))

    def _shown(self, first: Any, **keywords: Any) -> str:
        """As the call that makes it. Keywords that are None or False are left out."""
        keywords |= {"layout": self.layout, "padded": self.padded}
        named = {name: value for name, value in keywords.items() if value} | self.parts
        arguments = [] if first is None else [repr(first)]
        arguments += [f"{name}={value!r}" for name, value in named.items()]
        return f"{type(self).__name__}({', '.join(arguments)})"


class Rows(_Columns):
    """A tensor [B, N, columns], or its transpose, with a row for each box.

    Each keyword names a part and gives its number of columns, in the order in which they lie; one part may have
    None for "the rest". For example, `Rows(box=4, objectness=1, classes=80)`.

    Args:
        count: N, where it is known. The rows may then also come as a list of tensors, in turn.
        layout: "channels_first" or "channels_last"; needed only where the shape fits both.
        padded: there may be more columns than the parts take, as NPUs add for alignment.
    """

    def __init__(
        self, count: int | None = None, /, *, layout: str | None = None, padded: bool = False, **parts: int | None
    ) -> None:
        super().__init__(layout, padded, parts)
        self.count = None if count is None else options.whole("count", count)

    def __repr__(self) -> str:
        return self._shown(self.count)


class Maps(_Columns):
    """A list with a map for each level, [B, columns, H, W] or [B, H, W, columns]. Parts and options are as in `Rows`.

    A map's cells may be flattened, its batch axis may be missing, and all levels may come as one tensor of rows.

    Args:
        sizes: each level's (height, width), as from `anchors.map_sizes`.
        anchors_per_cell: rows for each cell. They lie side by side in its columns, or on an axis of their own.
        anchors_first: rows are numbered by level, anchor, y and x, as YOLOv5's; not by level, y, x and anchor.
    """

    def __init__(
        self,
        sizes: Sequence[tuple[int, int]],
        /,
        *,
        anchors_per_cell: int = 1,
        anchors_first: bool = False,
        layout: str | None = None,
        padded: bool = False,
        **parts: int | None,
    ) -> None:
        super().__init__(layout, padded, parts)
        self.sizes = options.sequence("sizes", sizes, options.image_size)
        self.anchors_per_cell = options.whole("anchors_per_cell", anchors_per_cell, 1, MAX_ROWS)
        self.anchors_first = options.flag("anchors_first", anchors_first)

    def __repr__(self) -> str:
        return self._shown(self.sizes, anchors_per_cell=self.anchors_per_cell, anchors_first=self.anchors_first)


class Prototypes(NamedTuple):
    """The tensor [B, M, h, w] or [B, h, w, M] that `Masks` are mixed from."""

    layout: str | None = None


class Scores(NamedTuple):
    """The part with a score for each class; or with one score, beside a part with the class's number.

    Attributes:
        activation: "none" for probabilities; "sigmoid" or "softmax" for logits; or "sqrt" for YuNet's square root
            of score times objectness, each clamped to 0 to 1.
        times: a part of one column, the objectness, that is activated likewise and multiplies the scores.
        background: which of the part's columns is the background: "first", "last" or "none". Labels leave it out.
        labels: the part of one column that has each row's class, from 0 to `num_labels` - 1.
        top_k: only so many of an image's best candidates go on to be suppressed.
        level_top_k: the same for each level, which must then come as a tensor of its own.
    """

    part: str
    activation: str = "none"
    times: str | None = None
    background: str = "none"
    labels: str | None = None
    num_labels: int | None = None
    top_k: int | None = None
    level_top_k: int | None = None


class Boxes(NamedTuple):
    """The part that codes each row's box.

    Where it has four columns for each class, each class has its own box; but a `Distance` takes them as bins.

    Attributes:
        coder: None where the values are boxes already; a `coders.CenterSize` or `coders.Distance`; or "yolov5",
            for a centre of (2 v - 0.5) anchor sizes and a size of (2 v)² times `factors`.
        anchors: for a coder: [N, 4], or the name of a part that has them. `Distance` and "yolov5" take x, y and
            the two strides, as `anchors.points` gives them.
        factors: [N, 4] or [1, 4], that multiply the values: variances that differ from row to row.
        activation: "sigmoid" where the values of a centre-size coder are logits.
        box_format: without a coder: "xyxy", "yxyx", "xywh" or "cxcywh".
        scale: without a coder: (x, y) factors to input pixels, such as the input's width and height for fractions.
        clip: (height, width), to which a `CenterSize`'s boxes are cut.
        min_size: boxes with a shorter side are left out.
        pixel_offset: 1 counts a side as x2 - x1 + 1 in sizes and overlaps; by default the coder's, or 0.
    """

    part: str
    coder: "CenterSize | Distance | str | None" = None
    anchors: ArrayLike | str | None = None
    factors: ArrayLike | None = None
    activation: str = "none"
    box_format: str = "xyxy"
    scale: tuple[float, float] = (1, 1)
    clip: tuple[int, int] | None = None
    min_size: float = 0.0
    pixel_offset: int | None = None


class Angle(NamedTuple):
    """The part of one column that turns each box, by (value + shift) * `degrees` anticlockwise on the screen.

    Boxes then come as "cxcywhr", and are suppressed by their true overlap. A `Distance` is measured along the
    turned box's axes. The default is for radians, clockwise.
    """

    part: str
    degrees: float = -57.29577951308232
    shift: float = 0.0
    activation: str = "none"  # or "sigmoid", which comes first


class Points(NamedTuple):
    """The part with each row's keypoints, one after the other. A coordinate is value * scale + shift.

    Attributes:
        dims: 2 for x and y; 3 with a confidence.
        anchored: that is in sizes of the row's anchor, and from its centre. Without a coder, anchors are cxcywh.
        order: "xy" or "yx".
        activation: "sigmoid" where the confidences are logits.
    """

    part: str
    dims: int = 2
    scale: tuple[float, float] = (1, 1)
    shift: float = 0.0
    anchored: bool = False
    order: str = "xy"
    activation: str = "none"


class Masks(NamedTuple):
    """The part with each row's coefficients for the `Prototypes`.

    A pixel is set where it lies in the box and the bilinear enlargement of coefficients @ prototypes to `size`,
    which is (height, width), is above 0.
    """

    part: str
    size: tuple[int, int]


class Description(NamedTuple):
    """A whole head. The fields are those of `Custom`."""

    tensors: Mapping[str, Rows | Maps | Prototypes | None]
    scores: Scores
    boxes: Boxes
    keypoints: Points | None = None
    masks: Masks | None = None
    angle: Angle | None = None
    suppress: str | None = "greedy"
    hints: Mapping[str, Any] = {}  # by tensor: what to add to the error if its shape does not fit
