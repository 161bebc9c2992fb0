import numpy as np
import pytest
from boxcull.kernels import vmath
from boxcull.kernels.access import load, store
from boxcull.kernels.jit import kernel, output, packed
from boxcull.kernels.settings import LANES


def _apply(values, out):
    for start in range(0, len(values), LANES):
        store(out, (0, start), vmath.exp(load(values, start)))
        store(out, (1, start), vmath.log(load(values, start)))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_exp_and_log_are_within_two_ulp(real):
    rng, info = np.random.default_rng(0), np.finfo(real)
    any_bits = np.frombuffer(rng.bytes(2**16 * info.dtype.itemsize), real)
    edges = [0, -0.0, 1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    in_range = rng.uniform(-1.2, 1.05, 2**16) * np.log(info.max)
    values = np.concatenate([any_bits, np.r_[in_range, rng.uniform(-2, 2, 2**16 - len(edges)), edges].astype(real)])
    out = np.empty((2, len(values)), real)
    kernel(lambda real: (packed(real, 1), output(real, 2)))(_apply).compile(np.dtype(real))(values, out)
    with np.errstate(all="ignore"):
        for actual, function in zip(out, (np.exp, np.log), strict=True):
            exact = function(values.astype(np.longdouble))
            rounded = exact.astype(real)
            finite = np.isfinite(rounded)
            np.testing.assert_array_equal(actual[~finite], rounded[~finite])
            assert (abs(actual - exact) / np.spacing(abs(rounded)))[finite].max() <= 2
