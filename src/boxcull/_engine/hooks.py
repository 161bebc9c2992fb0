"""What the machine code looks up in Python when it loads: NumPy's C interface, and the two functions that it calls."""

import _thread
import sys
from typing import NoReturn

import numpy as np

from boxcull._engine.problems import error_for

ARRAY_API = sys.modules[f"numpy.{'core' if np.__version__.startswith('1.') else '_core'}._multiarray_umath"]._ARRAY_API

SCALAR_TYPES = np.float32, np.float64, np.int32, np.int64  # that lists may hold
NOTHING = None  # a data symbol of Python's own would need another kind of import on Windows

#: While a thread helps with a batch, its `is_over()` tells whether the caller has given the batch up.
helping = _thread._local()  # `threading.local`, whose module takes a tenth of our start-up


class Abandoned(Exception):
    """Ends a helper's native call, whose result nobody waits for any more."""


def on_pause() -> None:
    """A long call comes here some dozen times a second."""
    if hasattr(helping, "is_over") and helping.is_over():
        raise Abandoned


def on_problem(problem: int, image: int, row: int, can_drop: int, values: np.ndarray) -> NoReturn:
    raise error_for(problem, image, row, bool(can_drop), values)
