"""Greedy NMS and overlaps of rotated boxes and masks. Their upright extents go into the tree."""

import numpy as np

from boxcull import inputs, kernels
from boxcull.arrays import FLOAT64, INT64
from boxcull.engine import flat, neighbours, threads, validity
from boxcull.engine.neighbours import Candidates
from boxcull.kernels.settings import DROP, LANES, Rule

_PIXELS_PER_CALL = 1 << 26  # bounds the copy of masks that need one, and lets Python answer Ctrl-C
_PAIRS_PER_CALL = 1 << 24


def quads_of(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    quads, extents = np.empty((len(boxes), kernels.quads.QUAD_FIELDS)), np.empty((len(boxes), 4))
    return quads, extents, kernels.quads.prepare[boxes.dtype](boxes, quads, extents)


def _refuse_invalid(
    boxes: np.ndarray, extents: np.ndarray, counted: np.ndarray | bool, where: str, can_drop: bool
) -> None:
    if (rows := np.flatnonzero(counted & ~np.isfinite(extents).all(axis=1))).size:
        box = boxes[rows[0]]
        expected = (
            "have no negative width or height"
            if len(box) == 5
            else "have their corners in turn, so that no sides cross"
        )
        raise validity.refusal(
            expected if np.isfinite(box).all() else "be finite", f"row {rows[0]}{where}", box, can_drop
        )


def suppress_rotated(given: Candidates) -> np.ndarray:
    """The int64 rows that stay, best first, of boxes in cxcywhr or xyxyxyxy."""
    boxes, scores, labels, threshold, inclusive, rule, on_invalid = given
    quads, extents, valid = quads_of(boxes)
    if on_invalid != DROP and not valid:
        _refuse_invalid(boxes, extents, flat.passing(scores, threshold, inclusive), "", can_drop=True)
    upright = Candidates(extents, scores, labels, threshold, inclusive, rule, on_invalid)
    order = upright.order()
    if not len(order):
        return order
    tree, kept = upright.tree(order), order[: rule.limit]
    return kept[
        : neighbours.run(kernels.claim.keep_quads[boxes.dtype], tree, quads, rule, np.empty(0, boxes.dtype), kept)
    ]


def rotated_overlap_matrix(first: np.ndarray, second: np.ndarray, rule: Rule) -> np.ndarray:
    inputs.check_size("the result", len(first) * len(second))
    (quads, extents, _), (others, other_extents, _) = quads_of(first), quads_of(second)
    _refuse_invalid(first, extents, True, " of first", can_drop=False)
    _refuse_invalid(second, other_extents, True, " of second", can_drop=False)
    padded = np.concatenate((other_extents, np.full((LANES, 4), np.nan)))
    matrix = np.zeros((len(first), len(second)), np.promote_types(first.dtype, second.dtype))
    step = _PAIRS_PER_CALL // (len(second) + 1) + 1
    for start in range(0, len(first), step):
        some = slice(start, start + step)
        kernels.quads.overlap_matrix[matrix.dtype](
            quads[some], extents[some], others, padded, rule.measure, matrix[some]
        )
    return matrix


def _packed(masks: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Headers and words of `masks[rows]`."""
    _, height, width = masks.shape
    step, words_each = _PIXELS_PER_CALL // (height * width + 1) + 1, height * (width // 64 + 1)
    headers, words, used = np.empty((len(rows), kernels.bitmasks.HEADER_FIELDS), INT64), np.empty(0, INT64), 0
    in_place = masks.itemsize == 1 and masks.flags.c_contiguous
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        if len(words) < (needed := used + len(some) * words_each):
            words, earlier = np.empty(needed + used, INT64), words[:used]
            words[:used] = earlier
        pixels, some = (
            (masks, some) if in_place else (np.ascontiguousarray(masks[some] != 0), np.arange(len(some), dtype=INT64))
        )
        used = kernels.bitmasks.pack[()](pixels.view(np.uint8), some, headers[start : start + step], words, used)
    return headers, words


def suppress_masks(masks: np.ndarray, given: Candidates) -> np.ndarray:
    """The int64 rows that stay, best first. `given` has empty boxes, one for each mask."""
    order = given.order()
    if not len(order):
        return order
    headers, words = _packed(masks, order)
    labels = given.labels[order] if len(given.labels) else given.labels
    kept = np.arange(len(order), dtype=INT64)
    tree = given._replace(boxes=headers[:, :4].astype(FLOAT64), labels=labels).tree(kept)
    long = len(order) * len(words) > 1 << 32
    return order[
        kept[
            : threads.call(
                kernels.claim.keep_masks[()], long, tree, headers, words, given.rule, kept[: given.rule.limit]
            )
        ]
    ]
