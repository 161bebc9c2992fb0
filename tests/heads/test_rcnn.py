"""The two stages of Faster R-CNN."""

import numpy as np
import pytest

import boxcull as bc
from boxcull.heads import Rcnn, Rpn
from tests.heads import families
from tests.reference import decoding
from tests.reference import suppression as reference
from tests.support import data, scenes
from tests.support.checks import assert_detections

SIZE = families.SIZE
ANCHORS = [
    bc.anchors.grid(bc.anchors.cell([3 * stride]), size, stride)
    for size, stride in zip(families.MAPS, families.STRIDES, strict=True)
]
RPN = Rpn(
    ANCHORS,
    input_size=SIZE,
    activation="sigmoid",
    score_threshold=None,
    iou_threshold=0.7,
    pre_nms_top_k=60,
    max_detections=50,
    min_size=4,
)


def rpn_outputs(channels_first=True):
    rng = np.random.default_rng(0)
    return [families.maps(tensor, channels_first) for tensor in (families.deltas(rng, 12), families.logits(rng, 3))]


@pytest.mark.parametrize("channels_first", [True, False])
def test_rpn_against_the_reference(channels_first):
    deltas, logits = (
        [level.reshape(2, -1, width) for level in maps] for maps, width in zip(rpn_outputs(False), (4, 1), strict=True)
    )
    levels = np.repeat(range(3), [level.shape[1] for level in logits])
    anchors = decoding.center_size(np.concatenate([level.reshape(-1, 4) for level in ANCHORS]))
    for image, found in enumerate(RPN(*rpn_outputs(channels_first))):
        boxes = decoding.decode(np.concatenate(deltas, axis=1)[image], anchors).clip(0, SIZE[::-1] * 2)
        scores = decoding.sigmoid(np.concatenate(logits, axis=1)[image, :, 0])
        order = reference.best_first(scores)
        rows = np.concatenate([order[levels[order] == level][:60] for level in range(3)])
        rows = rows[(boxes[rows, 2:] - boxes[rows, :2] >= 4).all(axis=1)]
        rows = rows[reference.nms(boxes[rows], scores[rows], 0.7, levels[rows], max_detections=50)]
        assert_detections(found, (boxes[rows], scores[rows], rows * 0, rows), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("axis", [None, 1])
def test_quantised_rpn_gives_what_its_real_copy_gives(axis):
    stored = [[scenes.quantize(level, np.int8, axis) for level in maps] for maps in rpn_outputs()]
    assert RPN(*stored) == RPN(*([level.dequantize() for level in maps] for maps in stored))


@data.each_vector("caffe2.generate_proposals", "acl.generate_proposals")
def test_rpn_vectors(vector):
    inputs, given = vector.inputs, vector.attributes
    sizes = inputs["im_info"] if "im_info" in inputs else [(given["im_height"], given["im_width"], given["im_scale"])]
    coder = bc.coders.CenterSize(
        pixel_offset=1,
        legacy_corners=not given.get("correct_transform_coords"),
        max_log_size=bc.coders.RCNN_MAX_LOG_SIZE,
    )
    rois, scores = [], []
    for image, (height, width, scale) in enumerate(sizes):
        head = Rpn(
            bc.anchors.grid(inputs["anchors"], inputs["scores"].shape[2:], 1 / given["spatial_scale"]),
            input_size=(int(height), int(width)), activation="none", coder=coder, min_size=given["min_size"] * scale,
            score_threshold=None, iou_threshold=given["nms_thresh"], max_detections=given["post_nms_topN"],
        )  # fmt: skip
        (found,) = head(inputs["deltas"][[image]], inputs["scores"][[image]])
        rois.append(np.insert(found.boxes, 0, image, axis=1))
        scores.append(found.scores)
    vector.check(rois=np.concatenate(rois), scores=np.concatenate(scores))


def test_rcnn_takes_each_images_proposals_in_turn():
    family = families.rcnn(np.random.default_rng(0))
    proposals, deltas, scores = family.arguments(*family.tensors)
    head = family.head.replace(min_size=12, max_detections=9, multi_label=True, score_threshold=0.01)
    batch = head(
        [proposals[0], [], proposals[1]], deltas.reshape(-1, deltas.shape[2]), scores.reshape(-1, scores.shape[2])
    )
    assert len(batch.pop(1)) == 0
    for found, boxes, probabilities in zip(batch, *family.meaning(*family.tensors), strict=True):
        expected = reference.multiclass_nms(boxes, probabilities, 0.45, 0.01, 9, min_size=12)
        assert_detections(found, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("deltas", [[9, 9, 9, 9, 0, 0, 0, 0, 10, 0, 0, 0], [0, 0, 0, 0, 10, 0, 0, 0], [10, 0, 0, 0]])
def test_rcnn_deltas_with_or_without_the_background_or_for_all_classes(deltas):
    (found,) = Rcnn(input_size=99, activation="none")(
        [[[0, 0, 10, 10]]], np.float32([[deltas]]), np.float32([[[0, 0, 1]]])
    )
    assert (found.boxes.tolist(), found.labels.tolist()) == ([[10, 0, 20, 10]], [1])


def test_both_stages_give_torchvisions_results():
    torch = pytest.importorskip("torch")
    pytest.importorskip("torchvision")
    from tests.support import faster_rcnn

    deltas, logits = ([torch.from_numpy(level) for level in maps] for maps in rpn_outputs())
    theirs = faster_rcnn.rpn(RPN, [[3 * stride] for stride in families.STRIDES], deltas, logits)()
    proposals = RPN(deltas, logits)
    for found, boxes, scores in zip(proposals, *theirs, strict=True):
        np.testing.assert_allclose(
            np.column_stack([found.boxes, found.scores]), np.column_stack([boxes, scores]), atol=1e-4
        )

    rng, count = np.random.default_rng(1), sum(map(len, proposals))
    deltas, logits = (
        torch.from_numpy(make(rng, columns, count)[0])
        for make, columns in ((families.deltas, 40), (families.logits, 10))
    )
    head = Rcnn(
        input_size=SIZE,
        activation="softmax",
        score_threshold=0.05,
        iou_threshold=0.5,
        max_detections=30,
        multi_label=True,
        min_size=1e-2,
    )
    theirs = faster_rcnn.box_head(head, [torch.from_numpy(found.boxes) for found in proposals], deltas, logits)()
    for found, boxes, scores, labels in zip(head(proposals, deltas, logits), *theirs, strict=True):
        np.testing.assert_allclose(
            np.column_stack([found.boxes, found.scores, found.labels + 1]),
            np.column_stack([boxes, scores, labels]),
            atol=1e-4,
        )


def test_rpn_names_and_drops_single_anchors():
    head = RPN.replace(pre_nms_top_k=None, max_detections=None, min_size=0, iou_threshold=1)
    deltas, logits = rpn_outputs()
    logits[1][1, 2, 0, 1] = np.nan
    row = 8 * 12 * 3 + 1 * 3 + 2
    with pytest.raises(bc.InputError, match=f"NaN in row {row} of image 1"):
        head(deltas, logits)
    assert set(head.replace(on_invalid="drop")(deltas, logits)[1].indices) == set(range(3 * families.ROWS)) - {row}

    logits[1][1, 2, 0, 1], deltas[1][1, 8, 0, 1] = -99, np.nan
    assert len(head.replace(max_detections=5)(deltas, logits)[1]) == 5
    with pytest.raises(bc.InputError, match=f"finite.*row {row} of image 1"):
        head(deltas, logits)


def test_rcnn_names_the_image_of_a_nan():
    with pytest.raises(bc.InputError, match="row 0 of image 1"):
        Rcnn(input_size=99, activation="none")([[[0, 0, 9, 9]]] * 2, np.zeros((2, 4)), np.array([[0, 1], [0, np.nan]]))
