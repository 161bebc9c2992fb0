"""Whether this machine can build. With prebuilt probes it is taken not to, and nothing imports the toolchain."""

import importlib.util
import os

import pytest

PREBUILT_PROBES = os.environ.get("BOXCULL_PROBES")
IS_PRESENT = not PREBUILT_PROBES and all(map(importlib.util.find_spec, ("numba", "ziglang")))


def require():
    if not IS_PRESENT:
        pytest.skip("needs the build's compiler (Numba and ziglang)", allow_module_level=True)
