"""Score thresholds, in the one form that kernels use: a floor that a score must reach."""

from typing import Annotated

import numpy as np

from kernels.arrays import SCORE, ScoreList
from kernels.runtime.call import Call
from kernels.runtime.python import spend
from kernels.scores.order import as_ordered_integer, from_ordered_integer
from kernels.simd.vector import convert, shaped_like, splat
from kernels.simd.vmath import log
from toolchain.annotations import Array, Integer, Real
from toolchain.language import function, inline, shared

Score = Annotated[Real, SCORE]


@inline
def lowest_passing(threshold: float, inclusive: bool, like: Array) -> Real:
    """The floor for a threshold. Above infinity it is NaN, which nothing reaches."""
    floor = convert(threshold, like)
    return floor if inclusive or floor != floor else from_ordered_integer(as_ordered_integer(floor) + 1, like)


@shared
def lowest_logit(cut: float) -> float:
    """A logit under which the sigmoid, however it is rounded, stays under `cut`."""
    bound = min(cut, 1.0) * (1 - 1e-4) - 1e-37
    return shaped_like(log(splat(np.float32(bound / (1 - bound)))), cut) - 1e-3 if bound > 0 else -np.inf


@function
def _count_reaching(scores: Array, floor: Real) -> Integer:
    count = np.int32(0)
    for i in range(len(scores)):
        count = np.int32(count + (scores[i] >= floor))
    return count


@shared
def raised_floor(call: Call, scores: ScoreList, floor: Score, wanted: int) -> Score:
    """A floor that at least `wanted` scores reach, and not many more, ties apart; else `floor` itself."""
    most = wanted + wanted // 2
    if len(scores) <= most or _count_reaching(scores, floor) <= most:
        return floor
    low, high = as_ordered_integer(floor), as_ordered_integer(convert(np.inf, scores))
    if _count_reaching(scores, convert(np.inf, scores)) >= wanted:
        return floor  # infinite peaks say nothing about their rows
    while low + 1 < high:
        spend(call, len(scores))
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        count = _count_reaching(scores, from_ordered_integer(middle, scores))
        if count < wanted:
            high = middle
        else:
            low = middle
            if count <= most:
                break
    return from_ordered_integer(low, scores)
