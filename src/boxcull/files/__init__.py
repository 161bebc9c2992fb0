"""Prediction files: COCO results, JSON Lines, CSV and YOLO text."""

from boxcull.files.annotations import Annotations, Image, read_annotations
from boxcull.files.class_names import read_class_names
from boxcull.files.paths import FORMATS, format_of
from boxcull.files.writer import Writer

__all__ = ["FORMATS", "Annotations", "Image", "Writer", "format_of", "read_annotations", "read_class_names"]
