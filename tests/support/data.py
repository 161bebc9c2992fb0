"""Real models, their outputs, photos and public test vectors, which are kept outside the project."""

import functools
import json
import os
from pathlib import Path

import numpy as np
import pytest

import boxcull as bc

ROOT = Path(os.environ.get("BOXCULL_TEST_DATA", Path(__file__).parents[3] / "shared" / "data"))


def path(relative):
    if not (ROOT / relative).exists():
        pytest.skip(f"no {relative} in the test data (set BOXCULL_TEST_DATA)")
    return ROOT / relative


@functools.cache
def recording(name):
    """The arrays of `heads/<name>.npz`."""
    with np.load(path(f"heads/{name}.npz")) as arrays:
        return {**arrays, "attrs": json.loads(str(arrays["attrs"]))}


def quantized(arrays, key, images=slice(None)):
    return bc.Quantized(arrays[key][images], arrays[f"{key}_scale"].item(), arrays[f"{key}_zero_point"].item())


def _tensor(entry):
    values = np.array(entry["data"], entry["dtype"]).reshape(entry["shape"])
    return bc.Quantized(values, entry["scale"], entry["zero_point"]) if "scale" in entry else values


class Vector:
    """One public test case."""

    def __init__(self, case):
        self.op, self.attributes, self._case = case["op"], case["attributes"], case
        self.inputs = {name: _tensor(entry) for name, entry in case["inputs"].items()}
        self.fails = case["expected"].get("error") is True

    def expected(self, name):
        return _tensor(self._case["expected"][name])

    def check(self, **outputs):
        assert set(outputs) == set(self._case["expected"])
        for name, actual in outputs.items():
            expected = self.expected(name)
            if "Only the first num_detections rows" in self._case.get("note", "") and actual.ndim > 1:
                actual = actual[:, : expected.shape[1]]
            assert actual.shape == expected.shape, name
            tolerance = {"rtol": 0, **self._case["tolerance"].get(name, {})}
            np.testing.assert_allclose(actual, expected, **tolerance, err_msg=name)


def each_vector(*ops):
    """Parametrise a test's `vector` over the public cases of some operators."""
    files = sorted((ROOT / "vectors").glob("*.json"))
    cases = [case for file in files for case in json.loads(file.read_text()) if case["op"] in ops]
    absent = pytest.param(None, marks=pytest.mark.skip(reason="no vectors in the test data (set BOXCULL_TEST_DATA)"))
    return pytest.mark.parametrize(
        "vector", [pytest.param(Vector(case), id=case["name"]) for case in cases] or [absent]
    )
