"""A prediction file, read and checked."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from boxcull import formats
from boxcull.files.csv_table import CsvTable
from boxcull.files.fields import CLASS_ROLES, Hints
from boxcull.files.json_tables import CocoTable, JsonLinesTable
from boxcull.files.paths import PathLike, format_of, require
from boxcull.files.table import Table
from boxcull.files.yolo_table import YoloTable

_TABLES: dict[str, Callable[[PathLike, Hints], Table]] = {
    "coco": CocoTable,
    "jsonl": JsonLinesTable,
    "csv": CsvTable,
    "yolo": YoloTable,
}


@dataclasses.dataclass(frozen=True)
class Predictions:
    """What `read` gives: a row for each detection, in the file's order.

    Attributes:
        table: the rows with all their fields.
        boxes: float64 [N, 4] in `box_format`, as the file has them; in YOLO text they are fractions of the image.
        scores: float64 [N].
    """

    table: Table
    boxes: np.ndarray
    scores: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def box_format(self) -> str:
        return self.table.fields.box_format

    @property
    def roles(self) -> dict[str, str]:
        """The file's own name for each field that boxcull knows, such as {"score": "confidence"}."""
        return self.table.fields.roles

    def keys(self, role: str) -> Sequence[Hashable]:
        return self.table.keys(self.roles[role])

    @functools.cached_property
    def images(self) -> Sequence[Hashable]:
        """Each row's image: its id, or else its name, its frame or a pair of both. None if the file has one image."""
        roles = (
            ["image_id"] if "image_id" in self.roles else [role for role in ("image", "frame") if role in self.roles]
        )
        if len(roles) == 2:
            return list(zip(*map(self.keys, roles), strict=True))
        return self.keys(roles[0]) if roles else [None] * len(self)

    @functools.cached_property
    def classes(self) -> Sequence[Hashable]:
        """Each row's class: its category id, or else its label or its name. None if the file has one class."""
        roles = [role for role in CLASS_ROLES if role in self.roles]
        return self.keys(roles[0]) if roles else [None] * len(self)


def read(path: PathLike, format: str | None = None, hints: Hints | None = None) -> Predictions:
    """Read COCO results, JSON Lines, CSV or YOLO text. A malformed record raises `InputError` with its place."""
    require(path)
    table = _TABLES[format_of(path, format)](path, hints or Hints())
    names, box_format = table.fields.box, table.fields.box_format
    boxes = table.number_lists(names[0], 4) if len(names) == 1 else np.stack(list(map(table.numbers, names)), axis=1)
    corners = formats.convert(boxes, box_format, "xyxy")
    sizes_fit = boxes[:, 2:] >= (0 if box_format.endswith("wh") else boxes[:, :2])
    if (invalid := np.flatnonzero(~(sizes_fit.all(axis=1) & np.isfinite(corners).all(axis=1)))).size:
        expected = f"{box_format} with a finite width and height of at least 0"
        raise table.refusal(int(invalid[0]), "the box", expected, boxes[invalid[0]].tolist())
    predictions = Predictions(table, boxes, table.numbers(table.fields.roles["score"]))
    _ = predictions.images, predictions.classes  # so that a bad id is refused here, whatever the caller goes on to use
    return predictions


def numbered(keys: Sequence[Hashable]) -> np.ndarray:
    """An int64 from 0 for each key, the same for equal keys."""
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))


def first_rows(keys: Sequence[Hashable]) -> list[int]:
    """Where each key first appears, in the order of `numbered`."""
    return np.unique(numbered(keys), return_index=True)[1].tolist()
