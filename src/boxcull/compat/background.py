"""Leaving a background class out, as the operators with such an attribute do."""

import numpy as np

from boxcull.engine import dense
from boxcull.kernels.settings import SKIP_NAN_SCORES, Rule, Scoring


def plan_without(background: int, classes: int, threshold: float, rule: Rule, inclusive: bool = False) -> dense.Plan:
    """A plan whose labels count from its `scoring.first_column`. A `background` of -1 means none.

    The background's scores are the highest, so where it is the first or last column, it is not even read.
    """
    first, end = int(background == 0 and classes > 0), classes - (0 < background == classes - 1)
    thresholds = np.array([threshold])
    if first <= background < end:
        thresholds = np.where(np.arange(classes) == background, np.nan, threshold)
    return dense.Plan(Scoring(end - first, first, inclusive=inclusive, on_invalid=SKIP_NAN_SCORES), thresholds, rule)
