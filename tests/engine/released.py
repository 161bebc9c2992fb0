"""Writes released.pickle: every kind of head, with seeded tensors and its results on them.

Run it with boxcull 0.1.0, and never to make a test pass: `python tests/engine/released.py`.
"""

import pickle
from pathlib import Path

import numpy as np

import boxcull as bc

PATH = Path(__file__).with_suffix(".pickle")


def cases():
    from boxcull.detector import tails

    def normal(*shape):
        return np.float32(rng.normal(size=(1, *shape)))

    def unit(*shape):
        return np.float32(rng.random((1, *shape)))

    rng, heads, size, rows = np.random.default_rng(0), bc.heads, (32, 48), 6
    grid, pixels = {"input_size": size, "strides": (16,)}, {"input_size": size, "normalized": True}
    corners, labels = np.sort(30 * unit(rows, 4)), np.round(2 * unit(rows, 1))
    labelled, anchors = np.concatenate([corners, unit(rows, 1), labels], axis=2), unit(rows, 4)[0]
    cell_anchors = bc.anchors.grid(bc.anchors.cell([16], [1]), (2, 3), 16)
    rpn = heads.Rpn([cell_anchors], input_size=size, activation="sigmoid", pre_nms_top_k=4, multi_label=True)
    coder = bc.coders.CenterSize(weights=(10, 10, 5, 5), pixel_offset=1)
    decoded = tails.DecodedBoxes(num_classes=3, class_limit=2, multi_label=True, node="NonMaxSuppression")
    return [
        (heads.YoloV8(num_classes=3, score_threshold=[0.1, 0.5, 0.3], classes=[0, 2]), [unit(7, rows)]),
        (heads.YoloV8Pose(num_classes=1, num_keypoints=2, **pixels), [unit(11, rows)]),
        (heads.YoloV8Seg(num_classes=1, num_masks=2, max_detections=1, **pixels), [unit(7, rows), normal(2, 8, 12)]),
        (heads.YoloV8Obb(num_classes=2, on_invalid="drop"), [unit(7, rows)]),
        (heads.YoloNmsFree(num_classes=3), [labelled]),
        (heads.YoloNmsFree(num_classes=3, iou_threshold=0.7, multi_label=True), [labelled]),
        (heads.YoloV5(num_classes=2, anchors=[[9, 12]], activation="sigmoid", **grid), [[normal(7, 2, 3)]]),
        (heads.YoloX(num_classes=2, class_agnostic=True, **grid), [unit(rows, 7)]),
        (heads.Dfl(activation="sigmoid", bin_weights=[0, 1, 3], **grid), [normal(rows, 12), normal(rows, 2)]),
        (heads.Ssd(anchors, activation="softmax", input_size=size), [normal(rows, 4), normal(rows, 3)]),
        (rpn, [[normal(4, 2, 3)], [normal(1, 2, 3)]]),
        (heads.Rcnn(input_size=size, activation="softmax", coder=coder), [corners, normal(rows, 12), normal(rows, 3)]),
        (decoded, [corners, unit(rows, 3)]),
        (tails.RegularSsd(anchors, activation="none", class_limit=1), [normal(rows, 4), unit(rows, 3)]),
        (tails.Finished(num_classes=3, box_format="yxyx"), [corners, labels[..., 0], unit(rows), np.float32([5])]),
    ]


if __name__ == "__main__":
    assert bc.__version__ == "0.1.0"
    PATH.write_bytes(pickle.dumps([(head, tensors, head(*tensors)) for head, tensors in cases()], protocol=4))
