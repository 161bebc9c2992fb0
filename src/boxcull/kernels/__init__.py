"""The only code that imports Numba. A module here loads on first use, so `import boxcull` stays quick."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from boxcull.kernels import columns, decode, gather, greedy, overlap, peaks, select

__all__ = ["columns", "decode", "gather", "greedy", "overlap", "peaks", "select"]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
