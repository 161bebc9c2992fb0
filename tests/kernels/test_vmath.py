import numpy as np
import pytest

from tests.kernels.arrays import REALS, assert_same

pytestmark = [pytest.mark.parametrize("real", REALS), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FUNCTIONS = "exp", "log", "sigmoid", "nearest", "exponent", "power_of_two"


def applied(probes, values):
    probes.elementary(values, out := np.zeros((len(FUNCTIONS), len(values)), values.dtype))
    return dict(zip(FUNCTIONS, out, strict=True))


def test_exp_and_log_are_within_two_ulp(probes, real):
    rng, info = np.random.default_rng(0), np.finfo(real)
    any_bits = np.frombuffer(rng.bytes(2**16 * info.dtype.itemsize), real)
    edges = [0, -0.0, 1, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    in_range = rng.uniform(-1.2, 1.05, 2**16) * np.log(info.max)
    values = np.concatenate([any_bits, np.r_[in_range, rng.uniform(-2, 2, 2**16 - len(edges)), edges].astype(real)])
    results = applied(probes, values)
    # Where a longdouble is no wider, as on Windows, the reference may itself be off by one.
    most = 2 if np.finfo(np.longdouble).nmant > info.nmant else 3
    for function in (np.exp, np.log):
        actual, exact = results[function.__name__], function(values.astype(np.longdouble))
        rounded = exact.astype(real)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(actual[~finite], rounded[~finite])
        assert (abs(actual - exact) / np.spacing(abs(rounded)))[finite].max() <= most


def test_sigmoid(probes, real):
    values = np.r_[np.linspace(-80, 80, 1021), -np.inf, np.inf, np.nan].astype(real)
    exact = 1 / (1 + np.exp(-values.astype(np.longdouble)))
    np.testing.assert_allclose(applied(probes, values)["sigmoid"], exact, rtol=4 * np.finfo(real).eps)


def test_rounding_and_powers_of_two_are_exact(probes, real):
    quarters, info = np.arange(-512, 512, dtype=real) / 4, np.finfo(real)
    np.testing.assert_array_equal(applied(probes, quarters)["nearest"], np.rint(quarters))
    wholes = np.resize(np.arange(info.minexp, info.maxexp, dtype=np.int32), 2048)
    assert_same(applied(probes, wholes.astype(real))["power_of_two"], np.ldexp(np.ones(2048, real), wholes))
    for mantissa in (1, 2 - info.eps):
        assert_same(applied(probes, np.ldexp(np.full(2048, mantissa, real), wholes))["exponent"], wholes)
