"""Compiling ahead of time."""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from boxcull import kernels


def all_variants() -> list[tuple[Any, Any]]:
    """Every kernel, with the key of each of its variants."""
    modules = [
        importlib.import_module(f"{kernels.__name__}.{found.name}") for found in pkgutil.iter_modules(kernels.__path__)
    ]
    found = {
        id(value): value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, kernels.jit.Kernel)
    }
    return [(kernel, key) for kernel in found.values() for key in kernel.keys_of_all_variants()]


def warmup(progress: Callable[[int, int], object] | None = None) -> Path | None:
    """Compile, or load from the disk cache, every kernel for every input type, so that no later call waits.

    With a cold cache this takes about a minute. `progress` is told how many kernels are ready, and of how many.

    Returns:
        The directory that holds the cache, or None if none could be written.
    """
    variants = all_variants()
    for done, (kernel, key) in enumerate(variants, 1):
        kernel[key]
        if progress:
            progress(done, len(variants))
    homes = [kernels.cache.home(kernel.name(key)) for kernel, key in variants]
    return homes[-1] if all(homes) else None
