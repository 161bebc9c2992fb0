"""Finding and naming the invalid rows, once a kernel has said that there are some."""

import numpy as np

from boxcull.errors import InputError
from boxcull.kernels.settings import CENTER_SIZE, CORNERS, FLIPPED_IS_INVALID, Rule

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


def box_error(place: str, box: np.ndarray, rule: Rule, can_drop: bool) -> InputError:
    """The error for an invalid box. `place` is as "row 3"."""
    came = f"got [{', '.join(f'{x:g}' for x in box)}] in {place}"
    hint = _DROP_HINT * can_drop
    if invalid_boxes(box[None], rule._replace(flipped=-1))[0]:
        return InputError(f"boxes must be finite, {came}{hint}")
    expected = "x1 <= x2 and y1 <= y2" if rule.box_format == CORNERS else "no negative width or height"
    return InputError(f"boxes must have {expected}, {came}: is box_format right?{hint}")


def nan_error(place: str, can_drop: bool = True) -> InputError:
    return InputError(f"scores must be numbers, got NaN in {place}{_DROP_HINT * can_drop}")
