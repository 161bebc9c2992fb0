"""Greedy non-maximum suppression."""

from typing import Any

from boxcull import inputs, options, rules
from boxcull.arrays import ArrayLike, returned_like
from boxcull.detections import Detections
from boxcull.engine import dense, flat, shapes
from boxcull.kernels.settings import RAISE, Scoring

_LOWEST = float("-inf")


def nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    labels: ArrayLike | None = None,
    score_threshold: float | ArrayLike | None = None,
    max_detections: int | None = None,
    overlap: str = "iou",
    box_format: str = "xyxy",
    pixel_offset: int = 0,
    on_invalid: str = "raise",
) -> Any:
    """Walk the boxes from the best score down, and keep each that no kept box overlaps by more than the threshold.

    Args:
        boxes: [N, 4] in `box_format`; [N, 5] or [N, 8] for rotated boxes, which go by their true polygon overlap.
        scores: [N]. Of equal scores, the lower row goes first.
        iou_threshold: from 0 to 1. A box goes when its overlap is above it.
        labels: [N] integers. Boxes with different labels never suppress each other.
        score_threshold: a score must be above it. One number, or one for each label from 0.
        max_detections: stop after this many.
        overlap: "iou"; "ios" for the intersection over the smaller box; or for upright boxes, "diou".
        box_format: "xyxy", "xywh", "cxcywh" or "yxyx"; rotated, "cxcywhr" (degrees anticlockwise) or "xyxyxyxy".
        pixel_offset: 1 counts both corner pixels, so that a side is x2 - x1 + 1.
        on_invalid: "raise" or "drop", for rows with a NaN score or a non-finite or flipped box.

    Returns:
        The int64 rows that stay, best first; a torch tensor if `boxes` is one.
    """
    rule, invalid, width = rules.for_any_boxes(
        iou_threshold, max_detections, overlap, box_format, pixel_offset, on_invalid
    )
    if labels is None is score_threshold and width == 4 and inputs.are_ready(boxes, scores):
        return flat.suppress(boxes, scores, inputs.NO_LABELS, _LOWEST, True, rule, invalid)
    given = rules.ranked(inputs.box_list("boxes", boxes, width), scores, labels, score_threshold, rule, invalid)
    return returned_like(flat.suppress(*given) if width == 4 else shapes.suppress_rotated(given), boxes)


def mask_nms(
    masks: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    labels: ArrayLike | None = None,
    score_threshold: float | ArrayLike | None = None,
    max_detections: int | None = None,
    overlap: str = "iou",
    on_invalid: str = "raise",
) -> Any:
    """`nms` by the pixels that `masks` [N, height, width] share, at full size. Other arguments are as there.

    Masks are booleans, or numbers that are 0 outside the object; floats must be 0 or 1. `overlap` is "iou" or "ios".
    """
    options.choice("overlap", overlap, rules.SHAPE_MEASURES)
    rule, invalid = rules.for_given_boxes(iou_threshold, max_detections, overlap, "xyxy", 0, on_invalid)
    pixels = inputs.mask_list("masks", masks)
    given = rules.ranked(flat.no_boxes(len(pixels)), scores, labels, score_threshold, rule, invalid)
    return returned_like(shapes.suppress_masks(pixels, given), masks)


def multiclass_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    iou_threshold: float = 0.5,
    *,
    score_threshold: float | ArrayLike | None = None,
    max_detections: int | None = None,
    max_per_class: int | None = None,
    multi_label: bool = True,
    class_agnostic: bool = False,
    classes: ArrayLike | None = None,
    overlap: str = "iou",
    box_format: str = "xyxy",
    pixel_offset: int = 0,
    on_invalid: str = "raise",
) -> list[Detections]:
    """NMS of a batch in which every box has a score for each class. Other arguments are as in `nms`.

    Args:
        boxes: [B, N, 4], or [B, N, C, 4] where each class has its own box.
        scores: [B, N, C], with any strides: pass `scores.transpose(0, 2, 1)` for [B, C, N].
        max_detections: per image. With it, a low `score_threshold` costs little more than a high one.
        max_per_class: per image and class; with `class_agnostic`, all classes count as one.
        multi_label: a box may stand for every class that passes, not only for its best.
        class_agnostic: boxes suppress each other whatever their classes.
        classes: the labels to report; all by default.

    Returns:
        One `Detections` per image, in `box_format`. Equal scores go by row, then by class.
    """
    boxes = inputs.real_array("boxes", boxes)
    given = inputs.any_tensor("scores", scores)
    if len(given.shape) != 3:
        raise inputs.wrong_shape("scores", "[B, N, C]", given.shape)
    batch, rows, count = given.shape
    per_class = boxes.ndim == 4
    if boxes.shape != ((batch, rows, count, 4) if per_class else (batch, rows, 4)):
        expected = f"[{batch}, {rows}, 4] or [{batch}, {rows}, {count}, 4], to go with scores {list(given.shape)}"
        raise inputs.wrong_shape("boxes", expected, boxes.shape)
    plan = _plan(
        count, iou_threshold, score_threshold, max_detections, max_per_class, multi_label, class_agnostic, classes,
        overlap, box_format, pixel_offset, on_invalid,
    )  # fmt: skip
    tensor = inputs.stored("scores", given)
    # Every passing row's box must be checked. Where all boxes are fine, rows below the cut need no look.
    may_cut = max_detections is not None and (
        plan.scoring.on_invalid != RAISE or dense.are_plainly_valid(boxes, plan.rule)
    )
    return dense.detect((tensor,), dense.given_boxes(boxes), plan, may_cut).detections(box_format)


@options.remembered
def _plan(
    count: int,
    iou_threshold: Any,
    score_threshold: Any,
    max_detections: Any,
    max_per_class: Any,
    multi_label: Any,
    class_agnostic: Any,
    classes: Any,
    overlap: Any,
    box_format: Any,
    pixel_offset: Any,
    on_invalid: Any,
) -> dense.Plan:
    rule, invalid = rules.for_given_boxes(iou_threshold, max_detections, overlap, box_format, pixel_offset, on_invalid)
    thresholds, inclusive = rules.class_thresholds(score_threshold, classes, count)
    scoring = Scoring(
        count, multi_label=options.flag("multi_label", multi_label), inclusive=inclusive, on_invalid=invalid
    )
    rule = rule._replace(class_limit=options.limit("max_per_class", max_per_class))
    return dense.Plan(scoring, thresholds, rule, not options.flag("class_agnostic", class_agnostic))
