"""What the reader of each format gives, and the checks that turn its columns into arrays."""

import abc
import contextlib
import itertools
import math
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from boxcull.errors import InputError
from boxcull.files.fields import Fields
from boxcull.files.paths import PathLike

Record: TypeAlias = dict[str, Any]

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})(\.0*)?")
_NUMBER_TYPES = {float, int, str}


class Table(abc.ABC):
    """The rows of a prediction file, each of which is one detection."""

    path: PathLike
    format: str
    fields: Fields

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def column(self, name: str) -> Sequence[Any]:
        """A field of every row, unchecked; None where a row lacks it."""

    @abc.abstractmethod
    def records(self, rows: Sequence[int]) -> list[Record]:
        """These rows with all their fields, as JSON would hold them. The caller may change them."""

    @abc.abstractmethod
    def texts(self, rows: Sequence[int]) -> list[str]:
        """These rows as the file spells them."""

    @abc.abstractmethod
    def place(self, row: int) -> str:
        """The file and line of a row, for messages."""

    def refusal(self, row: int, name: str, expected: str, value: Any) -> InputError:
        got = "nothing" if value is None or value == "" else repr(value)[:80]
        return InputError(f"{self.place(row)}: {name} must be {expected}, got {got}")

    def numbers(self, name: str) -> np.ndarray:
        """A column as finite float64."""
        values = self.column(name)
        if (numbers := _finite(values)) is None:
            row = first_row(values, lambda value: not is_finite(value))
            raise self.refusal(row, name, "a finite number", values[row])
        return numbers

    def number_lists(self, name: str, length: int) -> np.ndarray:
        """A column of lists as finite float64 [N, length]."""
        values = self.column(name)
        if set(map(type, values)) <= {list} and set(map(len, values)) <= {length}:
            numbers = _finite(list(itertools.chain.from_iterable(values)))
            if numbers is not None:
                return numbers.reshape(-1, length)
        row = first_row(values, lambda value: type(value) is not list or len(value) != length or _finite(value) is None)
        raise self.refusal(row, name, f"a list of {length} finite numbers", values[row])

    def keys(self, name: str) -> list[Hashable]:
        """A column of ids or names. 7, 7.0 and "7" are the same id."""
        values = self.column(name)
        if set(map(type, values)) <= _NUMBER_TYPES:
            keys = {value: as_key(value) for value in set(values)}
            if None not in keys.values():
                return list(map(keys.__getitem__, values))
        row = first_row(values, lambda value: as_key(value) is None)
        raise self.refusal(row, name, "a whole number or a name", values[row])


def first_row(values: Sequence[Any], test: Callable[[Any], Any]) -> int:
    return next(row for row, value in enumerate(values) if test(value))


def as_key(value: Any) -> int | str | None:
    """An id or a name in the form in which it is compared; None if it can be neither."""
    if type(value) is str:
        text = value.strip()
        return int(whole[1]) if (whole := _WHOLE.fullmatch(text)) else text or None
    return int(value) if type(value) is int or (type(value) is float and value.is_integer()) else None


def is_finite(value: Any) -> bool:
    try:
        return type(value) in _NUMBER_TYPES and math.isfinite(float(value))
    except (ValueError, OverflowError):
        return False


def _finite(values: Sequence[Any]) -> np.ndarray | None:
    if set(map(type, values)) <= _NUMBER_TYPES:
        with contextlib.suppress(ValueError, OverflowError):
            numbers = np.fromiter(map(float, values), np.float64, len(values))
            if np.isfinite(numbers).all():
                return numbers
    return None
