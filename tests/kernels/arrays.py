"""Arrays for the probes."""

import numpy as np

LANES = 16
REALS = [np.float32, np.float64]
SENTINEL = 0x5A


def placed(values, offset, step=1):
    """A copy that starts `offset` bytes past a cache line, with sentinels before, between and after its values."""
    room = np.full(abs(step) * values.nbytes + 1024, SENTINEL, np.uint8)
    start = 256 + -room.ctypes.data % 64 + offset
    spread = room[start : start + abs(step) * values.nbytes].view(values.dtype)
    copy = spread.reshape(*values.shape[:-1], -1)[..., ::step]
    copy[...] = values
    return copy


def sentinels(shape, dtype):
    return np.full((*shape[:-1], shape[-1] * np.dtype(dtype).itemsize), SENTINEL, np.uint8).view(dtype)


def padded(line):
    """To whole vectors, by repeating the last value."""
    return np.pad(line, (0, -len(line) % LANES), "edge")


def assert_same(actual, expected, name=""):
    """Bit for bit, but for the kind of NaN."""
    expected = np.broadcast_to(expected, actual.shape).astype(actual.dtype)
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    same |= (actual != actual) & (expected != expected)
    assert same.all(), f"{name}: got {actual[~same][:5]} for {expected[~same][:5]}"
