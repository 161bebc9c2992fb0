"""From a model file and photos to detections."""

from boxcull.detector.batch import Outcome, Photo, Seconds, detect_photos, find_photos
from boxcull.detector.categories import category_ids
from boxcull.detector.core import Detector
from boxcull.detector.photos import load_photo
from boxcull.detector.presets import PRESETS
from boxcull.detector.report import Report, inspect
from boxcull.detector.tails import DecodedBoxes, Finished

__all__ = [
    "PRESETS",
    "DecodedBoxes",
    "Detector",
    "Finished",
    "Outcome",
    "Photo",
    "Report",
    "Seconds",
    "category_ids",
    "detect_photos",
    "find_photos",
    "inspect",
    "load_photo",
]
