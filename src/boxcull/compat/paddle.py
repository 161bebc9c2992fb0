"""PaddlePaddle and FastDeploy: MultiClassNMS, matrix_nms and box_coder."""

from typing import Any

import numpy as np

from boxcull import inputs, options
from boxcull.arrays import ArrayLike, all_returned_like, returned_like
from boxcull.compat.background import plan_without
from boxcull.engine import coding, dense, matrix
from boxcull.kernels.settings import (
    CORNERS,
    NO_LIMIT,
    PADDLE_IOU,
    Coding,
    Decay,
    Rule,
)

__all__ = ["box_coder", "matrix_nms", "multiclass_nms"]

_CODE_TYPES = {"encode_center_size": True, "decode_center_size": False}


def _cap(name: str, value: Any) -> int:
    """A limit, for which -1 means none."""
    cap = options.whole(name, value, -1)
    return options.limit(name, None if cap < 0 else cap)


@options.remembered
def multiclass_plan(
    classes: int,
    score_threshold: Any,
    nms_top_k: Any,
    keep_top_k: Any,
    nms_threshold: Any,
    normalized: Any,
    nms_eta: Any,
    background_label: Any,
) -> dense.Plan:
    rule = Rule(
        threshold=options.number("nms_threshold", nms_threshold, 0),
        measure=PADDLE_IOU,
        limit=_cap("keep_top_k", keep_top_k),
        pixel_offset=0.0 if options.flag("normalized", normalized) else 1.0,
        class_top_k=_cap("nms_top_k", nms_top_k),
        eta=float(np.float32(options.number("nms_eta", nms_eta, 0, 1e38))),
        class_first_ties=True,
    )
    background = options.whole("background_label", background_label, -1)
    return plan_without(background, classes, options.number("score_threshold", score_threshold), rule)


def _tensors(name: str, boxes: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, inputs.Tensor]:
    corners, given = inputs.real_array(name, boxes), inputs.any_tensor("scores", scores)
    if corners.ndim != 3 or corners.shape[2] != 4:
        raise inputs.wrong_shape(name, "[B, N, 4]", corners.shape)
    batch, count, _ = corners.shape
    if len(given.shape) != 3 or given.shape[::2] != (batch, count):
        raise inputs.wrong_shape("scores", f"[{batch}, C, {count}]", given.shape)
    inputs.check_size(name, batch * count, NO_LIMIT, "rows, for an int32 index")
    return corners, inputs.stored("scores", given, 1)


def multiclass_nms(
    boxes: ArrayLike,
    scores: ArrayLike,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Any, Any, Any]:
    """Paddle's multiclass_nms3 and FastDeploy's MultiClassNMS, on xyxy `boxes` [B, N, 4] and `scores` [B, C, N].

    `nms_top_k` cuts each class before NMS and `keep_top_k` each image after it; -1 means no cut, and
    as `background_label`, no background. Without `normalized`, a side is x2 - x1 + 1.

    Returns rows [K, 6] as class, score, x1, y1, x2, y2, by image, class and score; int32 [K, 1] holding
    image * N + box; and int32 counts [B].
    """
    corners, tensor = _tensors("boxes", boxes, scores)
    _, count, classes = tensor.values.shape
    plan = multiclass_plan(
        classes, score_threshold, nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta, background_label
    )
    kept = dense.detect((tensor,), dense.given_boxes(corners), plan)
    return all_returned_like(kept.rows_by_class(plan.scoring.first_column, count), boxes)


def matrix_nms(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Any, Any, Any]:
    """paddle.vision.ops.matrix_nms, on the inputs of `multiclass_nms`. Here `gaussian_sigma` multiplies the exponent.

    Returns rows [K, 6] by image and lowered score; int32 counts [B] or None; and the index [K, 1] or None.
    """
    corners, tensor = _tensors("bboxes", bboxes, scores)
    _, count, classes = tensor.values.shape
    plan = multiclass_plan(classes, score_threshold, nms_top_k, keep_top_k, 0.0, normalized, 1.0, background_label)
    decay = Decay(options.flag("use_gaussian", use_gaussian), options.positive("gaussian_sigma", gaussian_sigma))
    floor = options.number("post_threshold", post_threshold)
    best, places, lowered = matrix.best_lowered(tensor, corners, plan, decay, floor)
    rows, images = np.empty((len(places), 6), corners.dtype), best.images()[places]
    rows[:, 0], rows[:, 1] = best.labels[places] + plan.scoring.first_column, lowered
    rows[:, 2:] = best.boxes.take(places, axis=0)
    index, counts = images * count + best.rows[places], np.bincount(images, minlength=len(corners))
    outputs = all_returned_like((rows, counts.astype(np.int32), index.astype(np.int32)[:, None]), bboxes)
    return (
        outputs[0],
        outputs[1] if options.flag("return_rois_num", return_rois_num) else None,
        outputs[2] if options.flag("return_index", return_index) else None,
    )


def box_coder(
    prior_box: ArrayLike,
    prior_box_var: ArrayLike | None,
    target_box: ArrayLike,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
) -> Any:
    """Paddle's box_coder, with xyxy `prior_box` [P, 4] and `prior_box_var` [P, 4], four numbers or None.

    "encode_center_size" turns xyxy `target_box` [T, 4] into deltas [T, P, 4].
    "decode_center_size" turns deltas [T, P, 4], or [P, T, 4] with `axis` 1, into boxes of the same shape.
    """
    encode = options.choice("code_type", code_type, _CODE_TYPES)
    offset = 0.0 if options.flag("box_normalized", box_normalized) else 1.0
    axis = options.whole("axis", axis, 0, 1)
    priors = inputs.box_list("prior_box", prior_box)
    variances = inputs.real_array("prior_box_var", np.ones(4) if prior_box_var is None else prior_box_var)
    if variances.shape not in ((4,), priors.shape):
        raise inputs.wrong_shape("prior_box_var", f"[4] or [{len(priors)}, 4]", variances.shape)
    settings = Coding(anchor_format=CORNERS, pixel_offset=offset, far_corner_offset=offset, plain_centers=True)
    if encode:
        targets = inputs.box_list("target_box", target_box)
        shape = len(targets), len(priors), 4
        result = coding.code(shape, targets, priors, variances, settings, encode=True, source_repeat=len(priors))
    else:
        deltas = inputs.real_array("target_box", target_box)
        if deltas.ndim != 3 or deltas.shape[2] != 4 or deltas.shape[1 - axis] != len(priors):
            expected = f"[{len(priors)}, T, 4]" if axis else f"[T, {len(priors)}, 4]"
            raise inputs.wrong_shape("target_box", f"{expected} to decode with axis {axis}", deltas.shape)
        result = coding.code(
            deltas.shape, deltas, priors, variances, settings, anchor_repeat=deltas.shape[1] if axis else 1
        )
    return returned_like(result, target_box)
