"""Reading COCO results and JSON Lines."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from boxcull.errors import InputError
from boxcull.files import fields
from boxcull.files.paths import PathLike, parse_json, read_lines, read_text
from boxcull.files.table import Record, Table, first_row

_BETWEEN_RECORDS = re.compile(r"\}\s*,\s*\{")
_LINE_BREAK = re.compile(r"[\r\n]\s*")  # never inside a JSON string
_DECODER = json.JSONDecoder()


class _JsonTable(Table):
    def __init__(self, path: PathLike, records: list[Any], hints: fields.Hints) -> None:
        self.path, self._records = path, records
        if not set(map(type, records)) <= {dict}:
            row = first_row(records, lambda record: type(record) is not dict)
            raise self.refusal(row, "a detection", "an object with a box and a score", records[row])
        names = list(dict.fromkeys(itertools.chain.from_iterable(records)))
        self.fields = (
            fields.recognise(names, hints, self.place(0) if len(self) == 1 else path) if records else fields.COCO
        )

    def __len__(self) -> int:
        return len(self._records)

    def column(self, name: str) -> list[Any]:
        return list(map(dict.get, self._records, itertools.repeat(name)))

    def records(self, rows: Sequence[int]) -> list[Record]:
        return [self._records[row].copy() for row in rows]


class CocoTable(_JsonTable):
    format = "coco"

    def __init__(self, path: PathLike, hints: fields.Hints) -> None:
        self._text = read_text(path)
        try:
            records = parse_json(self._text, path)
        except InputError as error:
            if re.match(r"\s*\{.*\}\s*\n\s*\{", self._text):
                raise InputError(f"{error}. For a record on each line, give --input-format jsonl") from None
            raise
        if not isinstance(records, list):
            got = f"an object with {', '.join(records)[:80]}" if isinstance(records, dict) else repr(records)[:80]
            raise InputError(f"{path} must hold COCO results, which are a list of detections; got {got}")
        super().__init__(path, records, hints)

    def texts(self, rows: Sequence[int]) -> list[str]:
        # Cutting the text is several times faster than spelling the numbers again. The pattern matches between every
        # two records, so if it matches no more often than that, it matches nowhere else.
        insides = _BETWEEN_RECORDS.split(self._text)
        if len(insides) == len(self):
            insides[0] = insides[0].partition("{")[2]
            insides[-1] = insides[-1].rpartition("}")[0]
            texts = [f"{{{insides[row]}}}" for row in rows]
        else:
            spans = list(self._spans())
            texts = [self._text[slice(*spans[row])] for row in rows]
        return [_LINE_BREAK.sub("", text) if "\n" in text or "\r" in text else text for text in texts]

    def place(self, row: int) -> str:
        start, _ = next(itertools.islice(self._spans(), row, None))
        line = self._text.count("\n", 0, start) + 1
        return f"{self.path}, record {row + 1} (line {line})"

    def _spans(self) -> Iterator[tuple[int, int]]:
        """Where each record starts and ends in the text."""
        before_record, end = re.compile(r"\s*[\[,]\s*"), 0
        for _ in self._records:
            gap = before_record.match(self._text, end)
            assert gap
            end = _DECODER.raw_decode(self._text, gap.end())[1]
            yield gap.end(), end


class JsonLinesTable(_JsonTable):
    format = "jsonl"

    def __init__(self, path: PathLike, hints: fields.Hints) -> None:
        self._all_lines = list(map(str.strip, read_lines(path)))
        self._lines = list(filter(None, self._all_lines))
        try:
            records = list(map(_whole_line, self._lines))
        except (ValueError, RecursionError):  # once more, slowly, for the place
            records = [parse_json(line, path, number) for number, line in enumerate(self._all_lines, 1) if line]
        super().__init__(path, records, hints)

    def texts(self, rows: Sequence[int]) -> list[str]:
        return [self._lines[row] for row in rows]

    def place(self, row: int) -> str:
        return f"{self.path}, line {[number for number, line in enumerate(self._all_lines, 1) if line][row]}"


def _whole_line(line: str) -> Any:
    record, end = _DECODER.raw_decode(line)
    if end < len(line):
        raise ValueError
    return record
