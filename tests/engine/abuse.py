"""Calling native functions directly, with arguments that the input gate would never pass.

For a longer run: python -c "from tests.engine.abuse import fuzz; fuzz(seed=1, mixtures=5000)"
"""

import copy
import functools
import random

import numpy as np

from boxcull._engine.code import native
from tests.engine import workloads

REFUSALS = TypeError, ValueError, OverflowError, MemoryError  # an InputError is a ValueError

# Between the small ones and the extremes lie requests that are valid, but for gigabytes.
_INTEGERS = -(2**63), -(2**31), -1, 0, 1, 2, 3, 4, 17, 2**31 - 1, 2**32, 2**63 - 1
_FLOATS = np.nan, np.inf, -np.inf, 0.0, -1.0, 1.0, 0.3, 5e-324, 1e-42, 3e38, -3e38, 1.7e308
_JUNK = None, "text", 2**64, (), [1], np.zeros(3)
_DTYPES = "?", "i1", "u1", "i2", "u2", "i4", "i8", "f2", "f4", "f8", "g", "c8", "O", "U1"
_VAST = 2**40


class _Subclass(np.ndarray):
    pass


def _unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def _filled(array, value, step):
    changed = array.copy()
    changed.reshape(-1)[::step] = np.array(value).astype(array.dtype)
    return changed


def _with_cell(array, at, value):
    changed = array.copy()
    changed.flat[at] = value
    return changed


def _other_arrays(array, may_be_vast):
    yield from (array.astype(dtype) for dtype in (*_DTYPES, array.dtype.newbyteorder()))
    yield from (array[None], array[..., None], array.ravel(), array.T, np.zeros((), array.dtype))
    yield from (array[(None,) * 5], array.view(_Subclass), _unaligned(array), np.asfortranarray(array))
    yield np.broadcast_to(array.copy(), array.shape)  # read-only
    for axis, size in enumerate(array.shape):
        yield from (np.flip(array, axis), array.repeat(2, axis)[(slice(None),) * axis + (slice(None, None, 2),)])
        if size:
            yield from (array.take(range(other), axis, mode="wrap") for other in (0, 1, size - 1, size + 1, 70))
            for other in (size, _VAST) if may_be_vast else (size,):
                shape = (*array.shape[:axis], other, *array.shape[axis + 1 :])
                yield np.broadcast_to(array.take([0], axis), shape)
    for value in _FLOATS if array.dtype.kind == "f" else _INTEGERS:
        yield from (_filled(array, value, step) for step in (1, 7))
    if array.dtype == np.int64 and array.ndim == 2:  # a plan's table
        yield from (_with_cell(array, at, value) for at in range(array.size) for value in _INTEGERS)


def _changes(value, path, arrays, may_be_vast):
    """Each place within `value`, with the things to put there."""
    if isinstance(value, np.ndarray):
        yield path, [*_other_arrays(value, may_be_vast), *arrays, *_JUNK]  # among `arrays`, an output meets its inputs
    elif isinstance(value, tuple):
        yield path, [value[:-1], value + value[-1:], list(value), *_JUNK]
        for at, part in enumerate(value):
            yield from _changes(part, (*path, at), arrays, may_be_vast)
    elif isinstance(value, list):
        last = value[-1]
        items = [*_FLOATS, *_INTEGERS, 10**400, *_JUNK]
        items += [last[:-1], last * 2, *([*last[:-1], item] for item in items)] if isinstance(last, list) else []
        yield path, [value[:-1], value * 2, tuple(value), *([*value[:-1], item] for item in items), *_JUNK]
    else:
        yield path, [*(_FLOATS if isinstance(value, float) else (0, 1) if type(value) is bool else _INTEGERS), *_JUNK]


def arrays_in(value):
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [value] if isinstance(value, np.ndarray) else []


def _replaced(whole, path, part):
    if not path:
        return part
    at = path[0]
    if not isinstance(whole, tuple) or at >= len(whole):  # an earlier change has done away with the place
        return whole
    return (*whole[:at], _replaced(whole[at], path[1:], part), *whole[at + 1 :])


def _is_answered(entry, arguments, changes):
    try:
        entry(*functools.reduce(lambda whole, change: _replaced(whole, *change), changes, arguments))
    except REFUSALS:
        return False
    except BaseException as error:
        error.add_note(f"after the changes {changes}")
        raise
    return True


def fuzz(seed=0, mixtures=300, side=5, dtype="float32"):
    """Make every change on its own, and then mixtures of those that were let through."""
    rng = random.Random(seed)
    for title, call in workloads.every(side, np.dtype(dtype)).items():
        for name, given in workloads.native_calls(call).items():
            print(f"{name}, from {title}", flush=True)
            entry, arguments = getattr(native, name), copy.deepcopy(given)  # an input may be written to
            for wrong_count in ((), arguments[:-1], (*arguments, 0)):
                assert not _is_answered(entry, wrong_count, [])
            with np.errstate(all="ignore"):  # `link` takes any number of pairs, and would work through them all
                _, *places = _changes(arguments, (), arrays_in(arguments), may_be_vast=name != "link")
            accepted = {
                path: [part for part in parts if _is_answered(entry, arguments, [(path, part)])]
                for path, parts in places
            }
            paths = [path for path, parts in accepted.items() if parts]
            for _ in range(mixtures):
                chosen = rng.choices(paths, k=rng.randint(2, 2 + len(paths) // 6))
                _is_answered(entry, arguments, [(path, rng.choice(accepted[path])) for path in chosen])
