"""Ultralytics' rule for rotated boxes."""

from typing import Annotated

import numpy as np

from boxcull._engine.settings import Rule
from kernels.arrays import REAL, Boxes, Integers, Labels
from kernels.entries.checks import check_rule, check_upright
from kernels.runtime.call import Call, require
from kernels.variants.gaussians import keep_unbeaten
from toolchain.annotations import Array, strided
from toolchain.language import entry
from toolchain.tensors import as_tensor


@entry
def gaussian_nms(
    call: Call, boxes: Boxes, radians: Annotated[Array, strided(REAL, 1)], labels: Labels, distance: float, rule: Rule
) -> Integers:
    """The rows of cxcywh `boxes`, which come best first, that no better one is within a Bhattacharyya `distance` of."""
    check_upright(as_tensor(boxes))
    check_rule(rule)
    require(len(radians) == len(boxes) and len(labels) in (0, len(boxes)) and abs(distance) < np.inf)
    return keep_unbeaten(call, boxes, radians, labels, distance, rule)
