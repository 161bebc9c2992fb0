"""Against a slow reading of the plugins' source; TensorRT itself needs a GPU."""

import numpy as np
import pytest

import boxcull as bc
from boxcull.compat.tensorrt import batched_nms, efficient_nms
from tests.onnx import models
from tests.onnx.models import BATCHED, EFFICIENT, SETTINGS, assert_outputs
from tests.reference.suppression import overlaps, to_corners


def sorted_corners(boxes):
    return np.concatenate([np.minimum(boxes[..., :2], boxes[..., 2:]), np.maximum(boxes[..., :2], boxes[..., 2:])], -1)


def greedy(boxes, pairs, suppresses, limit, agnostic=False, offset=0):
    """The (row, class) pairs that stay, from those of one image, best first."""
    boxes, kept = sorted_corners(boxes), []
    for pair in pairs:
        box = boxes[pair]
        rivals = np.float32([boxes[other] for other in kept if agnostic or other[1] == pair[1]]).reshape(-1, 4)
        touching = (rivals[:, :2] <= box[2:]).all(axis=1) & (rivals[:, 2:] >= box[:2]).all(axis=1)
        if len(kept) < limit and not suppresses(overlaps(box, rivals[touching], pixel_offset=offset)).any():
            kept.append(pair)
    return kept


def padded(boxes, scores, kept, limit, label_filler):
    batch = len(kept)
    outputs = np.zeros((batch, limit, 4), np.float32), np.zeros((batch, limit), np.float32)
    labels = np.full((batch, limit), label_filler)
    for image, pairs in enumerate(kept):
        for slot, pair in enumerate(pairs):
            outputs[0][image, slot], outputs[1][image, slot] = boxes[image][pair], scores[image][pair]
            labels[image, slot] = pair[1]
    return np.int32([[len(pairs)] for pairs in kept]), *outputs, labels


@pytest.mark.parametrize("seed", range(60))
def test_efficient_nms_on_inputs_full_of_ties(seed):
    feed, settings = models.tied_case(EFFICIENT, seed)
    threshold, overlap, limit, background, logits, centered, agnostic = settings.values()
    scores = 1 / (1 + np.exp(-feed["scores"].astype(float))) if logits else feed["scores"]
    boxes = feed["boxes"].reshape(*scores.shape[:2], -1, 4)
    if "anchors" in feed:
        anchors = feed["anchors"][:, :, None]
        sizes = anchors[..., 2:]
        decoded = np.concatenate([boxes[..., :2] * sizes + anchors[..., :2], np.exp(boxes[..., 2:]) * sizes], -1)
        boxes = decoded if centered else sorted_corners(boxes) + sorted_corners(anchors)
    boxes = np.broadcast_to(to_corners(boxes, "cxcywh" if centered else "xyxy"), (*scores.shape, 4))
    kept = []
    for own_boxes, own in zip(boxes, scores, strict=True):
        pairs = [pair for pair in np.ndindex(own.shape) if own[pair] >= threshold and pair[1] != background]
        pairs.sort(key=own.__getitem__, reverse=True)
        kept.append(greedy(own_boxes, pairs, lambda ious: ious >= overlap, limit, agnostic))
    expected = padded(boxes, scores, kept, limit, np.int32(0))
    assert_outputs(efficient_nms(*feed.values(), **settings), expected, 1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_batched_nms_on_inputs_full_of_ties(seed):
    feed, settings = models.tied_case(BATCHED, seed)
    _, background, classes, top_k, limit, threshold, overlap, clips, normalized = settings.values()
    scores = feed["scores"]
    boxes = np.broadcast_to(feed["boxes"], (*scores.shape, 4))
    kept = []
    for own_boxes, own in zip(boxes, scores, strict=True):
        best = np.argsort(-own, axis=0, kind="stable")[:top_k]
        pairs = [(row, label) for label in range(classes) if label != background for row in best[:, label]]
        pairs = sorted((pair for pair in pairs if own[pair] > threshold), key=own.__getitem__, reverse=True)
        kept.append(greedy(own_boxes, pairs, lambda ious: ious > overlap, limit, offset=1 - normalized))
    expected = padded(boxes.clip(0, 1) if clips and normalized else boxes, scores, kept, limit, np.float32(-1))
    assert_outputs(batched_nms(**feed, **settings), expected)


def test_only_efficient_nms_counts_what_is_on_a_threshold():
    boxes, scores = np.float32([[[0, 0, 10, 10], [0, 0, 10, 3], [50, 0, 60, 9]]]), np.float32([[[0.9], [0.8], [0.7]]])
    _, _, kept, _ = efficient_nms(boxes, scores, score_threshold=0.7, iou_threshold=0.3, max_output_boxes=3)
    np.testing.assert_array_equal(kept, np.float32([[0.9, 0.7, 0]]))
    _, _, kept, _ = batched_nms(
        boxes[:, :, None], scores, **SETTINGS[BATCHED] | {"scoreThreshold": 0.7, "iouThreshold": 0.3}
    )
    np.testing.assert_array_equal(kept, np.float32([[0.9, 0.8, 0]]))


def test_logits_keep_their_order_where_the_sigmoid_saturates():
    boxes = np.float32([[[0, 0, 10, 10], [1, 0, 11, 10]]])
    counts, kept, scores, _ = efficient_nms(boxes, np.float32([[[20], [30]]]), score_activation=True)
    assert (counts.item(), kept[0, 0].tolist(), scores[0, 0]) == (1, [1, 0, 11, 10], 1)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        (EFFICIENT, {"scores": np.ones((1, 2))}, r"scores must have shape \[B, N, C\]"),
        (EFFICIENT, {"boxes": np.ones((1, 3, 4))}, r"boxes must have shape \[1, 2, 4\]"),
        (EFFICIENT, {"anchors": np.ones((2, 4))}, "anchors must have shape"),
        (EFFICIENT, {"boxes": np.full((1, 2, 4), np.nan)}, "row 0"),
        (EFFICIENT, {"iou_threshold": 0}, "iou_threshold must be a positive"),
        (EFFICIENT, {"max_output_boxes": 2**40}, "max_output_boxes must be"),
        (BATCHED, {"numClasses": 2}, "as numClasses says"),
        (BATCHED, {"boxes": np.ones((1, 2, 4))}, "with shareLocation 1"),
        (BATCHED, {"isNormalized": 0, "caffeSemantics": 0}, "caffeSemantics must be 1"),
    ],
)
def test_bad_input_is_named(kind, changes, message):
    function = efficient_nms if kind == EFFICIENT else batched_nms
    with pytest.raises(bc.InputError, match=message):
        function(**models.overlapping_pair(kind) | SETTINGS[kind] | changes)
