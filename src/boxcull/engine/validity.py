"""Finding and naming the invalid rows, once a kernel has said that there are some."""

import numpy as np

from boxcull.errors import InputError
from boxcull.kernels.settings import CENTER_SIZE, CORNERS, FLIPPED_AS_GIVEN, FLIPPED_IS_INVALID, Rule

_DROP_HINT = ' (on_invalid="drop" leaves such rows out)'


def invalid_boxes(boxes: np.ndarray, rule: Rule) -> np.ndarray:
    """A mask of the boxes that are not finite as corners, or are flipped where `rule` forbids that."""
    low, high = boxes[:, :2], boxes[:, 2:]
    flipped = high < (low if rule.box_format == CORNERS else 0)
    with np.errstate(all="ignore"):
        if rule.box_format == CENTER_SIZE:
            low, high = low - high * 0.5, low + high * 0.5
        elif rule.box_format != CORNERS:
            high = low + high
    invalid = ~(np.isfinite(low) & np.isfinite(high))
    if rule.flipped == FLIPPED_IS_INVALID:
        invalid |= flipped
    return invalid.any(axis=1)


def refusal(expected: str, place: str, box: np.ndarray, can_drop: bool) -> InputError:
    """The error for an invalid box. `place` is as "row 3"."""
    question = "" if expected == "be finite" else ": is box_format right?"
    return InputError(
        f"boxes must {expected}, got [{', '.join(f'{x:g}' for x in box)}] in {place}{question}{_DROP_HINT * can_drop}"
    )


def box_error(place: str, box: np.ndarray, rule: Rule, can_drop: bool) -> InputError:
    """The error for one of `invalid_boxes`."""
    if invalid_boxes(box[None], rule._replace(flipped=FLIPPED_AS_GIVEN))[0]:
        return refusal("be finite", place, box, can_drop)
    expected = "x1 <= x2 and y1 <= y2" if rule.box_format == CORNERS else "no negative width or height"
    return refusal(f"have {expected}", place, box, can_drop)


def nan_error(place: str, can_drop: bool = True) -> InputError:
    return InputError(f"scores must be numbers, got NaN in {place}{_DROP_HINT * can_drop}")
