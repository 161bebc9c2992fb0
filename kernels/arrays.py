"""The array types that several kernels declare."""

from typing import Annotated, NamedTuple

import numpy as np

from toolchain.annotations import Array, Choice, Picks, strided, writable


def _is_read_as_score(picks: Picks) -> bool:
    """Stored scores are worked in float32, unless they are float64."""
    return "score" not in picks or (picks["score"] is np.float64) == (picks["stored"] is np.float64)


REAL = Choice("real", (np.float32, np.float64))  # of boxes
SCORE = Choice("score", (np.float32, np.float64))
STORED = Choice("stored", (np.float32, np.float64, np.int8, np.uint8, np.int16, np.uint16), _is_read_as_score)

# A caller's arrays. Another thread may change them at any time, so no index may depend on reading a value twice.
Boxes = Annotated[Array, strided(REAL, 2)]
Scores = Annotated[Array, strided(SCORE, 1)]
Labels = Annotated[Array, strided(np.int64, 1)]  # empty for one class
Stored = Annotated[Array, strided(STORED, 2)]  # [rows, columns]

# The call's own.
Indices = Annotated[Array, writable(np.int32, 1)]
Integers = Annotated[Array, writable(np.int64, 1)]
Reals = Annotated[Array, writable(REAL, 1)]
RealMatrix = Annotated[Array, writable(REAL, 2)]
ScoreList = Annotated[Array, writable(SCORE, 1)]
Doubles = Annotated[Array, writable(np.float64, 1)]
DoubleMatrix = Annotated[Array, writable(np.float64, 2)]


class Affine(NamedTuple):
    """real = (stored - zero point) * scale, with one pair for all columns or one for each."""

    scales: Annotated[Array, writable(np.float32, 1)]
    zero_points: Annotated[Array, writable(np.float32, 1)]
