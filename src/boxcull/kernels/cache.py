"""Numba's disk cache, made safe against edits, damage, races and read-only installs."""

import contextlib
import functools
import hashlib
import pickle
import zlib
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.registry import cpu_target


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()


@functools.cache
def source_digest() -> str:
    """Numba only watches a kernel's own file, so a change to a callee would leave stale code running."""
    return _digest(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def entry_name(kernel_name: str, variant: str) -> str:
    """A name that no other signature, processor or source shares: Numba's cache index has no lock."""
    machine = cpu_target.target_context.codegen().magic_tuple()
    build = _digest(repr((machine, numba.__version__, numba.config.BOUNDSCHECK)).encode())
    return f"{kernel_name}_{variant}_{build}_{source_digest()}"


class _CheckedEntry(caching.CompileResultCacheImpl):
    """Adds a checksum: damaged machine code can unpickle cleanly and then crash the process."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        payload = serialize.dumps(super().reduce(result))
        return zlib.crc32(payload), payload

    def rebuild(self, target_context: Any, entry: tuple[int, bytes]) -> Any:
        checksum, payload = entry
        if zlib.crc32(payload) != checksum:
            raise ValueError("damaged cache entry")
        return super().rebuild(target_context, pickle.loads(payload))


class _ForgivingCache(caching.FunctionCache):
    """Treats an entry that cannot be read as a miss, and one that cannot be written as no loss."""

    _impl_class = _CheckedEntry

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(signature, target_context)
        except Exception:  # unpickling damaged bytes can raise anything
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError):
            self.flush()  # saving reads the index, which may be the damaged part
            super().save_overload(signature, result)
            self._remove_outdated()

    def _remove_outdated(self) -> None:
        for path in Path(self.cache_path).glob("*.nb[ic]"):
            if source_digest() not in path.name:
                path.unlink(missing_ok=True)


def attach(dispatcher: Any) -> None:
    """Give `dispatcher` a disk cache, if there is a directory to hold one."""
    with contextlib.suppress(RuntimeError):  # Numba's way to say that no directory is writable
        dispatcher._cache = _ForgivingCache(dispatcher.py_func)
