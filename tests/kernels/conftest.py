import importlib.machinery
import importlib.util
import os
from pathlib import Path

import pytest

from tests.engine import isolated
from tests.kernels import compiler


@pytest.fixture(scope="session")
def probe_folder():
    if compiler.PREBUILT_PROBES:
        return Path(compiler.PREBUILT_PROBES)
    compiler.require()
    (folder := isolated.ROOT / "build" / "probes").mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        if os.name != "nt":  # the first of xdist's workers compiles, and the others find its cache
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX)
        folder /= os.environ.get("PYTEST_XDIST_WORKER", "main")  # Windows cannot replace a module that is loaded
        ended = isolated.python("-m", "tests.kernels.probes", "--out", folder)
    assert ended.returncode == 0, ended.stderr
    return folder


@pytest.fixture(scope="session", params=isolated.LEVELS)
def probes(request, probe_folder):
    """The entries of tests/kernels/probes.py, for each instruction set that this processor runs."""
    spec = importlib.machinery.PathFinder.find_spec(name := f"probes_{request.param}", [str(probe_folder)])
    assert spec, f"{probe_folder} has no {name} for this platform"
    return importlib.util.module_from_spec(spec)
