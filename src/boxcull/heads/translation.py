"""A description, checked, as the records that kernels take: all of it that does not depend on a call's shapes."""

from typing import Any

import numpy as np

import boxcull  # its `coders` load on first use, which a head without one is spared
from boxcull._checks import inputs, options, rules
from boxcull._checks.arrays import ArrayLike
from boxcull._engine import settings
from boxcull._engine.settings import ANCHORS, CENTER_SIZE, CORNERS, FACTORS, Coding, Decoding, PointCoding, Reformatting
from boxcull.errors import InputError
from boxcull.heads import layout
from boxcull.heads.description import Angle, Boxes, Description, Maps, Masks, Points, Prototypes, Rows, Scores

PER_CLASS_ACTIVATIONS = {"none": settings.NO_ACTIVATION, "sigmoid": settings.SIGMOID}
ACTIVATIONS = {**PER_CLASS_ACTIVATIONS, "softmax": settings.SOFTMAX}
SCORE_ACTIVATIONS = {**ACTIVATIONS, "sqrt": settings.SQUARE_ROOT}
BACKGROUNDS = {"first": 0, "last": -1, "none": None}
#: Each way to suppress, as a task's method and groups.
SUPPRESSIONS = {
    "greedy": (settings.GREEDY, settings.WITHIN_CLASS),
    "by_level": (settings.GREEDY, settings.WITHIN_LEVEL),
    "average": (settings.AVERAGE, settings.WITHIN_CLASS),
}


def frozen_copy(name: str, value: ArrayLike) -> np.ndarray:
    """Finite boxes [..., 4] that the caller can no longer change."""
    boxes = np.array(inputs.box_array(name, value), order="C")
    if not np.isfinite(boxes).all():
        raise InputError(
            f"{name} must be finite, got NaN or infinity in row {np.isfinite(boxes).all(axis=-1).argmin()}"
        )
    boxes.flags.writeable = False
    return boxes


def _require_kind(name: str, value: Any, *kinds: type | None) -> None:
    if not any(value is None if kind is None else isinstance(value, kind) for kind in kinds):
        expected = " or ".join("None" if kind is None else kind.__name__ for kind in kinds)
        raise InputError(f"{name} must be {expected}, got {repr(value)[:80]}")


def check(description: Description) -> None:
    """Refuse a description that no call could fit, or that says something which would be ignored."""
    tensors, scores, boxes, keypoints, masks, angle, suppress, _ = description
    _require_kind("tensors", tensors, dict)
    _require_kind("scores", scores, Scores)
    _require_kind("boxes", boxes, Boxes)
    _require_kind("keypoints", keypoints, Points, None)
    _require_kind("masks", masks, Masks, None)
    _require_kind("angle", angle, Angle, None)
    parts: list[str] = []
    for name, spec in tensors.items():
        _require_kind("each key of tensors", name, str)
        _require_kind(f"tensors[{name!r}]", spec, Rows, Maps, Prototypes, None)
        if spec is not None:
            layout.allowed_axes(spec.layout)
        if isinstance(spec, Rows | Maps):
            parts += spec.parts
    if repeated := [part for part in parts if parts.count(part) > 1]:
        raise InputError(f"each part must have a name of its own, got {repeated[0]!r} twice")
    used = [each.part for each in (scores, boxes, keypoints, masks, angle) if each is not None]
    used += [part for part in (scores.times, scores.labels) if part is not None]
    for part in [*used, boxes.anchors] if isinstance(boxes.anchors, str) else used:
        options.choice("a part", part, dict.fromkeys(parts))
    if sum(isinstance(spec, Prototypes) for spec in tensors.values()) != (1 if masks else 0):
        raise InputError("masks must go with exactly one Prototypes among the tensors, and Prototypes with masks")
    if suppress is not None:
        options.choice("suppress", suppress, SUPPRESSIONS)
    if angle and (masks or suppress == "average"):
        raise InputError('angle goes with neither masks nor suppress="average"')
    if masks:
        options.image_size("the masks' size", masks.size)
    _check_scores(scores)
    decoding_of(boxes, angle)
    point_coding_of(keypoints, boxes)
    _check_boxes(description)


def _check_boxes(description: Description) -> None:
    """The options of `Boxes` that only the rest of a description gives a meaning."""
    boxes, keypoints = description.boxes, description.keypoints
    if boxes.coder is None and not (keypoints and keypoints.anchored):
        _refuse_unused(boxes, "without a coder or anchored keypoints", "anchors")
    if not description.suppress and not boxes.min_size:
        _refuse_unused(boxes, "without suppression or min_size", "pixel_offset")
    if description.angle and boxes.clip is not None:
        raise InputError(f"clip must be None with an angle, got {boxes.clip!r}")
    if keypoints and keypoints.dims == 2:
        _refuse_unused(keypoints, "with dims=2", "activation")
    if (coder := boxes.coder) and isinstance(coder, boxcull.coders.CenterSize):
        if coder.variances or coder.weights:
            _refuse_unused(boxes, "beside a coder's variances or weights", "factors")
        if isinstance(boxes.anchors, str):
            options.choice("with anchors in a part, anchor_format", coder.anchor_format, {"xyxy": 0, "cxcywh": 0})


