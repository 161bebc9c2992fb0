"""Reading CSV, as programs and spreadsheets save it."""

import collections
import csv
import functools
import json
import operator
import re
from collections.abc import Sequence
from typing import Any

from boxcull.errors import InputError
from boxcull.files import cells, fields
from boxcull.files.paths import MAX_BYTES, PathLike, read_lines
from boxcull.files.table import Record, Table, as_key, first_row

_SEPARATORS = ",;\t|"
_LINES_BEFORE_HEADER = 50
_MAY_HOLD_FORMULA = re.compile(r"[-+=@](?<![\w./].)")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
_ROUNDED_ID = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+", re.IGNORECASE)


def _find_header(lines: Sequence[str], hints: fields.Hints) -> tuple[int, str]:
    """The header's line and separator. If no line names a score, the widest one is taken, for the message."""
    tries = {
        (at, separator): [name.strip() for name in next(cells.reader([line], separator, strict=False))]
        for at, line in enumerate(lines[:_LINES_BEFORE_HEADER])
        for separator in _SEPARATORS
    }
    return max(tries, key=lambda at: (fields.is_header(tries[at], hints), sum(map(bool, tries[at]))))


class CsvTable(Table):
    format = "csv"

    def __init__(self, path: PathLike, hints: fields.Hints) -> None:
        csv.field_size_limit(MAX_BYTES - 1)  # a mask's outline is longer than the default
        self.path, self._lines = path, read_lines(path)
        if not any(map(str.strip, self._lines)):
            raise InputError(f"{path} must start with the names of its columns, got an empty file")
        first, self.separator = _find_header(self._lines, hints)
        self._rows: list[list[str]] = []
        self._starts: list[int] = []
        self._read_rows(first)
        if self._rows and _TOTAL.fullmatch(self._rows[-1][0]):
            raise InputError(f"{self.place(-1)}: a row must be a detection, got totals. Delete this row")

        names = [cells.unguarded(name.strip()) or f"column {at + 1}" for at, name in enumerate(self.header)]
        self._positions = {
            name: at for at, name in enumerate(names) if self.header[at].strip() or any(row[at] for row in self._rows)
        }
        self.fields = fields.recognise(list(self._positions), hints, path)
        if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
            raise InputError(f"{path}, line {first + 1}: each column must have its own name, got {repeated[0]!r} twice")
        self._numeric = (self.fields.roles["score"], *(self.fields.box if len(self.fields.box) == 4 else ()))
        self._identifying = [self.fields.roles.get(role) for role in (*fields.IMAGE_ROLES, *fields.CLASS_ROLES)]

    def _read_rows(self, first: int) -> None:
        reader, start = cells.reader(self._lines[first:], self.separator), first
        try:
            self.header: list[str] = next(reader)
            width, start = len(self.header), first + reader.line_num
            for row in reader:
                if any(row) and row != self.header:  # files that were joined repeat it
                    self._starts.append(start)
                    self._rows.append(row if len(row) == width else self._fitted(row))
                start = first + reader.line_num
        except csv.Error as error:
            raise InputError(f"{self.path}, line {start + 1}: the quotes do not pair up ({error})") from None

    def _fitted(self, row: list[str]) -> list[str]:
        """Only empty cells may be extra, and only unnamed ones missing: any other gap may have shifted the rest."""
        width = len(self.header)
        if any(map(str.strip, row[width:] + self.header[len(row) :])):
            raise InputError(f"{self.place(-1)}: a row must have {width} cells, as the header has; got {len(row)}")
        return (row + [""] * width)[:width]

    def __len__(self) -> int:
        return len(self._rows)

    def _cells(self, name: str) -> list[str]:
        return list(map(operator.itemgetter(self._positions[name]), self._rows))

    def column(self, name: str) -> list[Any]:
        texts = self._cells(name)
        if name in self._numeric:
            return [text.replace(",", ".") for text in texts] if self._has_decimal_commas else texts
        if name in self.fields.box:
            return [_parsed(text, text) for text in texts]
        plain = {text: cells.unguarded(text) for text in set(texts)}
        if name in self._identifying and any(map(_ROUNDED_ID.fullmatch, plain)):
            row = first_row(texts, _ROUNDED_ID.fullmatch)
            raise self.refusal(row, name, "written in full, not rounded by a spreadsheet", texts[row])
        return list(map(plain.__getitem__, texts))

    @functools.cached_property
    def _has_decimal_commas(self) -> bool:
        """Whether 0,5 is a half. Commas that may also mark thousands are refused."""
        columns = {name: self._cells(name) for name in self._numeric}
        together = " ".join(map(" ".join, columns.values()))
        if "," not in together:
            return False
        if "." not in together and not all(
            _MAY_BE_THOUSANDS.fullmatch(text) for text in together.split() if "," in text
        ):
            return True
        _, row, name = min(
            (not _MAY_BE_THOUSANDS.match(text), row, name)
            for name, texts in columns.items()
            for row, text in enumerate(texts)
            if "," in text
        )
        expected = "a number with the same decimal mark as all others, and no mark for thousands"
        raise self.refusal(row, name, expected, columns[name][row])

    def records(self, rows: Sequence[int]) -> list[Record]:
        columns = [self._typed(name, rows) for name in self._positions]
        return [
            {name: value for name, value in zip(self._positions, row, strict=True) if value != ""}
            for row in zip(*columns, strict=True)
        ]

    def _typed(self, name: str, rows: Sequence[int]) -> list[Any]:
        """CSV has no types. A column holds numbers or lists if all its cells are spelled as JSON spells them."""
        column = self.column(name)
        values = [column[row] for row in rows]
        if name in self._numeric:
            return [int(text) if text.removeprefix("-").isdecimal() else float(text) for text in values]
        if name in self.fields.box or name in (self.fields.roles.get("image"), self.fields.roles.get("class_name")):
            return values
        if name in self._identifying:
            ids = {text: key for text in set(values) if type(key := as_key(text)) is int}
            return [ids.get(text, text) for text in values]
        parsed: dict[str, Any] = {"": ""}
        for text in set(column) - {""}:
            parsed[text] = value = _parsed(text, None)
            if value is None or type(value) is str or (type(value) in (int, float) and repr(value) != text):
                return values
        return [parsed[text] for text in values]

    def texts(self, rows: Sequence[int], separator: str | None = None) -> list[str]:
        """With formulas guarded, and with `separator` between the cells."""
        separator = separator or self.separator
        texts = []
        for row in rows:
            line = self._lines[self._starts[row]].rstrip("\r\n")
            if separator != self.separator or '"' in line or _MAY_HOLD_FORMULA.search(line):
                line = cells.line(map(cells.unguarded, self._rows[row]), separator)
            texts.append(line)
        return texts

    def place(self, row: int) -> str:
        return f"{self.path}, line {self._starts[row] + 1}"


def _parsed(text: str, otherwise: Any) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return otherwise
