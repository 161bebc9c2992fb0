"""The threads: batches spread over a small pool, and long calls stay open to Ctrl-C."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from boxcull import options

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256
#: The stop flag of a call that nothing will interrupt.
NEVER_STOP = np.zeros(1, np.uint8)
#: Up to this many boxes, even a quadratic worst case ends within about a second.
LONG_CALL_BOXES = 100_000

_CHUNK_BYTES = 8 << 20  # of scores at a time, so that the second look finds them in the cache
_BYTES_WORTH_A_THREAD = 2 << 20

_requested: int | None = None
_pool: "ThreadPoolExecutor | None" = None


def set_num_threads(count: int | None) -> None:
    """Let one call use at most `count` threads. None restores the default: one for each usable core."""
    global _requested
    _requested = None if count is None else options.whole("count", count, 1, MOST_THREADS)


def get_num_threads() -> int:
    """How many threads one call may use."""
    if _requested:
        return _requested
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


def _forget_pool() -> None:
    global _pool
    _pool = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)  # a child inherits the pool, but none of its threads


def _submit(work: Callable[..., Any], *arguments: Any) -> Any:
    """A future, or None once the interpreter is shutting down and starts no more threads."""
    global _pool
    try:
        if _pool is None:
            from concurrent.futures import ThreadPoolExecutor

            _pool = ThreadPoolExecutor(MOST_THREADS, "boxcull")  # it starts a thread only when none is idle
        return _pool.submit(work, *arguments)
    except RuntimeError:
        return None


def spread(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`[work(item) for item in items]` on up to `threads` threads, this one included.

    If several items fail, the error is that of the first, as it would be on one thread.
    """
    results: list[Any] = [None] * len(items)
    errors: dict[int, Exception] = {}
    pending = list(reversed(range(len(items))))

    def take_items() -> None:
        while True:
            try:
                slot = pending.pop()
            except IndexError:
                return
            try:
                results[slot] = work(items[slot])
            except Exception as error:
                errors[slot] = error
                pending.clear()

    helpers = [_submit(take_items) for _ in range(min(threads, len(items)) - 1)]
    try:
        take_items()
    finally:
        pending.clear()
    for helper in helpers:
        if helper is not None and not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return results


def spread_batch(work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    """`work` on runs of a batch's `count` images, on as many threads as reading `size` bytes is worth."""
    workers = min(get_num_threads(), size // _BYTES_WORTH_A_THREAD + 1)
    runs = min(count, workers * (size // (workers * _CHUNK_BYTES) + 1))
    return spread(work, [slice(i * count // runs, (i + 1) * count // runs) for i in range(runs)], workers)


def call(kernel: Callable[..., Result], may_be_long: bool, *arguments: Any) -> Result:
    """Call a kernel whose last argument is a stop flag; if it may be long, in such a way that Ctrl-C ends it.

    Python handles signals only on the main thread, and only between calls: so that thread just waits.
    """
    if not may_be_long:
        return kernel(*arguments, NEVER_STOP)
    stop = np.zeros(1, np.uint8)
    on_main = threading.current_thread() is threading.main_thread()
    future = _submit(kernel, *arguments, stop) if on_main else None
    if future is None:
        return kernel(*arguments, stop)
    try:
        while not future.done():
            try:
                future.exception(timeout=0.2)  # on Windows a wait with no timeout is deaf to Ctrl-C
            except TimeoutError:
                continue
        return future.result()
    finally:
        stop[0] = 1
