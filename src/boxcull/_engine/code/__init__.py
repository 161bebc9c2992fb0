"""The machine code, in one extension module for each instruction set. `native` is the best that this processor runs."""

import os
from typing import Any

from boxcull.errors import InputError

_LEVELS = "baseline", "avx2", "avx512"


def _load() -> Any:
    """The imports are spelled out, so that tools such as PyInstaller find them."""
    highest = os.environ.get("BOXCULL_CPU", "").strip().lower() or _LEVELS[-1]
    if highest not in _LEVELS:
        raise InputError(f"BOXCULL_CPU must be one of {', '.join(_LEVELS)}, got {os.environ['BOXCULL_CPU']!r}")
    import boxcull._engine.hooks  # noqa: F401

    try:
        import boxcull._engine.code.processor as processor
    except ModuleNotFoundError:
        raise ImportError("boxcull's machine code has not been built. In a clone, run: pip install .") from None
    level = _LEVELS[min(processor.best_level(), _LEVELS.index(highest))]
    if level == "avx512":
        import boxcull._engine.code.avx512 as module
    elif level == "avx2":
        import boxcull._engine.code.avx2 as module
    else:
        import boxcull._engine.code.baseline as module
    return module


native = _load()


def instruction_set() -> str:
    """The machine code in use: "avx512", "avx2" or "baseline", which on Arm is NEON. BOXCULL_CPU can lower it."""
    return native.__name__.rpartition(".")[2]
