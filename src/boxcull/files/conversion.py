"""Restating rows in the terms of another format."""

import contextlib
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from boxcull import formats
from boxcull.errors import InputError
from boxcull.files.fields import BOX_FIELDS, CLASS_ROLES, IMAGE_ROLES
from boxcull.files.lookup import Lookup
from boxcull.files.predictions import Predictions
from boxcull.files.table import Record, as_key

_DIGITS = 13  # of a box's largest number; those below are the noise of float64 arithmetic
_IMPLIED_IN_YOLO = {*IMAGE_ROLES, *CLASS_ROLES, "image_width", "image_height", "score", "keypoints"}

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True)
class Rows:
    """Some rows of a file, with the standard names for the fields that boxcull knows, and the boxes apart."""

    source: Predictions
    rows: Sequence[int]
    records: list[Record]
    boxes: np.ndarray
    box_format: str
    in_fractions: bool

    def each(self, look_up: Callable[[Record], Value]) -> list[Value]:
        """The answer for each record. An error gets the record's place."""
        answers = []
        try:
            for record in self.records:
                answers.append(look_up(record))
        except InputError as error:
            raise InputError(f"{self.source.table.place(self.rows[len(answers)])}: {error}") from None
        return answers

    def boxes_as(self, box_format: str) -> list[list[float]]:
        if box_format == self.box_format:
            return self.boxes.tolist()
        return tidied(formats.convert(self.boxes, self.box_format, box_format)).tolist()

    def scaled(self, to_fractions: bool, lookup: Lookup) -> "Rows":
        """With boxes and keypoints in fractions of the image, or in pixels."""
        if to_fractions == self.in_fractions or not self.records:
            return self
        sizes = np.array(self.each(lookup.size), np.float64)
        if to_fractions and abs(self.source.boxes).max() <= 1 < sizes.min():
            raise InputError(f"{self.source.table.path} must have boxes in pixels for YOLO text, got no number above 1")
        scale = np.divide if to_fractions else np.multiply
        boxes = scale(formats.convert(self.boxes, self.box_format, "cxcywh"), sizes[:, [1, 0, 1, 0]])
        records = [record.copy() for record in self.records]
        for record, (height, width), points in zip(records, sizes.tolist(), self.each(_keypoints), strict=True):
            record.update(image_width=as_key(width) or width, image_height=as_key(height) or height)
            if points is not None:
                points[:, :2] = tidied(scale(points[:, :2], (width, height)))
                record["keypoints"] = points.tolist()
        return Rows(self.source, self.rows, records, tidied(boxes), "cxcywh", to_fractions)


def standard(source: Predictions, rows: Sequence[int]) -> Rows:
    table = source.table
    records = table.records(rows)
    renamed = {name: role for role, name in source.roles.items() if name != role}
    for at, record in enumerate(records):
        for name in table.fields.box:
            del record[name]
        if renamed:
            # A field that merely has a standard name, as a text `label` beside `class_id`, swaps names with it.
            swapped = {role: name for name, role in renamed.items()} | renamed
            records[at] = {swapped.get(name, name): value for name, value in record.items()}
    return Rows(source, rows, records, source.boxes[rows], source.box_format, table.format == "yolo")


def tidied(numbers: np.ndarray) -> np.ndarray:
    """Rows of computed numbers, with 0.30000000000000004 as 0.3."""
    with np.errstate(all="ignore"):
        magnitude = np.ceil(np.log10(abs(numbers).max(axis=1, keepdims=True, initial=1e-9)))
        unit = 10.0 ** np.maximum(_DIGITS - magnitude, 0)
    return np.round(numbers * unit) / unit + 0.0


def _keypoints(record: Record) -> np.ndarray | None:
    """[K, 2 or 3], from lists of points or from COCO's flat triples."""
    if (given := record.get("keypoints")) is None:
        return None
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        points = np.array(given, np.float64)
        points = points.reshape(-1, 3) if points.ndim == 1 else points
        if points.ndim == 2 and points.shape[1] in (2, 3) and np.isfinite(points).all():
            return points
    raise InputError(f"keypoints must be x, y, confidence triples or a list of points, got {repr(given)[:80]}")


def _refuse_taken(part: Rows, names: Sequence[str]) -> None:
    def check(record: Record) -> None:
        if taken := record.keys() & names:
            raise InputError(f"the field {min(taken)!r} is not the box, and would be overwritten by it. Rename it")

    part.each(check)


def as_coco(part: Rows, lookup: Lookup) -> list[Record]:
    part = part.scaled(False, lookup)
    _refuse_taken(part, ["bbox"])
    columns = part.each(lookup.image_id), part.each(lookup.category_id), part.boxes_as("xywh"), part.each(_keypoints)
    records = []
    for record, image_id, category_id, box, points in zip(part.records, *columns, strict=True):
        head = {"image_id": image_id, "category_id": category_id, "bbox": box, "score": float(record["score"])}
        records.append(head | record | head)
        if points is not None and np.ndim(record["keypoints"]) == 2:
            records[-1]["keypoints"] = np.hstack([points, np.ones((len(points), 1))])[:, :3].ravel().tolist()
    return records


def as_flat(part: Rows, lookup: Lookup) -> list[Record]:
    """For JSON Lines and CSV."""
    part, names = part.scaled(False, lookup), BOX_FIELDS["xyxy"]
    _refuse_taken(part, names)
    pairs = zip(part.records, part.boxes_as("xyxy"), strict=True)
    return [record | dict(zip(names, box, strict=True)) for record, box in pairs]


def as_yolo(part: Rows, lookup: Lookup, drop_other_fields: bool) -> list[str]:
    def after_box(record: Record) -> list[Any]:
        track = [record["track_id"]] if type(record.get("track_id")) is int and record["track_id"] >= 0 else []
        if not drop_other_fields and (lost := record.keys() - _IMPLIED_IN_YOLO - {"track_id" for _ in track}):
            names = ", ".join(sorted(lost))[:200]
            raise InputError(f"YOLO text has no place for the fields {names}. Give --drop-other-fields to lose them")
        points = _keypoints(record)
        return [*([] if points is None else points.ravel().tolist()), float(record["score"]), *track]

    part = part.scaled(True, lookup)
    columns = part.each(lookup.label), part.boxes_as("cxcywh"), part.each(after_box)
    return [" ".join(map(repr, (label, *box, *rest))) for label, box, rest in zip(*columns, strict=True)]
