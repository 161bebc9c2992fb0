"""Score thresholds, in the one form that kernels use: a floor that a score must reach."""

import numpy as np

from boxcull.kernels.jit import Array, Integer, Real, inline, loop
from boxcull.kernels.order import as_ordered_integer, from_ordered_integer
from boxcull.kernels.simd import convert


@inline
def lowest_passing(threshold: float, inclusive: bool, like: Array) -> Real:
    """The floor for a threshold. Above infinity it is NaN, which nothing reaches."""
    floor = convert(threshold, like)
    return floor if inclusive or floor != floor else from_ordered_integer(as_ordered_integer(floor) + 1, like)


@inline
def lowest_threshold(thresholds: Array, like: Array) -> Real:
    """No class takes a score under this one."""
    lowest = np.inf
    for i in range(len(thresholds)):
        lowest = thresholds[i] if thresholds[i] < lowest else lowest
    return convert(lowest, like)


@inline
def lowest_logit(cut: Real) -> Real:
    """A logit under which the sigmoid, however it is rounded, stays under `cut`."""
    bound = min(np.float64(cut), 1.0) * (1 - 1e-4) - 1e-37
    return convert(np.log(bound / (1 - bound)) - 1e-3 if bound > 0 else -np.inf, cut)


@loop
def _count_reaching(scores: Array, floor: Real) -> Integer:
    count = np.int32(0)
    for i in range(len(scores)):
        count = np.int32(count + (scores[i] >= floor))
    return count


@loop
def raised_floor(scores: Array, floor: Real, wanted: int) -> Real:
    """A floor that at least `wanted` scores reach, and not many more, ties apart; else `floor` itself."""
    most = wanted + wanted // 2
    if len(scores) <= most or _count_reaching(scores, floor) <= most:
        return floor
    low, high = as_ordered_integer(floor), as_ordered_integer(convert(np.inf, scores))
    if _count_reaching(scores, convert(np.inf, scores)) >= wanted:
        return floor  # infinite peaks say nothing about their rows
    while low + 1 < high:
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        count = _count_reaching(scores, from_ordered_integer(middle, scores))
        if count < wanted:
            high = middle
        else:
            low = middle
            if count <= most:
                break
    return from_ordered_integer(low, scores)
