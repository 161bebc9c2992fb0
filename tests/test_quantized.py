import pickle

import numpy as np
import pytest

import boxcull as bc


def test_real_values():
    tensor = bc.Quantized(np.int8([102, -128]), 1 / 256, -128)
    assert np.asarray(tensor).tolist() == [0.8984375, 0]
    assert repr(pickle.loads(pickle.dumps(tensor))) == "Quantized(int8[2], scale=0.00390625, zero_point=-128)"


def test_a_scale_for_each_channel():
    values = np.uint8([[1, 2], [3, 4]])
    assert bc.Quantized(values, [1, 10], 1, axis=0).dequantize().tolist() == [[0, 1], [20, 30]]
    assert bc.Quantized(values, 2, [0, 2], axis=-1).dequantize().tolist() == [[2, 0], [6, 4]]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("Quantized values", {"values": np.ones((2, 3))}),
        *[("scale", {"scale": scale}) for scale in (0.0, -1, np.nan, np.inf, 1e-60, [1, 2], [], None)],
        ("scale", {"scale": [1, 2], "axis": 1}),
        *[("zero_point", {"zero_point": zero}) for zero in (-1, 256, 0.5, np.nan)],
        ("axis", {"axis": 2}),
    ],
)
def test_bad_arguments_are_named(name, changes):
    with pytest.raises(bc.InputError, match=f"^{name} must"):
        bc.Quantized(**{"values": np.ones((2, 3), np.uint8), "scale": 0.5, "zero_point": 0, **changes})
