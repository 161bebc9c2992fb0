import numpy as np
import pytest

from tests.kernels.arrays import placed, sentinels


def test_reads_and_copies_at_every_alignment(probes):
    source = placed(np.frombuffer(np.random.default_rng(0).bytes(200), np.uint8), 0)
    for at in range(64):
        target, expected = sentinels((2, 200), np.uint8)
        expected[9 : 9 + 2 * at] = source[at : 3 * at]
        narrow = source.view(np.int8)[at], source[at : at + 4].view(np.int32)[0], source[at + 1]
        facts = source.ctypes.data + at, *narrow, source.view(np.int64)[at // 8 + 1], ord("x")
        assert probes.addresses(source, at, target[9 : 9 + 2 * at]) == facts
        np.testing.assert_array_equal(target, expected)


def test_arrays_start_on_a_cache_line_and_never_overlap(probes):
    for count in (*range(20), *range(1500, 1560), *range(3020, 3080), 600_000):  # around the end of the stack's share
        numbers, address = probes.allocate(count, 1)
        assert np.array_equal(numbers, np.arange(count)), count
        assert address % 64 == 0


@pytest.mark.parametrize("shape", [(-1, 1), (2**58, 1), (2**61, 1), (2**32, 2**32), (2**62, -4)])
def test_an_impossible_size_is_a_memory_error(probes, shape):
    with pytest.raises(MemoryError):
        probes.allocate(*shape)
