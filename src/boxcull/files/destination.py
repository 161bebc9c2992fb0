"""Saving rows that were read from prediction files."""

import collections
import contextlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from boxcull.errors import InputError
from boxcull.files import cells, conversion, sinks
from boxcull.files.annotations import Annotations
from boxcull.files.csv_table import CsvTable
from boxcull.files.fields import BOX_FIELDS, LEAST_COLUMNS, Fields
from boxcull.files.lookup import Lookup
from boxcull.files.paths import PathLike, format_of, is_folder, separator_for, without_ending
from boxcull.files.predictions import Predictions, first_rows
from boxcull.files.table import Record
from boxcull.files.yolo_table import YoloTable

_ROWS_PER_WRITE = 20_000


class Destination:
    """Where `suppress_file` and `fuse_files` write, with what a change of format may need.

    Args:
        path, format: as for `Writer`.
        annotations: the images' ids, names and sizes, and the categories.
        image_size: (height, width), if all images have the same.
        drop_other_fields: leave out the fields for which YOLO text has no place, where they would be refused.
    """

    def __init__(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        annotations: Annotations | None = None,
        image_size: tuple[int, int] | None = None,
        drop_other_fields: bool = False,
    ) -> None:
        self.path, self.format = path, format_of(path, format)
        self.lookup, self._drop_other_fields = Lookup(annotations, image_size), drop_other_fields

    def refuse_overwriting(self, inputs: Iterable[PathLike]) -> None:
        annotations = [self.lookup.annotations.path] if self.lookup.annotations else []
        for path in (*inputs, *annotations):
            beside = Path(self.path, Path(path).name)  # where a single .txt would go in a folder
            is_label_file = self.format == "yolo" and Path(path).suffix == ".txt"
            for written in (self.path, beside) if is_label_file else (self.path,):
                if os.path.exists(written) and os.path.exists(path) and os.path.samefile(written, path):
                    raise InputError(f"the output must not replace an input, got {path} as both")

    def takes_own_fields(self, source: Predictions) -> bool:
        """Whether the source's records are right for this format as they are."""
        if "yolo" in (self.format, source.table.format):
            return False
        return self.format in ("jsonl", "csv", source.table.format) or source.table.fields.are_coco

    def save_unchanged(self, source: Predictions, rows: Sequence[int]) -> None:
        """Save these rows, spelled as in their file wherever this format allows."""
        table = source.table
        if isinstance(table, CsvTable) and self.format == "csv":
            same_kind = separator_for(table.path) == separator_for(self.path)
            separator = table.separator if same_kind else separator_for(self.path)
            self._write([cells.line(map(cells.unguarded, table.header), separator), *table.texts(rows, separator)])
        elif table.format == self.format == "yolo":
            self._write_yolo([source], [str(source.images[row]) for row in rows], table.texts(rows))
        elif not self.takes_own_fields(source):
            self.save_standard([conversion.standard(source, rows)], range(len(rows)))
        elif "csv" in (table.format, self.format):
            self.save_records(table.records(rows), table.fields)
        else:
            self._write(table.texts(rows))

    def save_standard(self, parts: Sequence[conversion.Rows], order: Sequence[int]) -> None:
        """Save the parts' rows, laid end to end and taken in `order`."""
        if self.format == "yolo":
            lines = [line for part in parts for line in conversion.as_yolo(part, self.lookup, self._drop_other_fields)]
            images = [image for part in parts for image in part.each(self.lookup.image_name)]
            self._write_yolo([part.source for part in parts], [images[at] for at in order], [lines[at] for at in order])
        else:
            restate = conversion.as_coco if self.format == "coco" else conversion.as_flat
            records = [record for part in parts for record in restate(part, self.lookup)]
            self.save_records([records[at] for at in order])

    def save_records(self, records: list[Record], fields: Fields | None = None) -> None:
        if self.format != "csv":
            self._write(list(map(json.dumps, records)))
            return
        names = dict.fromkeys(name for record in records for name in record)
        columns = {name: [record.get(name) for record in records] for name in names or LEAST_COLUMNS}
        if records and fields:
            columns = _with_box_spread(columns, fields)
        separator = separator_for(self.path)
        rows = zip(*map(cells.column, columns.values()), strict=True)
        self._write([cells.line(columns, separator), *map(separator.join, rows)])

    def _write(self, rows: Sequence[str]) -> None:
        with (sinks.json_list if self.format == "coco" else sinks.line_file)(self.path) as add:
            for start in range(0, len(rows), _ROWS_PER_WRITE):
                add(rows[start : start + _ROWS_PER_WRITE])

    def _write_yolo(self, sources: Sequence[Predictions], images: Sequence[str], lines: Sequence[str]) -> None:
        """Images that have no row left get an empty file, so that none from an earlier run stands in for it."""
        tables = [source.table for source in sources if isinstance(source.table, YoloTable)]
        named = [table for table in tables if table.is_folder] or sorted(tables, key=lambda table: not len(table))[:1]
        stems = {stem: stem for table in named for stem in table.images}  # these keep the files that they have
        others = [name for source in sources if source.table.format != "yolo" for name in self._image_names(source)]
        known_as = self._stems_of(stems, others) if stems and others else {}

        by_image: dict[str, list[str]] = {known_as.get(image, image): [] for image in (*stems, *others * (not stems))}
        for image, line in zip(images, lines, strict=True):
            by_image.setdefault(known_as.get(image, image), []).append(line)
        if not is_folder(self.path):
            if len(by_image) > 1:
                raise sinks.one_image_only(self.path)
            self._write(lines)
            return
        label_names = sinks.LabelNames(f"{stem}.txt" for stem in stems)
        with sinks.folder(self.path) as add:
            for image, rows in by_image.items():
                add(f"{image}.txt" if image in stems else label_names.claim(image), rows)

    def _image_names(self, source: Predictions) -> list[str]:
        names = conversion.standard(source, first_rows(source.images)).each(self.lookup.image_name)
        if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
            raise InputError(f"{source.table.path} must have a name for each image id, got {repeated[0]} for two")
        return names

    def _stems_of(self, stems: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
        """What YOLO text calls the images that the other formats know by a full name or an id."""
        known_as = {name: without_ending(name) for name in names if without_ending(name) in stems}
        for stem in stems:
            with contextlib.suppress(InputError):  # an empty file need not be in the annotations
                known_as[self.lookup.image_name({"image_id": self.lookup.image_id({"image": stem})})] = stem
        return known_as | dict(stems)


def _with_box_spread(columns: dict[str, list[Any]], fields: Fields) -> dict[str, list[Any]]:
    """A box that is one list as four columns, which a spreadsheet can sort and sum."""
    parts = BOX_FIELDS[fields.box_format]
    if len(fields.box) == 4 or columns.keys() & {name for names in BOX_FIELDS.values() for name in names}:
        return columns
    spread: dict[str, list[Any]] = {}
    for name, values in columns.items():
        spread |= (
            zip(parts, map(list, zip(*values, strict=True)), strict=True) if name in fields.box else {name: values}
        )
    return spread
