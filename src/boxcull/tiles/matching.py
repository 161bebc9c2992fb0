"""Which boxes of different tiles show one object.

Two tiles can only agree on what both see, so two boxes are compared inside the part that their windows share.
"""

from collections.abc import Iterator

import numpy as np

from boxcull import formats
from boxcull._checks import inputs
from boxcull._engine import lists, seams
from boxcull._engine.code import native
from boxcull.errors import InputError
from boxcull.tiles.scene import Scene

MAX_MATCHES_PER_BOX = 100

_FREE_MATCHES = 10_000_000
_ROWS_AT_A_TIME = 1 << 15
# A box reaches its window's edge if it ends within a pixel and this much of its own length of it.
_SLACK = 0.03
# Two boxes that both fill the shared part agree without proving much, so they wait for pairs with a side in it.
_DOUBT = 1e-3
# Rows of the columns that are compared, each x and y: corners of the box, of its reach and of its window.
_LOW, _HIGH, _REACH_LOW, _REACH_HIGH, _WINDOW_LOW, _WINDOW_HIGH = (slice(at, at + 2) for at in range(0, 12, 2))


def leaders(scene: Scene, threshold: float, by_class: bool) -> np.ndarray:
    """The best row of each row's group. The likeliest pairs are united first, and never two rows of one tile."""
    matches, strengths, count = [np.empty((0, 2), np.int32)], [np.empty(0, np.float32)], 0
    for rows, askers in _neighbourhoods(scene):
        boxes, windows = scene.placed(rows, "xyxy"), scene.windows_of(rows).astype(np.float64)
        slack = 1 + _SLACK * (boxes[:, 2:] - boxes[:, :2])
        reach, labels = boxes + np.hstack((-slack, slack)), scene.labels[rows] if by_class else inputs.NO_LABELS
        columns = np.hstack((boxes, reach, windows)).T.copy()
        for pairs in seams.meeting_pairs(reach, labels, scene.tiles[rows], askers):
            polygons = [scene.placed(rows[side], "xyxyxyxy") for side in pairs.T] if scene.is_rotated else None
            one, other = (columns.take(side, axis=1) for side in pairs.T)
            with np.errstate(invalid="ignore", divide="ignore", over="ignore"):  # no area gives NaN, which is no match
                strength, agreement = _compared(one, other, polygons)
            passes = agreement > threshold
            matches.append(rows[pairs[passes]])
            strengths.append(strength[passes].astype(np.float32))
            if (count := count + len(matches[-1])) > _FREE_MATCHES + MAX_MATCHES_PER_BOX * len(scene.scores):
                raise InputError(
                    f"detections must match at most {MAX_MATCHES_PER_BOX} boxes of other tiles each, on average; "
                    "got more: run NMS on each tile first"
                )
    pairs, ranks = np.concatenate(matches), np.concatenate(strengths)
    del matches, strengths
    # The turn of a pair without rivals makes no difference, and in the order of their rows they stay in the cache.
    has_rivals = np.bincount(pairs.ravel()) > 1
    contested = has_rivals[pairs[:, 0]] | has_rivals[pairs[:, 1]]
    ranks[~contested] = 1
    # Equal strengths go by row, and not by the order in which the index has found them.
    places = np.flatnonzero(contested)
    by_row = places[((pairs[places, 0].astype(np.int64) << 32) | pairs[places, 1]).argsort()]
    pairs[places], ranks[places] = pairs[by_row], ranks[by_row]
    return native.link(pairs.take(lists.order_of(ranks), axis=0), scene.scores, scene.tiles, len(scene.windows))