def _check_scores(scores: Scores) -> None:
    options.choice("activation", scores.activation, SCORE_ACTIVATIONS)
    options.choice("background", scores.background, BACKGROUNDS)
    options.limit("top_k", scores.top_k)
    options.limit("level_top_k", scores.level_top_k)
    if (scores.activation == "softmax" and scores.times) or (scores.activation == "sqrt" and not scores.times):
        raise InputError(f'times must be given with "sqrt" and never with "softmax", got {scores!r}')
    if scores.labels is not None or scores.num_labels is not None:
        options.whole("num_labels", scores.num_labels, 1, settings.MAX_ROWS)
        if scores.labels is None or scores.background != "none" or scores.activation == "softmax":
            raise InputError(
                f"num_labels must go with labels, and with neither a background nor a softmax; got {scores!r}"
            )


def _pair(name: str, value: Any) -> tuple[float, ...]:
    return options.sequence(name, value, options.finite, 2)


def _is_sigmoid(activation: Any) -> bool:
    return options.choice("activation", activation, PER_CLASS_ACTIVATIONS) == settings.SIGMOID


def _refuse_unused(record: Boxes | Points, reason: str, *names: str) -> None:
    for name in names:
        value, default = getattr(record, name), record._field_defaults[name]
        if isinstance(default, tuple):
            value = _pair(name, value)
        if not (isinstance(value, type(default)) and value == default):
            raise InputError(f"{name} of {type(record).__name__} has no effect {reason}, got {repr(value)[:80]}")


def decoding_of(boxes: Boxes, angle: Angle | None) -> Decoding:
    coder, out_format = boxes.coder, CENTER_SIZE if angle else CORNERS
    decoding = Decoding(
        reformatting=Reformatting(CORNERS, out_format), min_size=options.number("min_size", boxes.min_size, 0)
    )
    if angle:
        decoding = decoding._replace(
            sigmoid_angle=_is_sigmoid(angle.activation),
            angle_shift=options.finite("shift", angle.shift),
            angle_factor=options.finite("degrees", angle.degrees),
        )
    if pixel_offset_of(boxes) and angle:
        raise InputError("pixel_offset must be 0 with an angle, got 1")
    if coder is None:
        _refuse_unused(boxes, "without a coder", "factors", "activation", "clip")
        in_format = options.choice("box_format", boxes.box_format, rules.BOX_FORMATS)
        x_scale, y_scale = _pair("scale", boxes.scale)
        swaps = boxes.box_format == "yxyx"
        scales = (y_scale, x_scale) if swaps else (x_scale, y_scale)
        return decoding._replace(reformatting=Reformatting(in_format, out_format, swaps, *scales))
    _refuse_unused(boxes, "with a coder", "box_format", "scale")
    if boxes.anchors is None:
        raise InputError("anchors must be given to go with a coder, got None")
    if isinstance(coder, boxcull.coders.Distance):
        _refuse_unused(boxes, "with a Distance", "factors", "activation", "clip")
        return decoding._replace(coder=settings.DISTANCE_CODER)
    if isinstance(coder, boxcull.coders.CenterSize):
        coding = coder.settings() if boxes.clip is None else coder.clipping_to(options.image_size("clip", boxes.clip))
    elif isinstance(coder, str) and coder == "yolov5":
        _refuse_unused(boxes, 'with "yolov5"', "clip")
        coding = Coding(size_code=settings.YOLOV5_SIZE)
    else:
        raise InputError(
            f'coder must be a coders.CenterSize, a coders.Distance, "yolov5" or None, got {repr(coder)[:80]}'
        )
    return decoding._replace(
        coder=settings.CENTER_SIZE_CODER, coding=coding._replace(sigmoid=_is_sigmoid(boxes.activation))
    )


def pixel_offset_of(boxes: Boxes) -> float:
    return rules.pixel_offset(
        getattr(boxes.coder, "pixel_offset", 0) if boxes.pixel_offset is None else boxes.pixel_offset
    )


def point_coding_of(points: Points | None, boxes: Boxes) -> PointCoding:
    if points is None:
        return PointCoding()
    if options.flag("anchored", points.anchored) and boxes.anchors is None:
        raise InputError("anchored keypoints need the anchors of Boxes, got None")
    x_scale, y_scale = _pair("scale", points.scale)
    return PointCoding(
        dims=options.whole("dims", points.dims, 2, 3),
        x_scale=x_scale,
        y_scale=y_scale,
        shift=options.finite("shift", points.shift),
        anchored=bool(points.anchored),
        yx=options.choice("order", points.order, {"xy": False, "yx": True}),
        sigmoid_confidence=_is_sigmoid(points.activation),
    )


def constants_of(boxes: Boxes, width: int) -> dict[int, np.ndarray]:
    """The fields that no tensor of a call holds, for a box part of `width` columns. Each is [1 or N, columns]."""
    coder, constants = boxes.coder, {}
    if boxes.anchors is not None and not isinstance(boxes.anchors, str):
        anchors = inputs.box_list("anchors", boxes.anchors)
        constants[ANCHORS] = coder.prepared(anchors) if isinstance(coder, boxcull.coders.CenterSize) else anchors
    if coder is None:
        return constants
    if isinstance(coder, boxcull.coders.Distance):
        constants[FACTORS] = coder.weights_for(boxes.part, width)[None]
    elif boxes.factors is not None:
        constants[FACTORS] = inputs.box_list("factors", boxes.factors)
    else:
        constants[FACTORS] = coder.factors() if isinstance(coder, boxcull.coders.CenterSize) else np.ones((1, 4))
    return constants
