"""What a head makes of one image's decoded values, and Ultralytics' rules."""

from typing import NamedTuple

import numpy as np

import boxcull as bc
from tests.reference import decoding, suppression


class Meaning(NamedTuple):
    """What tensors stand for, for a batch or for one image."""

    boxes: np.ndarray  # [N, 4] or [N, C, 4] as xyxy, or [N, 5] as cxcywhr
    scores: np.ndarray  # [N, C]; NaN where a row cannot have that class
    keypoints: np.ndarray | None = None
    coefficients: np.ndarray | None = None
    prototypes: np.ndarray | None = None  # [M, h, w]

    def of_image(self, image):
        return Meaning(*(None if values is None else values[image] for values in self))


def _candidates(scores, score_threshold, multi_label, classes):
    """Rows and labels, best first."""
    passes = ~np.isnan(scores) if score_threshold is None else scores > np.asarray(score_threshold, scores.dtype)
    if not multi_label:
        passes &= np.arange(scores.shape[1]) == np.nanargmax(scores, axis=1)[:, None]
    if classes is not None:
        passes &= np.isin(np.arange(scores.shape[1]), list(classes))
    rows, labels = np.nonzero(passes)
    order = suppression.best_first(scores[rows, labels])
    return rows[order], labels[order]


def _average(boxes, points, scores, groups, kept, iou_threshold, pixel_offset):
    """In place."""
    waiting, originals = np.ones(len(boxes), bool), boxes.copy()
    for best in kept:
        close = suppression.overlaps(originals[best], originals, pixel_offset=pixel_offset)
        members = waiting & (groups == groups[best]) & (close > boxes.dtype.type(iou_threshold))
        members[best] = True
        waiting &= ~members
        for values in (boxes, points):
            if values is not None and scores[members].sum() > 0:
                values[best] = np.average(values[members], axis=0, weights=scores[members].astype(float))


def detect(
    meaning,
    score_threshold=0.25,
    iou_threshold=0.45,
    max_detections=None,
    multi_label=False,
    class_agnostic=False,
    classes=None,
    suppress="greedy",
    levels=None,
    top_k=None,
    level_top_k=None,
    min_size=0,
    pixel_offset=0,
):
    """Boxes, scores, labels, rows and keypoints. `levels` has each row's level."""
    rows, labels = _candidates(meaning.scores, score_threshold, multi_label, classes)
    stays = np.arange(len(rows))
    if level_top_k is not None:
        stays = np.flatnonzero([np.sum(levels[rows[:at]] == levels[rows[at]]) < level_top_k for at in stays])
    rows, labels = rows[stays[:top_k]], labels[stays[:top_k]]
    boxes = meaning.boxes[rows] if meaning.boxes.ndim == 2 else meaning.boxes[rows, labels]
    is_rotated = boxes.shape[1] == 5
    if min_size:
        large = ((boxes[:, 2:4] if is_rotated else boxes[:, 2:] - boxes[:, :2]) + pixel_offset >= min_size).all(axis=1)
        boxes, rows, labels = boxes[large], rows[large], labels[large]
    scores, points = meaning.scores[rows, labels], None if meaning.keypoints is None else meaning.keypoints[rows]
    groups = np.zeros_like(labels) if class_agnostic else levels[rows] if suppress == "by_level" else labels
    if suppress is None:
        kept = np.arange(len(rows))[:max_detections]
    elif is_rotated:  # which tests/test_rotated.py holds to Shapely
        kept = bc.nms(boxes, scores, iou_threshold, labels=groups, box_format="cxcywhr")[:max_detections]
    else:
        kept = suppression.nms(boxes, scores, iou_threshold, groups, None, max_detections, pixel_offset=pixel_offset)
    if suppress == "average":
        _average(boxes, points, scores, groups, kept, iou_threshold, pixel_offset)
    return boxes[kept], scores[kept], labels[kept], rows[kept], None if points is None else points[kept]


def masks(meaning, found):
    """Those that go with the boxes and rows of `found`."""
    size = found.masks.shape[1:]
    y, x = np.ogrid[: size[0], : size[1]]
    x1, y1, x2, y2 = found.boxes.T[..., None, None]
    logits = decoding.mask_logits(meaning.coefficients[found.indices], meaning.prototypes, size)
    return (logits > 0) & (x >= x1) & (x < x2) & (y >= y1) & (y < y2)


def probabilistic_iou(boxes, radians):
    """[N, N]: 1 less the Hellinger distance of the Gaussians that have the cxcywh boxes' moments."""
    boxes, cosine, sine = boxes.astype(float), np.cos(radians.astype(float)), np.sin(radians.astype(float))
    axes = np.moveaxis(np.array([[cosine, -sine], [sine, cosine]]), 2, 0) * boxes[:, None, 2:]
    covariances = axes @ axes.swapaxes(1, 2) / 12
    means, shifts = (covariances[:, None] + covariances) / 2, (boxes[:, None, :2] - boxes[:, :2])[..., None]
    determinants = np.linalg.det(covariances)
    distances = (shifts * np.linalg.solve(means, shifts)).sum(axis=(2, 3)) / 8
    distances += np.log(np.linalg.det(means) / np.sqrt(np.outer(determinants, determinants))) / 2
    return 1 - np.sqrt((1 - np.exp(-distances)).clip(0) + 1e-7)


def ultralytics_nms(image, conf_thres, iou_thres, classes, agnostic, multi_label, max_det, nc, max_nms, rotated):
    """The rows and their places, for one image's [columns, N]."""
    boxes, scores, extras = np.split(image.T, [4, 4 + nc], axis=1)
    rows, labels = (values[:max_nms] for values in _candidates(scores, conf_thres, multi_label, classes))
    groups = np.zeros_like(labels) if agnostic else labels
    if rotated:
        beats = (probabilistic_iou(boxes[rows], extras[rows, -1]) > iou_thres) & (groups[:, None] == groups)
        kept = np.flatnonzero(~np.triu(beats, 1).any(axis=0))[:max_det]
    else:
        boxes = suppression.to_corners(boxes, "cxcywh")
        kept = suppression.nms(boxes[rows], scores[rows, labels], iou_thres, groups, max_detections=max_det)
    rows, labels = rows[kept], labels[kept]
    return np.column_stack([boxes[rows], scores[rows, labels], labels, extras[rows]]).astype(image.dtype), rows
