"""The disk cache of compiled kernels: one file for each, safe against edits, damage, races and read-only installs.

Numba's own watches only a kernel's own source file, has no lock on its index, and will not even read a
directory that it cannot write.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.misc.appdirs import user_cache_dir

from boxcull.errors import InputError
from boxcull.saving import whole_file

_SOURCES = Path(__file__).parent
_DIGEST_LENGTH = 16


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=_DIGEST_LENGTH // 2).hexdigest()


@functools.cache
def _source_digest() -> str:
    return _digest(b"".join(path.read_bytes() for path in sorted(_SOURCES.glob("*.py"))))


@functools.cache
def _build_digest() -> str:
    machine = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.implementation.cache_tag, numba.__version__, np.__version__
    return _digest(repr((machine, versions, numba.config.BOUNDSCHECK)).encode())


def directories() -> list[Path]:
    """Where entries are looked for; they are saved in the first that can be written. Entries are pickles, so
    none is a shared temporary directory.
    """
    install = f"boxcull-{_digest(os.fsencode(_SOURCES))}"
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, install)]
    return [_SOURCES / "__pycache__", Path(user_cache_dir("numba", appauthor=False), install)]


def _file_name(name: str) -> str:
    return f"{name}.{_build_digest()}.{_source_digest()}.kernel"


def load(name: str) -> Any:
    """The compiled kernel of that name, or None."""
    for directory in directories():
        with contextlib.suppress(OSError):
            entry = (directory / _file_name(name)).read_bytes()
            checksum, payload = entry[:_DIGEST_LENGTH], entry[_DIGEST_LENGTH:]
            if checksum == _digest(payload).encode():  # damaged machine code would crash the process
                rtsys.initialize(cpu_target.target_context)
                return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload))
    return None


def save(name: str, compiled: Any) -> None:
    """Keep a compiled kernel if some directory will take it, and clear out those of other sources."""
    payload = serialize.dumps(compiled._replace(type_annotation="")._reduce())
    for directory in directories():
        with contextlib.suppress(InputError, OSError):
            with whole_file(directory / _file_name(name)) as draft:
                draft.write_bytes(_digest(payload).encode() + payload)
            for path in directory.glob("*.kernel"):
                if _source_digest() not in path.name:
                    path.unlink(missing_ok=True)
            return


def home(name: str) -> Path | None:
    """The directory that holds the kernel of that name."""
    return next((directory for directory in directories() if os.access(directory / _file_name(name), os.R_OK)), None)
