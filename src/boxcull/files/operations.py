"""Suppression of saved predictions, and what fusion shares with it."""

import contextlib
import gc
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from boxcull._checks import options
from boxcull.files import conversion
from boxcull.files.destination import Destination
from boxcull.files.fields import Hints
from boxcull.files.paths import PathLike
from boxcull.files.predictions import numbered, read
from boxcull.ops.suppression import nms


class Counts(NamedTuple):
    read: int
    written: int
    images: int
    unmatched: tuple[PathLike, ...] = ()  # in fusion, the files that have no image in common with another


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Records hold no cycles, and searching millions of them for some takes longer than parsing them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def groups(images: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """A label for each pair of image and class, so that one call serves a whole file."""
    return images * (classes.max(initial=0) + 1) + classes


def first_of_each(images: np.ndarray, most: int) -> np.ndarray:
    """The positions of each image's first `most` entries, an image at a time."""
    order = np.argsort(images, kind="stable")
    in_order = images[order]
    return order[np.arange(len(order)) - np.searchsorted(in_order, in_order) < most]


@collector_paused()
def suppress_file(
    path: PathLike,
    destination: Destination,
    iou_threshold: float = 0.5,
    *,
    score_threshold: float | None = None,
    max_detections: int | None = None,
    class_agnostic: bool = False,
    overlap: str = "iou",
    format: str | None = None,
    hints: Hints | None = None,
) -> Counts:
    """Run `nms` on each image of a prediction file, and save the rows that stay, in the file's order.

    `max_detections` is per image. `format` and `hints` are as for `read`.
    """
    most = options.limit("max_detections", max_detections)
    destination.refuse_overwriting([path])
    source = read(path, format, hints)
    images = numbered(source.images)
    boxes = source.boxes
    if overlap == "diou" and source.table.format == "yolo":  # unlike areas, distances depend on the image's shape
        boxes = conversion.standard(source, range(len(source))).scaled(False, destination.lookup).boxes
    kept = nms(
        boxes,
        source.scores,
        iou_threshold,
        labels=images if class_agnostic else groups(images, numbered(source.classes)),
        score_threshold=score_threshold,
        overlap=overlap,
        box_format=source.box_format,
    )
    if most < len(kept):
        kept = kept[first_of_each(images[kept], most)]
    destination.save_unchanged(source, np.sort(kept).tolist())
    return Counts(len(source), len(kept), int(images.max(initial=-1)) + 1)
