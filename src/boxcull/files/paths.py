"""Which format a path holds, and reading its text."""

import json
import os
from pathlib import Path
from typing import Any, TypeAlias

from boxcull import options
from boxcull.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

#: Each format's name in arguments, and in messages.
FORMATS = {"coco": "COCO results", "jsonl": "JSON Lines", "csv": "CSV", "yolo": "YOLO text"}
MAX_BYTES = 2**31

_ENDINGS = {".json": "coco", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv", ".txt": "yolo"}


def format_of(path: PathLike, format: str | None = None) -> str:
    """`format` if it is given, else the one that the path's ending names. A folder, or no ending, is YOLO text."""
    if format is not None:
        options.choice("format", format, FORMATS)
        return format
    if is_folder(path):
        return "yolo"
    if (ending := Path(path).suffix.lower()) not in _ENDINGS:
        raise InputError(
            f"{path} must end in .json (COCO results), .jsonl, .csv or .txt (YOLO text), or be a folder for YOLO "
            f"text; got {ending}"
        )
    return _ENDINGS[ending]


def is_folder(path: PathLike) -> bool:
    """Whether the path is a folder, or reads like one that is still to be made."""
    if os.path.exists(path):
        return os.path.isdir(path)
    return os.fspath(path).endswith(("/", os.sep)) or not Path(path).suffix


def read_text(path: PathLike) -> str:
    """The file's text, with its line ends as they are."""
    try:
        if (size := os.path.getsize(path)) > MAX_BYTES:
            raise InputError(f"{path} must have at most {MAX_BYTES:,} bytes, got {size:,}")
        with open(path, encoding="utf-8-sig", newline="") as file:
            text = file.read()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: the file must be UTF-8 text; save it again as UTF-8") from None
    return text


def parse_json(text: str, path: PathLike, first_line: int = 1) -> Any:
    """The value in `text`, which starts on `first_line` of the file at `path`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{path}, {place}: not valid JSON ({error.msg})") from None
    except (RecursionError, ValueError):
        raise InputError(f"{path} holds JSON that is nested too deeply, or a number that is too long") from None