def _neighbourhoods(scene: Scene) -> Iterator[tuple[np.ndarray, int]]:
    """The rows of a few tiles, followed by those of the later tiles that they touch; and the number of the first."""
    counts = np.diff(scene.starts)
    tiles = np.flatnonzero(counts)
    tiles = tiles[np.lexsort(scene.windows[tiles, :2].T)]
    windows, counts = scene.windows[tiles], counts[tiles]
    cuts = (np.flatnonzero(np.diff(counts.cumsum() // _ROWS_AT_A_TIME)) + 1).tolist()
    tops = windows[:, 1].copy()
    for first, end in zip([0, *cuts], [*cuts, len(tiles)], strict=True) if len(tiles) else ():
        own = windows[first:end]
        later = windows[end : tops.searchsorted(own[:, 3].max(), "right")]
        touching = np.zeros(len(later), bool)
        for band in np.array_split(own, [tops[first:end].searchsorted(own[-1, 1])]):  # the last row may be unfinished
            if len(band):
                touching |= ((later[:, :2] <= band[:, 2:].max(axis=0)) & (later[:, 2:] >= band[:, :2].min(axis=0))).all(
                    1
                )
        chosen = np.concatenate((np.arange(first, end), end + np.flatnonzero(touching)))
        sizes = counts[chosen]
        rows = np.repeat(scene.starts[tiles[chosen]] - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
        yield rows.astype(np.int32), int(counts[first:end].sum())


def _area(low: np.ndarray, high: np.ndarray, is_seam: np.ndarray | bool = False) -> np.ndarray:
    """Across a seam with no room to measure in, every box is one unit wide."""
    return np.where(is_seam, 1, np.maximum(high - low, 0)).prod(axis=0)


def _compared(one: np.ndarray, other: np.ndarray, polygons: list[np.ndarray] | None) -> tuple[np.ndarray, np.ndarray]:
    """For each pair, a strength that ranks it, and an agreement that is held to the threshold.

    Both are the IoU in the shared part. But a tile may draw too small a box around a piece at its edge, so a piece
    also agrees by lying inside the other box.
    """
    low, high = np.maximum(one[_WINDOW_LOW], other[_WINDOW_LOW]), np.minimum(one[_WINDOW_HIGH], other[_WINDOW_HIGH])
    views = (one, other), (other, one)
    cuts = [
        ((own[_REACH_LOW] <= low) & (rest[_WINDOW_LOW] < low))
        | ((own[_REACH_HIGH] >= high) & (rest[_WINDOW_HIGH] > high))
        for own, rest in views
    ]
    slack = np.maximum(one[_LOW] - one[_REACH_LOW], other[_LOW] - other[_REACH_LOW])
    is_seam = cuts[0] & cuts[1] & (high >= low) & (high - low < slack)
    is_seam &= ~is_seam[::-1]  # tiles that meet only at a corner are joined through their neighbours
    clipped = [(np.maximum(own[_LOW], low), np.minimum(own[_HIGH], high)) for own in (one, other)]
    seen = [_area(*corners, is_seam) for corners in clipped]
    whole = [_area(own[_LOW], own[_HIGH]) for own in (one, other)]
    shared = _area(np.maximum(clipped[0][0], clipped[1][0]), np.minimum(clipped[0][1], clipped[1][1]), is_seam)
    inside = [
        _area(np.maximum(start, rest[_REACH_LOW]), np.minimum(end, rest[_REACH_HIGH]), is_seam)
        for (start, end), rest in zip(clipped, (other, one), strict=True)
    ]
    if polygons:
        frame = formats.convert(np.vstack((low, np.maximum(low, high))).T, "xyxy", "xyxyxyxy")
        has_room = ~is_seam.any(axis=0)
        seen = [np.where(has_room, seams.shared_areas(polygons[own], frame), seen[own]) for own in (0, 1)]
        whole = [seams.polygon_areas(own) for own in polygons]
        shared = np.where(has_room, np.minimum(seams.shared_areas(*polygons), np.minimum(*seen)), shared)
        inside = [shared, shared]

    agreement = ratio = shared / (seen[0] + seen[1] - shared)
    is_cut = [cut.any(axis=0) for cut in cuts]
    for own in (0, 1):
        # Beside a box that is not cut, a piece must lie inside with all of its area.
        part = inside[own] / np.where(is_cut[1 - own], seen[own], whole[own])
        agreement = np.where(is_cut[own], np.fmax(agreement, part), agreement)
    sides = np.vstack((np.minimum(one[_LOW], other[_LOW]) > low, np.maximum(one[_HIGH], other[_HIGH]) < high))
    return ratio - _DOUBT * ~sides.any(axis=0), agreement
