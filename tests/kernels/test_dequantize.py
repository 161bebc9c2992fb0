import numpy as np
import pytest

from tests.kernels.arrays import LANES, assert_same, padded, placed, sentinels

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # on Arm, NumPy warns of the signalling NaNs

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


def test_every_float16_widens_exactly(probes):
    out = np.zeros((3, 2**16), np.float32)
    probes.widen(EVERY_HALF[None], np.float32([9]), np.float32([9]), out)
    assert_same(out[::2], EVERY_HALF.astype(np.float32))


def test_every_float16_sorts_like_its_value_with_nan_on_top(probes):
    probes.sortable(EVERY_HALF, out := np.zeros((2, 2**16), np.float16))
    keys, restored = out.view(np.uint16)
    np.testing.assert_array_equal(restored, EVERY_HALF.view(np.uint16))
    np.testing.assert_array_equal(EVERY_HALF[keys.argsort()].astype(np.float32), np.sort(EVERY_HALF.astype(np.float32)))


@pytest.mark.parametrize("per_column", [False, True], ids=["one scale", "per column"])
@pytest.mark.parametrize("stored", [np.int8, np.uint8, np.int16, np.float16, np.float32])
def test_rows_and_columns_of_any_length_and_alignment(probes, stored, per_column):
    rng = np.random.default_rng(0)
    for length in range(1, 2 * LANES + 2):
        values = np.frombuffer(rng.bytes(length * length * np.dtype(stored).itemsize), stored).reshape(length, length)
        scales, zero_points = rng.uniform(-9, 9, (2, length if per_column else 1)).astype(np.float32)
        real = values.astype(np.float32) if values.dtype.kind == "f" else (values - zero_points) * scales
        expected = sentinels((3, 4 * LANES), np.float32)
        for row, line in zip(expected, (padded(real[0]), padded(real[:, -1]), real[0]), strict=True):
            row[: len(line)] = line
        for offset in (0, 1, 2, 3, 31 + length):
            for given in (placed(values, offset), placed(values.T, offset).T, placed(values, offset, -2)):
                out = sentinels(expected.shape, np.float32)
                probes.widen(given, placed(scales, 4), placed(zero_points, 8), out)
                assert_same(out, expected, f"{length} at {offset}")
