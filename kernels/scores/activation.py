"""Scores as the user will see them: activated, and multiplied by their row's gate. Only candidates' rows get so far."""

import numpy as np

from boxcull._engine.settings import NO_ACTIVATION, SIGMOID, SOFTMAX, SQUARE_ROOT
from kernels.arrays import ScoreList
from kernels.scores.threshold import Score
from kernels.simd.access import load, store
from kernels.simd.vector import (
    ALL_LANES,
    LANES,
    Lanes,
    bits,
    convert,
    lane_numbers,
    largest,
    maximum,
    minimum,
    splat,
    square_root,
    total,
    where,
)
from kernels.simd.vmath import exp, sigmoid
from toolchain.annotations import Real
from toolchain.language import inline, shared

_ROUNDING_MARGIN = 1 + 1e-4  # a rounded activation need not be monotonic


@inline
def activated(values: Lanes, activation: int) -> Lanes:
    """Class scores or gates, each on its own."""
    if activation == SIGMOID:
        return sigmoid(values)
    return minimum(1, maximum(0, values)) if activation == SQUARE_ROOT else values  # in this order a NaN stays


@inline
def gated(scores: Lanes, gates: Lanes, activation: int) -> Lanes:
    return square_root(scores * gates) if activation == SQUARE_ROOT else scores * gates


@shared
def softmax(logits: ScoreList, classes: int, background: Score) -> None:
    """In place. The last logit is repeated to the end of its vector."""
    highest = splat(background)
    for start in range(0, classes, LANES):
        highest = maximum(load(logits, start), highest)
    shift = largest(highest)
    sums = where(lane_numbers() == 0, exp(splat(background) - shift), 0)
    for start in range(0, classes, LANES):
        weights = exp(load(logits, start) - shift)
        store(logits, start, weights)
        sums = sums + where(lane_numbers() < classes - start, weights, 0)
    denominator = total(sums)
    for start in range(0, classes, LANES):
        store(logits, start, load(logits, start) / denominator)


@inline
def _are_hopeless(best: Lanes, gate: Lanes, activation: int, logit: Real) -> bool:
    """Whether in every lane the logits are too low, and none may be a NaN. That spares the sigmoids."""
    if activation == SOFTMAX:
        return bits((best - gate < logit) & (gate < np.inf)) == ALL_LANES
    return activation == SIGMOID and bits((minimum(best, gate) < logit) & (best < np.inf)) == ALL_LANES


@shared
def peaks_to_bounds(peaks: ScoreList, gates: ScoreList, count: int, activation: int, logit: Score) -> None:
    """Turn `count` rows' largest values into bounds on their scores. `gates` is empty where there are none.

    A row that cannot reach the sigmoid of `logit` may get any lower bound.
    """
    has_gates = len(gates) > 0
    if not has_gates and activation == NO_ACTIVATION:
        return
    for start in range(0, count, LANES):
        peak = load(peaks, start)
        gate = load(gates, start) if has_gates else splat(convert(np.inf, peaks))
        if _are_hopeless(peak, gate, activation, logit):
            store(peaks, start, splat(convert(-np.inf, peaks)))
            continue
        if activation == SOFTMAX:
            # The best class has at most the share that it would have against the background alone.
            lead = peak - gate
            bound = (sigmoid(lead) * _ROUNDING_MARGIN + 1e-37) + (lead - lead)
        else:
            bound = activated(peak, activation)
            if activation == SIGMOID:
                bound = bound * _ROUNDING_MARGIN + 1e-37
            if has_gates or activation == SQUARE_ROOT:
                gate = activated(gate, activation)
                bound = where(gate < 0, np.inf, gated(bound, gate, activation))
        store(peaks, start, where((peak == np.inf) | (bound != bound), np.inf, bound))
