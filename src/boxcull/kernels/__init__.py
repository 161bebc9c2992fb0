"""The only code that imports Numba. A module here loads on first use, so `import boxcull` stays quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from boxcull.kernels import (  # noqa: F401
        bitmasks,
        cache,
        claim,
        classwise,
        columns,
        decay,
        decode,
        fusion,
        gather,
        greedy,
        jit,
        masks,
        overlap,
        peaks,
        quads,
        resize,
        seams,
        select,
        tree,
    )


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
