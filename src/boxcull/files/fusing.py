"""Weighted boxes fusion of several models' saved predictions."""

import dataclasses
import itertools
from collections.abc import Hashable, Sequence

import numpy as np

from boxcull import formats
from boxcull._checks import options
from boxcull.detections import Detections
from boxcull.errors import InputError
from boxcull.files import conversion, matching
from boxcull.files.destination import Destination
from boxcull.files.fields import Hints
from boxcull.files.operations import Counts, collector_paused, first_of_each, groups
from boxcull.files.paths import PathLike
from boxcull.files.predictions import Predictions, numbered, read
from boxcull.files.table import Record
from boxcull.ops.fusion import fuse


@collector_paused()
def fuse_files(
    paths: Sequence[PathLike],
    destination: Destination,
    iou_threshold: float = 0.55,
    *,
    weights: Sequence[float] | None = None,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    format: str | None = None,
    hints: Hints | None = None,
) -> Counts:
    """Run `fuse` on each image of several prediction files, and save the result, each image's best first.

    A fused row has the other fields of its best member. `max_detections` is per image. `format` and `hints` are as
    for `read`, and hold for all files.
    """
    most = options.limit("max_detections", max_detections)
    if not paths or (weights is not None and len(weights) != len(paths)):
        raise InputError(f"there must be one weight for each file, got {len(weights or ())} for {len(paths)} files")
    destination.refuse_overwriting(paths)
    sources = [read(path, format, hints) for path in paths]
    same_images = matching.images(sources, destination.lookup)
    same_classes = matching.classes(sources, destination.lookup)
    images = _numbered_together(same_images.keys)
    labels = images if class_agnostic else groups(images, _numbered_together(same_classes.keys))
    in_fractions = all(source.table.format == "yolo" for source in sources if len(source))
    starts = np.cumsum([0, *map(len, sources)])

    models = [
        Detections(_corners(source, in_fractions, destination), _scores(source, score_threshold), own_labels)
        for source, own_labels in zip(sources, np.split(labels, starts[1:-1]), strict=True)
    ]
    fused = fuse(models, iou_threshold, weights=weights, score_threshold=score_threshold)
    members = np.concatenate([model.indices + start for model, start in zip(models, starts, strict=False)])[
        fused.indices
    ]
    chosen = first_of_each(images[members], most)
    members, boxes, scores = members[chosen], fused.boxes[chosen], conversion.tidied(fused.scores[chosen, None])[:, 0]

    owners = np.searchsorted(starts, members, "right") - 1
    filled = [source for source in sources if len(source)] or sources
    layout = filled[0].table.fields
    are_alike = all(source.table.fields == layout and destination.takes_own_fields(source) for source in filled)
    parts, records = [], []
    for file, source in enumerate(sources):
        own = owners == file
        rows = (members[own] - starts[file]).tolist()
        if are_alike and not same_classes.unshared:
            records += _own_records(source, rows, boxes[own], scores[own])
            continue
        part = conversion.standard(source, rows).scaled(in_fractions, destination.lookup)
        part = dataclasses.replace(part, boxes=conversion.tidied(boxes[own]), box_format="xyxy")
        for record, score in zip(part.records, scores[own].tolist(), strict=True):
            record["score"] = score
        for match in (same_images, same_classes):
            match.restate(part, file)
        parts.append(part)

    order = np.argsort(np.argsort(owners, kind="stable")).tolist()
    if parts:
        destination.save_standard(parts, order)
    else:
        destination.save_records([records[at] for at in order], layout)
    unmatched = tuple(path for file, path in enumerate(paths) if same_images.shares_nothing(file))
    return Counts(len(images), len(members), int(images.max(initial=-1)) + 1, unmatched)


def _numbered_together(keys: Sequence[Sequence[Hashable]]) -> np.ndarray:
    return numbered(list(itertools.chain.from_iterable(keys)))


def _corners(source: Predictions, in_fractions: bool, destination: Destination) -> np.ndarray:
    if in_fractions or source.table.format != "yolo":
        return formats.convert(source.boxes, source.box_format, "xyxy")
    in_pixels = conversion.standard(source, range(len(source))).scaled(False, destination.lookup)
    return formats.convert(in_pixels.boxes, in_pixels.box_format, "xyxy")


def _scores(source: Predictions, threshold: float | None) -> np.ndarray:
    lowest = -np.inf if threshold is None else options.number("score_threshold", threshold)
    if (negative := np.flatnonzero((lowest < source.scores) & (source.scores < 0))).size:
        row = int(negative[0])
        raise source.table.refusal(row, source.roles["score"], "at least 0 to weigh a box", source.scores[row].item())
    return source.scores


def _own_records(source: Predictions, rows: Sequence[int], corners: np.ndarray, scores: np.ndarray) -> list[Record]:
    """The rows with new boxes and scores, under the file's own names."""
    records, names = source.table.records(rows), source.table.fields.box
    boxes = conversion.tidied(formats.convert(corners, "xyxy", source.box_format)).tolist()
    for record, box, score in zip(records, boxes, scores.tolist(), strict=True):
        record.update(zip(names, box if len(names) == 4 else [box], strict=True))
        record[source.roles["score"]] = score
    return records
