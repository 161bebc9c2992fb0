"""The bundled recording: a photo, and what a real detector's last layers gave for it."""

import io
from importlib import resources
from typing import NamedTuple

import numpy as np
from PIL import Image

from boxcull.quantized import Quantized


class Recording(NamedTuple):
    photo: Image.Image
    deltas: Quantized  # [1, 1917, 4] as y, x, h, w, against `anchors.ssd()`
    scores: Quantized  # [1, 1917, 91] probabilities, the background first
    class_names: list[str]
    credit: str


def load() -> Recording:
    """SSD MobileNet v1 on one photo. `data/README.md` beside this file says how it was made."""
    with np.load(io.BytesIO((resources.files("boxcull") / "data" / "sample.npz").read_bytes())) as arrays:
        deltas, scores = (Quantized(arrays[name], *arrays[f"{name}_affine"]) for name in ("deltas", "scores"))
        photo = Image.open(io.BytesIO(arrays["photo"].tobytes()))
        return Recording(photo, deltas, scores, arrays["class_names"].tolist(), str(arrays["credit"]))
