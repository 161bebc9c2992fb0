"""The named settings that kernels take. Free of Numba, so that callers can build them at import time.

Every way in which two runtimes differ is a field here, never a second copy of a loop.
"""

from typing import NamedTuple

from boxcull.options import NO_LIMIT

LANES = 16
NO_COLUMN = -1
KEEP_ALL = float("inf")  # as Rule.threshold: candidates are only selected, ordered and cut
MAX_CANDIDATES = 100_000_000  # per image; each takes up to about 100 bytes of working memory

# Rule.measure
IOU = 0
IOS = 1
DIOU = 2
PADDLE_IOU = 3
OPENCV_IOU = 4

# Rule.box_format. IoU does not change when the axes swap, so yxyx boxes are worked as CORNERS.
CORNERS = 0
CORNER_SIZE = 1
CENTER_SIZE = 2

# Rule.flipped: what a box with x2 < x1 or y2 < y1 means.
FLIPPED_IS_INVALID = 0
FLIPPED_AS_GIVEN = 1
FLIPPED_IS_SORTED = 2


class Rule(NamedTuple):
    """How candidates suppress each other, and how many may stay."""

    threshold: float
    measure: int = IOU
    limit: int = NO_LIMIT
    box_format: int = CORNERS
    pixel_offset: float = 0.0
    flipped: int = FLIPPED_AS_GIVEN
    class_top_k: int = NO_LIMIT  # candidates per class, before suppression
    class_limit: int = NO_LIMIT  # boxes per class, after it
    eta: float = 1.0  # below 1, scales a threshold above 0.5 after each kept box
    class_first_ties: bool = False  # equal scores go by class and then row, not by row and then class


class Decay(NamedTuple):
    """How an overlap u lowers a score."""

    gaussian: bool  # by exp(-sharpness * u * u), or else by 1 - u
    sharpness: float


# Scoring.activation
NO_ACTIVATION = 0
SIGMOID = 1
SOFTMAX = 2

# Scoring.on_invalid: what a NaN score or an invalid box leads to.
RAISE = 0
DROP = 1  # its row is left out
SKIP_NAN_SCORES = 2  # as in most runtimes, a NaN score just passes no threshold; a box still raises


class Scoring(NamedTuple):
    """Where a tensor row keeps its class scores, and how they become candidates."""

    classes: int
    first_column: int = 0
    activation: int = NO_ACTIVATION
    gate_column: int = NO_COLUMN  # the background logit under SOFTMAX, else the objectness
    multi_label: bool = True
    inclusive: bool = False  # a score equal to its threshold passes
    on_invalid: int = RAISE


# Rows of a tensor's `affine`: real = (stored - zero point) * scale. It has one column, or one per column.
SCALE = 0
ZERO_POINT = 1

# Columns of a candidate table.
IMAGE = 0
ROW = 1
LABEL = 2

# Coding.size_code
LOG_SIZE = 0
PLAIN_SIZE = 1
YOLOV5_SIZE = 2  # deltas from 0 to 1 are doubled, and the size is then squared

_INFINITY = float("inf")


class Coding(NamedTuple):
    """The settings of the centre-size coder."""

    anchor_format: int = CENTER_SIZE  # or CORNERS
    yx_deltas: bool = False  # deltas come as y, x, h, w
    divide: bool = False  # deltas are divided by the weights, not multiplied by them
    pixel_offset: float = 0.0  # added to the size of an anchor given by its corners
    far_corner_offset: float = 0.0  # taken off the decoded x2 and y2, and added to the encoded ones
    plain_centers: bool = False  # as Paddle does, encode centres without far_corner_offset
    sigmoid: bool = False  # deltas are logits
    max_log_size: float = _INFINITY
    size_code: int = LOG_SIZE
    clip: bool = False
    max_x: float = _INFINITY
    max_y: float = _INFINITY
