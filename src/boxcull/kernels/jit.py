"""Compile options, and the decorators that every kernel is written with."""

import logging
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core import event

from boxcull.kernels import cache
from boxcull.kernels.linking import LinkOnlyCompiler

# Inside a kernel these stand for Numba's types, which mypy cannot follow.
Array: TypeAlias = Any
Integer: TypeAlias = Any  # of a width that matters, such as an unsigned index
Real: TypeAlias = Any  # float32 or float64, as the kernel's variant has it

if numba.config.DISABLE_JIT:
    raise RuntimeError("boxcull's kernels cannot run interpreted: unset NUMBA_DISABLE_JIT")

# fastmath would hide NaN and move overlaps across the threshold; Python's error model keeps loops scalar.
_OPTIONS = {"fastmath": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": LinkOnlyCompiler}

#: A small step that is merged into its caller. Counts no references, so it cannot allocate.
inline: Callable[[Callable[..., Any]], Any] = numba.njit(**_INTERNAL, _nrt=False, forceinline=True)
#: A loop over arrays that its caller owns. Counts no references, so it cannot allocate.
loop: Callable[[Callable[..., Any]], Any] = numba.njit(**_INTERNAL, _nrt=False)
#: A stage that allocates.
stage: Callable[[Callable[..., Any]], Any] = numba.njit(**_INTERNAL, _nrt=True)

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_log = logging.getLogger("boxcull.compile")


def strided(dtype: Any, ndim: int) -> Any:
    """The type of an input with any strides."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "A", readonly=True)


def packed(dtype: Any, ndim: int) -> Any:
    """The type of a C-contiguous input."""
    return strided(dtype, ndim).copy(layout="C")


def output(dtype: Any, ndim: int) -> Any:
    """The type of a C-contiguous array that the kernel writes."""
    return packed(dtype, ndim).copy(readonly=False)


def _numba_type(declared: Any) -> Any:
    if isinstance(declared, types.Type):
        return declared
    if declared in _SCALARS:
        return _SCALARS[declared]
    return types.NamedTuple([_SCALARS[field] for field in get_type_hints(declared).values()], declared)


def record(kind: Any, *fields: Any) -> Any:
    """The type of a named tuple whose fields are not all scalars."""
    return types.NamedTuple([_numba_type(field) for field in fields], kind)


class _Announcer(event.Listener):
    """Logs the first compilation that it sees, so that a load from the cache stays silent."""

    def __init__(self, name: str) -> None:
        self._pending = [name]

    def on_start(self, _: Any) -> None:
        if self._pending:
            _log.info("compiling kernel %s", self._pending.pop())

    def on_end(self, _: Any) -> None:
        pass


class Kernel(dict[Any, Callable[..., Any]]):
    """A function that Python calls: `kernel[dtypes](arguments)` compiles or loads a variant on first use.

    The call goes straight to the machine code, because Numba's dispatcher costs more than a small NMS
    and compiles anew for each layout. Nothing checks the arguments against the signature, so only
    the engine calls kernels, on arrays that passed the input gate.
    """

    def __init__(self, function: Any, declare: Callable[..., tuple[Any, ...]]) -> None:
        self._function = function
        self._declare = declare
        self._dispatchers: list[Any] = []  # they own the machine code
        self._lock = threading.Lock()

    def signature(self, *dtypes: Any) -> tuple[Any, ...]:
        return tuple(_numba_type(declared) for declared in self._declare(*dtypes))

    def dispatcher(self, *dtypes: Any) -> Any:
        """A dispatcher for one variant alone, as yet without a cache."""
        function = self._function
        variant = FunctionType(function.__code__, function.__globals__, function.__name__)
        variant.__qualname__ = cache.entry_name(function.__name__, "_".join(np.dtype(dtype).name for dtype in dtypes))
        return numba.njit(**_OPTIONS, nogil=True, _nrt=True)(variant)

    def __missing__(self, key: Any) -> Callable[..., Any]:
        dtypes = key if isinstance(key, tuple) else (key,)
        with self._lock:
            if key not in self:
                dispatcher = self.dispatcher(*dtypes)
                cache.attach(dispatcher)
                with event.install_listener("numba:compile", _Announcer(self._function.__name__)):
                    self[key] = dispatcher.compile(self.signature(*dtypes))
                self._dispatchers.append(dispatcher)
        return self[key]


def kernel(declare: Callable[..., tuple[Any, ...]]) -> Callable[[Callable[..., Any]], Kernel]:
    """Make a `Kernel`. `declare` maps a variant's dtypes to the types of the arguments."""
    return lambda function: Kernel(function, declare)
