"""CSV cells that a spreadsheet shows as text, and that read back unchanged."""

import csv
import functools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

# Text that a spreadsheet would run gets an apostrophe. So does text that looks as if it had been given one, which
# makes the step reversible. A signed number is no formula.
_NEEDS_GUARD = re.compile(r"(?![-+](?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)? *\Z)'*(?:[\t\r]|\s*[-+=@])")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n|]|^ ')


def cell(value: Any) -> str:
    """`value` as it is written between separators. Lists and objects are written as JSON."""
    if type(value) in (float, int):
        return repr(value)
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if _NEEDS_GUARD.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def column(values: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, values))
    return map(repr if types <= {float, int} else functools.cache(cell) if types == {str} else cell, values)


def line(values: Iterable[Any], separator: str) -> str:
    return separator.join(map(cell, values))


def reader(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def unguarded(text: str) -> str:
    """A cell's text, without the apostrophe that `cell` gave it."""
    return text[1:] if text[:1] == "'" and _NEEDS_GUARD.match(text, 1) else text
