"""The loops behind joining tiles."""

from collections.abc import Iterator

import numpy as np

from boxcull._engine.code import native
from boxcull._engine.settings import KEEP_ALL, Rule

_PAIRS_AT_A_TIME = 1 << 15


def meeting_pairs(boxes: np.ndarray, labels: np.ndarray, tiles: np.ndarray, askers: int) -> Iterator[np.ndarray]:
    """In batches [M, 2]: each row below `askers`, with each later row of its label and another tile that it meets.

    `boxes` are valid float64 corners.
    """
    start = 0
    while start < len(boxes):
        pairs, start = native.meeting_pairs(boxes, labels, tiles, Rule(KEEP_ALL), askers, start)
        yield from (pairs[first : first + _PAIRS_AT_A_TIME] for first in range(0, len(pairs), _PAIRS_AT_A_TIME))


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What each polygon [8] shares with the one in the same row."""
    ratios = native.paired_overlaps(first, second)
    return ratios / (1 + ratios) * (polygon_areas(first) + polygon_areas(second))


def polygon_areas(corners: np.ndarray) -> np.ndarray:
    (x, y), (u, v) = (corners[:, 4:6] - corners[:, :2]).T, (corners[:, 6:] - corners[:, 2:4]).T
    return np.abs(x * v - y * u) / 2
