"""Soft and matrix NMS, merging, fusion, and greedy NMS over a whole matrix of overlaps."""

import numpy as np

from tests.reference.suppression import best_first, overlaps


def overlap_matrix(boxes, labels, **measure):
    matrix = np.reshape([overlaps(box, boxes, **measure) for box in boxes], (len(boxes), len(boxes)))
    return (matrix.clip(0) * (labels[:, None] == labels)).astype(boxes.dtype)


def owners(matrix, scores, threshold):
    """For each row, the kept row that suppresses it, or itself; and the kept rows, best first."""
    owner, kept = np.full(len(scores), -1), []
    for row in best_first(scores):
        if owner[row] < 0:
            owner[(owner < 0) & (matrix[row] > matrix.dtype.type(threshold))] = owner[row] = row
            kept.append(row)
    return owner, np.array(kept, np.int64)


def soft_nms(matrix, scores, method, sigma, iou_threshold, score_threshold):
    """Rows and scores."""
    scores, waiting, kept = scores.copy(), np.arange(len(scores)), []
    while len(waiting := waiting[scores[waiting] > score_threshold]):
        kept.append(best := waiting[scores[waiting].argmax()])
        waiting = waiting[waiting != best]
        ratios = matrix[best, waiting]
        scores[waiting] *= (
            np.exp(-(ratios**2) / sigma) if method == "gaussian" else np.where(ratios > iou_threshold, 1 - ratios, 1)
        )
    return np.array(kept, np.int64), scores[kept]


def matrix_nms(matrix, scores, method, sigma):
    """Every row's lowered score."""
    order = best_first(scores)
    ratios = np.triu(matrix[np.ix_(order, order)], 1)
    worst = ratios.max(axis=0, initial=0)[:, None]
    with np.errstate(all="ignore"):
        factors = np.exp((worst**2 - ratios**2) / sigma) if method == "gaussian" else (1 - ratios) / (1 - worst)
    return scores * np.fmin.reduce(factors, axis=0, initial=1)[order.argsort()]


def fuse(boxes, weighted_scores, labels, threshold):
    """Each cluster's box, and its rows, best first."""
    fused, clusters = [], []
    for row in best_first(weighted_scores):
        ratios = overlaps(boxes[row], np.reshape(fused, (-1, 4))) * [
            labels[rows[0]] == labels[row] for rows in clusters
        ]
        if ratios.max(initial=0) > threshold:
            rows = clusters[ratios.argmax()]
            rows.append(row)
            fused[ratios.argmax()] = np.average(boxes[rows], axis=0, weights=weighted_scores[rows])
        else:
            fused.append(boxes[row])
            clusters.append([row])
    return np.reshape(fused, (-1, 4)), clusters
