"""Spreading a batch over a small pool of threads."""

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from boxcull._checks import options
from boxcull._engine.hooks import helping
from boxcull.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 256

BYTES_WORTH_A_THREAD = 2 << 20

_RUN_BYTES = 8 << 20  # so that threads whose images are quick can take more of them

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


def _wait_for(future: "Future[None]") -> None:
    from concurrent.futures import wait

    while not future.done():
        wait([future], timeout=0.2)  # on Windows a wait with no timeout is deaf to Ctrl-C
    future.result()


def spread(work: Callable[[Item], Result], items: Sequence[Item], threads: int) -> list[Result]:
    """`[work(item) for item in items]` on up to `threads` threads, this one included.

    If several items are bad input, the error is that of the first, as it would be on one thread. Any other error, such
    as that of a signal handler, ends all work at once.
    """
    results: list[Any] = [None] * len(items)
    errors: dict[int, InputError] = {}
    pending = list(reversed(range(len(items))))

    def take_items() -> None:
        while True:
            try:
                slot = pending.pop()
            except IndexError:
                return
            try:
                results[slot] = work(items[slot])
            except InputError as error:
                errors[slot] = error
                pending.clear()

    def help_out() -> None:
        helping.stop = stop
        take_items()

    stop = threading.Event()
    try:
        helpers = [_submit(help_out) for _ in range(min(threads, len(items)) - 1)]
        take_items()
        for helper in helpers:
            if helper is not None and not helper.cancel():
                _wait_for(helper)
    finally:  # whatever ends the wait ends the helpers too
        stop.set()
        pending.clear()
    if errors:
        raise errors[min(errors)]
    return results


def spread_batch(work: Callable[[tuple[int, int]], Result], count: int, size: int) -> list[Result]:
    """`work` on (first, end) of runs of `count` images, on as many threads as reading `size` bytes is worth."""
    workers = min(get_num_threads(), size // BYTES_WORTH_A_THREAD + 1)
    runs = max(min(count, workers * (size // (workers * _RUN_BYTES) + 1)), 1)
    return spread(work, [(i * count // runs, (i + 1) * count // runs) for i in range(runs)], workers)
