"""The problems that kernels report, in words."""

import numpy as np

from boxcull._engine import settings
from boxcull.errors import InputError

_DROP_HINT = ' (on_invalid="drop" leaves such rows out)'
_EXPECTED_OF_BOXES = {
    settings.BOX_NOT_FINITE: "be finite",
    settings.BOX_FLIPPED: "have x1 <= x2 and y1 <= y2",
    settings.BOX_OF_NEGATIVE_SIZE: "have no negative width or height",
    settings.SIDES_CROSS: "have their corners in turn, so that no sides cross",
}


def box_error(problem: int, place: str, box: np.ndarray, can_drop: bool = False) -> InputError:
    """`place` is as "row 3"."""
    question = "" if problem == settings.BOX_NOT_FINITE else ": is box_format right?"
    numbers, hint = ", ".join(f"{x:g}" for x in box), _DROP_HINT if can_drop else ""
    return InputError(f"boxes must {_EXPECTED_OF_BOXES[problem]}, got [{numbers}] in {place}{question}{hint}")


def too_many_kept(most: int, image: int) -> InputError:
    return InputError(f"scores must leave at most {most:,} boxes, got more in image {image}: raise score_threshold")


def error_for(problem: int, image: int, row: int, can_drop: bool, values: np.ndarray) -> Exception:
    place = f"row {row}" if image == settings.NO_IMAGE else f"row {row} of image {image}"
    if problem in _EXPECTED_OF_BOXES:
        return box_error(problem, place, values, can_drop)
    match problem:
        case settings.NAN_SCORE:
            return InputError(f"scores must be numbers, got NaN in {place}{_DROP_HINT if can_drop else ''}")
        case settings.UNKNOWN_CLASS:
            return InputError(
                f"output must have a class from 0 to {values[1] - 1:.0f} in its class column, got {values[0]:g} "
                f"in {place}. Raw rows of 6 fit YoloV8(num_classes=2) or YoloV5(num_classes=1)"
            )
        case settings.TOO_MANY_CANDIDATES:
            return InputError(
                f"scores must give at most {settings.MAX_CANDIDATES:,} candidates per image, "
                f"got more in image {image}: raise score_threshold or set max_detections"
            )
        case settings.TOO_MANY_KEPT:
            return too_many_kept(row, image)
        case settings.OUT_OF_MEMORY:
            return MemoryError()
        case settings.WRONG_TYPE:
            return TypeError("a native function got the wrong number or types of arguments")
        case settings.WRONG_VALUE:
            return ValueError("a native function got shapes or settings that do not fit together")
    return SystemError("a kernel failed one of its own checks")
