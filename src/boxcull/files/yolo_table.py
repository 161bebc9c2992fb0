"""Reading YOLO text: `class cx cy w h score` on each line, in fractions of the image."""

import math
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxcull.errors import InputError
from boxcull.files.fields import BOX_FIELDS, Fields, Hints
from boxcull.files.paths import PathLike, read_lines
from boxcull.files.table import Record, Table, as_key, first_row, is_finite

_BOX = BOX_FIELDS["cxcywh"]
_COCO_POSE = (17, 3)
_MOST_FRACTION = 4  # a box may reach past the image, but not this far
_NAME_LISTS = ("classes.txt", "labels.txt")


def _label_files(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}")

    paths = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if name.lower().endswith(".txt") and not name.startswith("._")]
    if not paths:
        raise InputError(f"{folder} must hold YOLO text, a .txt for each image; got no .txt file")
    return sorted(paths)


class YoloTable(Table):
    """`images` has each file's path inside the folder without its ending, those of empty files too."""

    format = "yolo"

    def __init__(self, path: PathLike, hints: Hints) -> None:
        self.path, self.is_folder = path, os.path.isdir(path)
        self.images: list[str] = []
        self._files: dict[str, Path] = {}
        self._row_images: list[str] = []
        self._lines: list[str] = []
        self._line_numbers: list[int] = []
        for file in _label_files(Path(path)) if self.is_folder else [Path(path)]:
            self._read(file, file.relative_to(path).as_posix()[:-4] if self.is_folder else file.stem)
        self._rows = list(map(str.split, self._lines))

        width = len(self._rows[0]) if self._rows else 6
        self._keypoints = hints.keypoints or (_COCO_POSE if width == 6 + _COCO_POSE[0] * _COCO_POSE[1] else None)
        roles = {role: role for role in ("image", "label", "score", *(["keypoints"] if self._keypoints else []))}
        self.fields = Fields(roles, _BOX, "cxcywh")
        score_at = 5 + (self._keypoints[0] * self._keypoints[1] if self._keypoints else 0)
        self._positions = {name: at for at, name in enumerate(("label", *_BOX))} | {"score": score_at}
        self._check_widths(score_at + 1)

    def _read(self, file: Path, image: str) -> None:
        lines = list(map(str.strip, read_lines(file)))
        numbers = [number for number, line in enumerate(lines, 1) if line and line[0] != "#"]
        if self.is_folder and file.name.lower() in _NAME_LISTS and numbers and len(lines[numbers[0] - 1].split()) < 5:
            return
        self.images.append(image)
        self._files[image] = file
        self._line_numbers += numbers
        self._lines += [lines[number - 1] for number in numbers]
        self._row_images += [image] * len(numbers)

    def _check_widths(self, width: int) -> None:
        """A tracker adds a whole number after the score. Polygons and keypoints look alike, so they are not guessed."""

        def is_odd(words: list[str]) -> bool:
            return len(words) != width and not (len(words) == width + 1 and words[-1].isdecimal())

        if any(map(is_odd, self._rows)):
            row = first_row(self._rows, is_odd)
            count = len(self._rows[row])
            remedy = ""
            if count == width - 1:
                remedy = ". Save the predictions with their scores"
            elif count > width + 1:
                remedy = ". For keypoints give --keypoints, such as 17x3; polygons are not read"
            expected = f"{width} numbers with spaces between (class cx cy w h{' keypoints' if width > 6 else ''} score)"
            raise InputError(f"{self.place(row)}: a line must have {expected}, got {count}{remedy}")

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, name: str) -> list[str]:
        if name == "image":
            return self._row_images
        return list(map(operator.itemgetter(self._positions[name]), self._rows))

    def numbers(self, name: str) -> np.ndarray:
        numbers = super().numbers(name)
        if name in _BOX and (outside := np.flatnonzero(abs(numbers) > _MOST_FRACTION)).size:
            raise self.refusal(outside[0], name, "a fraction of the image, not pixels", numbers[outside[0]].item())
        return numbers

    def keys(self, name: str) -> list[Any]:
        if name == "image":
            return self._row_images
        words = self.column(name)
        labels = {word: _label(word) for word in set(words)}
        if None in labels.values():
            row = first_row(words, lambda word: labels[word] is None)
            raise self.refusal(row, "the class", "a whole number", words[row])
        return list(map(labels.__getitem__, words))

    def records(self, rows: Sequence[int]) -> list[Record]:
        records = []
        for row in rows:
            words, score_at = self._rows[row], self._positions["score"]
            record: Record = {
                "image": self._row_images[row],
                "label": _label(words[0]),
                "score": float(words[score_at]),
            }
            record.update(zip(_BOX, map(float, words[1:5]), strict=True))
            if self._keypoints:
                if not all(map(is_finite, points := words[5:score_at])):
                    raise self.refusal(row, "keypoints", "finite numbers", " ".join(points))
                record["keypoints"] = np.reshape(list(map(float, points)), self._keypoints).tolist()
            if len(words) > score_at + 1:
                record["track_id"] = as_key(words[-1])
            records.append(record)
        return records

    def texts(self, rows: Sequence[int]) -> list[str]:
        return [self._lines[row] for row in rows]

    def place(self, row: int) -> str:
        return f"{self._files[self._row_images[row]]}, line {self._line_numbers[row]}"


def _label(word: str) -> int | None:
    number = float(word) if is_finite(word) else math.nan  # numpy.savetxt writes class 1 as 1.000000e+00
    return int(number) if number.is_integer() and abs(number) < 2**53 else None
