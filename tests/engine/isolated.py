"""Running a check in a process of its own, where a crash or a hang fails one test and no more."""

import os
import subprocess
import sys
from pathlib import Path

from boxcull._engine.code import processor

LEVELS = ["baseline", "avx2", "avx512"][: processor.best_level() + 1]  # those that this processor runs
ROOT = Path(__file__).parents[2]
_HANG = 600  # seconds; far more than any check needs, even under an emulator


def python(*arguments, **environment):
    command = [sys.executable, "-X", "faulthandler", *arguments]
    variables = os.environ | {"PYTHONIOENCODING": "utf-8"} | environment
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, encoding="utf-8", timeout=_HANG)


def output_of(check, *arguments, **environment):
    """What a module's function prints. It must end without an error."""
    ended = python(
        "-c", f"from {check.__module__} import {check.__name__} as check; check(*{arguments})", **environment
    )
    assert ended.returncode == 0, f"exit status {ended.returncode}\n{ended.stdout[-500:]}\n{ended.stderr[-4000:]}"
    return ended.stdout
