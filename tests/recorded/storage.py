"""A recording is compressed JSON: the runtime's version, and each case's arguments and answer."""

import json
import lzma
from pathlib import Path

import numpy as np

import boxcull as bc


def _path(name):
    return Path(__file__).with_name(f"{name}.json.xz")


def _encoded(value):
    if isinstance(value, bc.Quantized):
        return {"quantized": _encoded(value.values), "scale": value.scale, "zero_point": value.zero_point}
    if isinstance(value, np.ndarray):
        data = value.ravel().tolist()
        if value.dtype == np.float32:  # the shortest decimals that read back exactly take half the room
            data = [float(str(number)) for number in value.ravel()]
            np.testing.assert_array_equal(np.float32(data), value.ravel())
        return {"dtype": value.dtype.name, "shape": value.shape, "data": data}
    if isinstance(value, tuple):
        return {"tuple": [_encoded(item) for item in value]}
    if isinstance(value, list):
        return [_encoded(item) for item in value]
    if isinstance(value, dict):
        return {key: _encoded(item) for key, item in value.items()}
    return value


def _decoded(entry):
    if "quantized" in entry:
        return bc.Quantized(entry["quantized"], entry["scale"], entry["zero_point"])
    if "dtype" in entry:
        return np.array(entry["data"], entry["dtype"]).reshape(entry["shape"])
    return tuple(entry["tuple"]) if "tuple" in entry else entry


def save(name, runtime, cases):
    text = json.dumps({"runtime": runtime, "cases": _encoded(cases)}, separators=(",", ":"))
    _path(name).write_bytes(lzma.compress(text.encode(), preset=6 | lzma.PRESET_EXTREME))


def load(name):
    """The runtime's name and version, and a list of dictionaries with `arguments` and `answer`."""
    recording = json.loads(lzma.decompress(_path(name).read_bytes()), object_hook=_decoded)
    return recording["runtime"], recording["cases"]
