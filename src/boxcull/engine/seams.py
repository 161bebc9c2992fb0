"""The loops behind joining tiles."""

from collections.abc import Iterator

import numpy as np

from boxcull import kernels
from boxcull.engine import shapes, threads
from boxcull.engine.neighbours import Candidates
from boxcull.kernels.settings import KEEP_ALL, RAISE, Rule

_PAIRS_AT_A_TIME = 1 << 14


def meeting_pairs(boxes: np.ndarray, labels: np.ndarray, tiles: np.ndarray, askers: int) -> Iterator[np.ndarray]:
    """In batches [M, 2]: each row below `askers`, with each later row of its label and another tile that it meets.

    `boxes` are valid float64 corners.
    """
    tree = Candidates(boxes, boxes[:, 0], labels, -np.inf, True, Rule(KEEP_ALL), RAISE).tree(np.arange(len(boxes)))
    pairs, place = np.empty((len(boxes) + _PAIRS_AT_A_TIME, 2), np.int32), 0
    while place < len(boxes):
        place, count = kernels.seams.meeting_pairs[()](tree, tiles, askers, place, pairs)
        yield pairs[:count].copy()


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """What each polygon [8] shares with the one in the same row."""
    ratios = np.empty(len(first))
    kernels.seams.paired_overlaps[()](shapes.quads_of(first)[0], shapes.quads_of(second)[0], ratios)
    return ratios / (1 + ratios) * (polygon_areas(first) + polygon_areas(second))


def polygon_areas(corners: np.ndarray) -> np.ndarray:
    (x, y), (u, v) = (corners[:, 4:6] - corners[:, :2]).T, (corners[:, 6:] - corners[:, 2:4]).T
    return np.abs(x * v - y * u) / 2


def link(pairs: np.ndarray, scores: np.ndarray, tiles: np.ndarray, tile_count: int) -> np.ndarray:
    """The best row of each row's group. Pairs are united in turn, but never two rows of one tile."""
    leaders, long = np.empty(len(scores), np.int32), len(pairs) > threads.LONG_CALL_BOXES
    threads.call(kernels.seams.link[scores.dtype], long, pairs, scores, tiles, np.zeros(tile_count, np.int64), leaders)
    return leaders
