"""Compile options, and the decorators that every kernel is written with."""

import gc
import inspect
import itertools
import logging
import os
import threading
from collections.abc import Callable
from typing import Any, TypeAlias, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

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


def _internal(**options: bool) -> Callable[[Callable[..., Any]], Any]:
    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**_OPTIONS, **options, no_cpython_wrapper=True, pipeline_class=LinkOnlyCompiler)(
            function
        )
        # Numba would compile once more for each constant that a caller passes.
        template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda arguments, keywords: template(
            tuple(map(types.unliteral, arguments)), keywords
        )
        return dispatcher

    return decorate


#: A small step that is merged into its caller. Counts no references, so it cannot allocate.
inline = _internal(_nrt=False, forceinline=True)
#: A loop over arrays that its caller owns. Counts no references, so it cannot allocate.
loop = _internal(_nrt=False)
#: A stage that allocates.
stage = _internal(_nrt=True)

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


# What the parameters of a kernel's `declare` stand for, by their names.
_REALS = ("float32", "float64")
_INTEGERS = ("int8", "uint8", "int16", "uint16")
_CHOICES = {
    "real": _REALS,
    "score": _REALS,
    "work": _REALS,
    "integer": _INTEGERS,
    "stored": (*_REALS, *_INTEGERS),
}

_compiling = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compiler that another thread is half way through
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


class Kernel(dict[Any, Callable[..., Any]]):
    """A function that Python calls: `kernel[dtypes](arguments)` compiles or loads a variant on first use.

    The call goes straight to the machine code, because Numba's dispatcher costs more than a small NMS
    and compiles anew for each layout. Nothing checks the arguments against the signature, so only
    the engine calls kernels, on arrays that passed the input gate.
    """

    def __init__(self, function: Any, declare: Callable[..., tuple[Any, ...]]) -> None:
        self._function = function
        self._declare = declare
        self._owners: list[Any] = []  # of the machine code

    def keys_of_all_variants(self) -> list[Any]:
        choices = (map(np.dtype, _CHOICES[name]) for name in inspect.signature(self._declare).parameters)
        return [dtypes[0] if len(dtypes) == 1 else dtypes for dtypes in itertools.product(*choices)]

    def name(self, key: Any) -> str:
        parts = self._function.__module__.rpartition(".")[2], self._function.__name__
        return "-".join([*parts, *(dtype.name for dtype in _dtypes(key))])

    def signature(self, key: Any) -> tuple[Any, ...]:
        return tuple(_numba_type(declared) for declared in self._declare(*_dtypes(key)))

    def compile(self, key: Any) -> Any:
        """A Numba dispatcher that holds this one variant, compiled afresh."""
        dispatcher = numba.njit(**_OPTIONS, nogil=True, _nrt=True)(self._function)
        collecting = gc.isenabled()
        gc.disable()  # the compiler makes so many objects that collecting them takes a tenth of its time
        try:
            dispatcher.compile(self.signature(key))
        finally:
            if collecting:
                gc.enable()
        return dispatcher

    def __missing__(self, key: Any) -> Callable[..., Any]:
        with _compiling, global_compiler_lock:
            if key not in self:
                compiled = cache.load(name := self.name(key))
                if compiled is None:
                    _log.info("compiling kernel %s", name)
                    self._owners.append(dispatcher := self.compile(key))
                    (compiled,) = dispatcher.overloads.values()
                    cache.save(name, compiled)
                self._owners.append(compiled)
                self[key] = compiled.entry_point
        return self[key]


def _dtypes(key: Any) -> tuple[np.dtype, ...]:
    return key if isinstance(key, tuple) else (key,)


def kernel(declare: Callable[..., tuple[Any, ...]]) -> Callable[[Callable[..., Any]], Kernel]:
    """Make a `Kernel`. `declare` maps a variant's dtypes to the types of the arguments."""
    return lambda function: Kernel(function, declare)
