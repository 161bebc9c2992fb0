import numpy as np
from boxcull.engine import dense

from boxcull import inputs


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 1, -1)
    widened = dense.fetch(
        [inputs.stored("halves", halves)], np.zeros((1, 3), np.int64), np.empty((1, 2**16), np.float32)
    )
    with np.errstate(invalid="ignore"):  # on Arm, NumPy warns of the signalling NaNs
        np.testing.assert_array_equal(widened, halves[0].astype(np.float32))
