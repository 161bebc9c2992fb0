"""The masks, keypoints and angle that a YOLO head may have beside its boxes."""

from typing import Any, Protocol

from boxcull._checks import options
from boxcull.errors import InputError
from boxcull.heads.description import Angle, Description, Masks, Points, Prototypes


class _HeadWithExtras(Protocol):
    @property
    def num_masks(self) -> int: ...
    @property
    def num_keypoints(self) -> int: ...
    @property
    def keypoint_dims(self) -> int: ...
    @property
    def oriented(self) -> bool: ...
    @property
    def input_size(self) -> Any: ...
    @property
    def layout(self) -> str | None: ...


def checked_options(head: _HeadWithExtras) -> dict[str, Any]:
    checked = {
        "num_masks": options.whole("num_masks", head.num_masks, 0, options.NO_LIMIT),
        "num_keypoints": options.whole("num_keypoints", head.num_keypoints, 0, options.NO_LIMIT),
        "keypoint_dims": options.whole("keypoint_dims", head.keypoint_dims, 2, 3),
        "oriented": options.flag("oriented", head.oriented),
    }
    if checked["num_masks"] and checked["oriented"]:
        raise InputError(f"num_masks must be 0 with oriented=True, got {head.num_masks}")
    if checked["keypoint_dims"] != 3 and not checked["num_keypoints"]:
        raise InputError(f"keypoint_dims has no effect without num_keypoints, got {head.keypoint_dims}")
    return checked


def parts_of(head: _HeadWithExtras) -> dict[str, int | None]:
    """The columns that the head has, in their order."""
    widths = {
        "coefficients": head.num_masks,
        "points": head.num_keypoints * head.keypoint_dims,
        "angle": 1 if head.oriented else 0,
    }
    return {part: width for part, width in widths.items() if width}


def described_with(
    head: _HeadWithExtras, description: Description, has_prototypes: bool, points: Points, angle: Angle
) -> Description:
    """`description` with whichever extras the head has."""
    if has_prototypes != bool(head.num_masks):
        got = "prototypes and num_masks=0" if has_prototypes else f"num_masks={head.num_masks} and no prototypes"
        raise InputError(f"prototypes must be given just where the head has num_masks, got {got}")
    if head.num_masks:
        prototypes = Prototypes(head.layout)
        description = description._replace(
            tensors={**description.tensors, "prototypes": prototypes}, masks=Masks("coefficients", head.input_size)
        )
    return description._replace(
        keypoints=points if head.num_keypoints else None, angle=angle if head.oriented else None
    )
