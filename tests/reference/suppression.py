import numpy as np


def to_corners(boxes, box_format):
    a, b, c, d = np.moveaxis(boxes, -1, 0)
    corners = {
        "xyxy": (a, b, c, d),
        "yxyx": (b, a, d, c),
        "xywh": (a, b, a + c, b + d),
        "cxcywh": (a - c / 2, b - d / 2, a + c / 2, b + d / 2),
    }
    return np.stack(corners[box_format], axis=-1)


def area(boxes, pixel_offset=0):
    return (boxes[..., 2] - boxes[..., 0] + pixel_offset) * (boxes[..., 3] - boxes[..., 1] + pixel_offset)


def overlaps(box, others, overlap="iou", pixel_offset=0):
    """The overlap of one xyxy box with each of `others`, in their own precision."""
    with np.errstate(all="ignore"):
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + pixel_offset
        shared = sides.clip(0).prod(axis=1)
        own, theirs = area(box[None], pixel_offset), area(others, pixel_offset)
        ratio = shared / (np.minimum(own, theirs) if overlap == "ios" else own + theirs - shared)
        ratio = np.where(ratio > 0, ratio, 0)
        if overlap == "diou":
            shift = ((box[:2] - others[:, :2]) + (box[2:] - others[:, 2:])) / 2
            span = np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2]) + pixel_offset
            ratio = np.nan_to_num(ratio - (shift**2).sum(axis=1) / (span**2).sum(axis=1))
    return ratio


def best_first(scores):
    return np.argsort(-scores, kind="stable")


def nms(
    boxes,
    scores,
    iou_threshold=0.5,
    labels=None,
    score_threshold=None,
    max_detections=None,
    box_format="xyxy",
    **measure,
):
    boxes = to_corners(boxes, box_format)
    labels = np.zeros(len(boxes)) if labels is None else np.asarray(labels)
    waiting = best_first(scores)
    if score_threshold is not None:
        waiting = waiting[scores[waiting] > scores.dtype.type(score_threshold)]
    kept = []
    while len(waiting) and len(kept) != max_detections:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        close = overlaps(boxes[best], boxes[waiting], **measure) > boxes.dtype.type(iou_threshold)
        waiting = waiting[~(close & (labels[waiting] == labels[best]))]
    return np.array(kept, np.int64)


def multiclass_nms(
    boxes,
    scores,
    iou_threshold=0.5,
    score_threshold=None,
    max_detections=None,
    max_per_class=None,
    multi_label=True,
    class_agnostic=False,
    classes=None,
    min_size=0,
    **measure,
):
    """One image: boxes [N, 4] or [N, C, 4], and scores [N, C]. Returns boxes, scores, labels and rows."""
    passes = (
        np.ones(scores.shape, bool) if score_threshold is None else scores > np.asarray(score_threshold, scores.dtype)
    )
    if not multi_label:
        passes &= np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
    if classes is not None:
        passes &= np.isin(np.arange(scores.shape[1]), list(classes))
    rows, labels = np.nonzero(passes)
    boxes = boxes[rows] if boxes.ndim == 2 else boxes[rows, labels]
    if min_size:
        large = (boxes[:, 2:] - boxes[:, :2] >= min_size).all(axis=1)
        boxes, rows, labels = boxes[large], rows[large], labels[large]
    scores, groups = scores[rows, labels], labels * (not class_agnostic)
    kept = nms(
        boxes, scores, iou_threshold, groups, max_detections=None if max_per_class else max_detections, **measure
    )
    if max_per_class:
        places = np.array([np.sum(groups[kept[:i]] == groups[kept[i]]) for i in range(len(kept))])
        kept = kept[places < max_per_class][:max_detections]
    return boxes[kept], scores[kept], labels[kept], rows[kept]
