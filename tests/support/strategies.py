"""Hypothesis strategies. Tests draw a seed and a few settings, and make their arrays from those."""

import numpy as np
from hypothesis import strategies as st

from tests.support import scenes

seeds = st.integers(0, 2**32 - 1)
kinds = st.sampled_from(list(scenes.KINDS))
reals = st.sampled_from([np.float32, np.float64])
thresholds = st.sampled_from([0, 0.1, 0.25, 0.3, 0.5, 0.7, 0.95, 1]) | st.floats(0, 1)
score_levels = st.sampled_from([None, 1, 4, 50])
limits = st.none() | st.sampled_from([0, 1, 5, 30, 300])
sizes = st.integers(0, 70) | st.integers(300, 2500)  # below and above the size at which the grid takes over


def rearranged(array, how):
    """The same values with other strides."""
    if how == "transposed":
        return np.asfortranarray(array)
    if how == "reversed":
        return np.flip(np.flip(array).copy())
    if how == "sliced":
        return np.repeat(array, 2, axis=-1)[..., ::2]
    if how == "unaligned":
        return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    if how == "swapped":
        return array.astype(array.dtype.newbyteorder())
    if how == "class-major" and array.ndim >= 3:
        return array.swapaxes(-1, -2).copy().swapaxes(-1, -2)
    return array


arrangements = st.sampled_from(["packed", "class-major", "transposed", "reversed", "sliced", "unaligned", "swapped"])
tree_sizes = st.integers(0, 70) | st.integers(250, 600)  # trees of one, two and three levels
class_counts = st.sampled_from([1, 3, 40])


def labels_for(scores, classes):
    return np.random.default_rng(len(scores)).integers(0, classes, len(scores))
