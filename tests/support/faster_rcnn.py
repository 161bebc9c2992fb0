"""torchvision's own post-processing for the two stages of Faster R-CNN, with the settings of one of our heads."""

import torch
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork, concat_box_prediction_layers


def rpn(head, anchor_sizes, deltas, objectness):
    """A call that gives each image's boxes and scores."""
    generator = AnchorGenerator(tuple(map(tuple, anchor_sizes)), ((0.5, 1.0, 2.0),) * len(anchor_sizes))
    limits = {"testing": head.pre_nms_top_k}, {"testing": head.max_detections}
    network = RegionProposalNetwork(generator, None, 0.7, 0.3, 1, 0.5, *limits, head.iou_threshold).eval()
    network.min_size = head.min_size
    sizes = [head.input_size] * len(deltas[0])
    anchors = generator(ImageList(torch.zeros(len(sizes), 3, *head.input_size), sizes), objectness)
    counts = [level[0].numel() for level in objectness]

    def run():
        logits, offsets = concat_box_prediction_layers(objectness, deltas)
        boxes = network.box_coder.decode(offsets, anchors).view(len(sizes), -1, 4)
        return network.filter_proposals(boxes, logits, sizes, counts)

    return run


def box_head(head, proposals, deltas, logits):
    """A call that gives each image's boxes, scores and labels."""
    heads = RoIHeads(
        None, None, None, 0.5, 0.5, 1, 0.5, None, head.score_threshold, head.iou_threshold, head.max_detections
    )
    return lambda: heads.postprocess_detections(logits, deltas, proposals, [head.input_size] * len(proposals))
