import numpy as np
import pytest

import boxcull as bc
from tests.reference import suppression as reference

SPREADS = {
    "even": lambda rng, count: rng.random(count),
    "any sign and size": lambda rng, count: rng.normal(size=count) * 10.0 ** rng.integers(-30, 30, count),
    "ties": lambda rng, count: rng.integers(-3, 4, count) * 0.1,
    "crowded with outliers": lambda rng, count: np.where(rng.random(count) < 0.01, 1e30, 1 + rng.random(count) * 1e-6),
    "rising": lambda rng, count: np.arange(count),
}


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [2, 32, 33, 1000, 140_000])
def test_scores_sort_stably(spread, dtype, count):
    scores = SPREADS[spread](np.random.default_rng(count), count).astype(dtype)
    empty_boxes = np.zeros((count, 4), dtype)  # they suppress nothing, so all rows come back
    np.testing.assert_array_equal(bc.nms(empty_boxes, scores), reference.best_first(scores))
