"""The coder of boxes that are four distances from a point, each a number or a distribution over bins."""

from typing import Annotated

from kernels.arrays import REAL, RealMatrix
from kernels.runtime.call import Call
from kernels.runtime.python import spend
from kernels.simd.access import load, load_boxes, store_boxes
from kernels.simd.memory import flat
from kernels.simd.vector import LANES, Lanes, maximum
from kernels.simd.vmath import exp
from toolchain.annotations import Array, packed
from toolchain.language import function, shared


@function
def _side(logits: Array, side: int, start: int, bin_weights: Array) -> Lanes:
    """The mean of the bin weights under a softmax of one side's logits."""
    if not len(bin_weights):
        return load(logits, (side, start))
    first = side * len(bin_weights)
    highest = load(logits, (first, start))
    for step in range(1, len(bin_weights)):
        highest = maximum(load(logits, (first + step, start)), highest)
    mass = moment = highest * 0
    for step in range(len(bin_weights)):
        weight = exp(load(logits, (first + step, start)) - highest)
        mass, moment = mass + weight, moment + weight * bin_weights[step]
    return moment / mass


@shared
def decode_distances(
    call: Call,
    logits: Annotated[Array, packed(REAL, 2)],
    bin_weights: Annotated[Array, packed(REAL, 1)],
    cells: RealMatrix,
) -> None:
    """Turn `cells`, as x, y, x stride and y stride, into corners, by logits [4 * bins, boxes].

    With no bin weights the four values are the distances. The number of boxes is a multiple of LANES.
    """
    for start in range(0, len(cells), LANES):
        spend(call, LANES * len(logits))
        left, top = _side(logits, 0, start, bin_weights), _side(logits, 1, start, bin_weights)
        right, bottom = _side(logits, 2, start, bin_weights), _side(logits, 3, start, bin_weights)
        x, y, x_stride, y_stride = load_boxes(flat(cells), 4 * start)
        corners = x - left * x_stride, y - top * y_stride, x + right * x_stride, y + bottom * y_stride
        store_boxes(flat(cells), 4 * start, corners)
