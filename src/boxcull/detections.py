"""The result type."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from boxcull import formats
from boxcull._checks import inputs, options
from boxcull._checks.arrays import INT64, ArrayLike, as_array
from boxcull.errors import InputError, MissingExtraError

if TYPE_CHECKING:
    import supervision

_ARRAYS = ("boxes", "scores", "labels", "indices", "masks", "keypoints")
_ROWS_SHOWN = 10


class Detections:
    """The detections of one image, as parallel NumPy arrays, best first.

    Attributes:
        boxes: [N, 4] in `box_format`, or [N, 5] or [N, 8] for the rotated formats.
        scores: [N], falling. The constructor sorts its arguments, and keeps the order of ties.
        labels: int64 [N]; all 0 if none are given.
        indices: int64 [N], the row of the input that each came from.
        masks: bool [N, height, width], or None.
        keypoints: [N, K, 2 or 3] as x, y and perhaps a confidence, or None.

    `found[mask]`, `found[:5]` and `found[[0, 2]]` select rows, which stay best first.
    Iterating gives (box, score, label).
    """

    __slots__ = (*_ARRAYS, "box_format")

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    indices: np.ndarray
    masks: np.ndarray | None
    keypoints: np.ndarray | None
    box_format: str

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        labels: ArrayLike | None = None,
        *,
        indices: ArrayLike | None = None,
        box_format: str = "xyxy",
        masks: ArrayLike | None = None,
        keypoints: ArrayLike | None = None,
    ) -> None:
        boxes = inputs.box_list("boxes", boxes, options.choice("box_format", box_format, formats.WIDTHS))
        count = len(boxes)
        scores = inputs.score_list("scores", scores, count)
        if (nan_rows := np.flatnonzero(scores != scores)).size:
            raise InputError(f"scores must be numbers, got NaN in row {nan_rows[0]}")
        order = np.argsort(-scores, kind="stable")
        self.boxes, self.scores, self.box_format = boxes.take(order, axis=0), scores[order], box_format
        self.labels = np.zeros(count, INT64) if labels is None else inputs.label_list("labels", labels, count)[order]
        self.indices = order if indices is None else inputs.label_list("indices", indices, count)[order]
        self.masks = self.keypoints = None
        if masks is not None:
            masks = inputs.mask_list("masks", masks)
            if len(masks) != count:
                raise inputs.wrong_shape("masks", f"[{count}, height, width]", masks.shape)
            self.masks = masks[order].astype(bool, copy=False)
        if keypoints is not None:
            keypoints = inputs.real_array("keypoints", keypoints)
            if keypoints.ndim != 3 or len(keypoints) != count or keypoints.shape[2] not in (2, 3):
                raise inputs.wrong_shape("keypoints", f"[{count}, K, 2 or 3]", keypoints.shape)
            self.keypoints = keypoints[order]

    def replace(self, **changes: Any) -> "Detections":
        """A copy with some fields changed, as in `found.replace(labels=new_labels)`."""
        return Detections(**{name: getattr(self, name) for name in self.__slots__} | changes)

    def convert(self, box_format: str) -> "Detections":
        """The same detections with their boxes in `box_format`."""
        options.choice("box_format", box_format, formats.WIDTHS)
        return self.replace(boxes=formats.convert(self.boxes, self.box_format, box_format), box_format=box_format)

    @classmethod
    def from_supervision(cls, detections: Any) -> Self:
        """From a `supervision.Detections`. Where it has no confidences, every score is 1."""
        if not all(hasattr(detections, field) for field in ("xyxy", "confidence", "class_id", "mask")):
            raise InputError(f"detections must be a supervision.Detections, got {type(detections).__name__}")
        scores = np.ones(len(detections), np.float32) if detections.confidence is None else detections.confidence
        return cls(detections.xyxy, scores, detections.class_id, masks=detections.mask)

    def to_supervision(self) -> "supervision.Detections":
        """As a `supervision.Detections`. Keypoints go into its `data`."""
        try:
            import supervision
        except ImportError as error:
            raise MissingExtraError("this needs supervision: pip install supervision") from error
        found = self.convert("xyxy")
        data = {} if found.keypoints is None else {"keypoints": found.keypoints}
        return supervision.Detections(found.boxes, found.masks, found.scores, found.labels, data=data)

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator[tuple[np.ndarray, float, int]]:
        return zip(self.boxes, self.scores.tolist(), self.labels.tolist(), strict=True)

    def __getitem__(self, selection: Any) -> "Detections":
        rows = _selected_rows(selection, len(self))
        boxes, scores, labels, indices, masks, keypoints = (
            None if (array := getattr(self, name)) is None else array.take(rows, axis=0) for name in _ARRAYS
        )
        found = assembled(boxes, scores, labels, indices, self.box_format)
        found.masks, found.keypoints = masks, keypoints
        return found

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Detections):
            return NotImplemented
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in self.__slots__)

    def __repr__(self) -> str:
        extras = "".join(
            f", {name} {list(array.shape[1:])}" for name in _ARRAYS[4:] if (array := getattr(self, name)) is not None
        )
        lines = [f"Detections({len(self)} in {self.box_format}{extras})"]
        for box, score, label in self[:_ROWS_SHOWN]:
            lines.append(f"  label {label:<4} score {score:<7.4g} box [{', '.join(f'{x:.6g}' for x in box)}]")
        if len(self) > _ROWS_SHOWN:
            lines.append(f"  and {len(self) - _ROWS_SHOWN} more")
        return "\n".join(lines)


def _selected_rows(selection: Any, count: int) -> np.ndarray:
    """The rows that a NumPy index selects, rising, in time that follows their number and not `count`."""
    if isinstance(selection, slice):
        rows = np.arange(*selection.indices(count))
        return rows[::-1] if (selection.step or 1) < 0 else rows
    if type(selection) is not int and not np.size(selection):
        return np.empty(0, INT64)
    index = np.asarray(selection) if type(selection) is int else as_array("the selection", selection, "biu")
    if index.dtype.kind == "b":
        return np.arange(count)[index].ravel()
    if (outside := index[(index < -count) | (index >= count)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for {count} detections")
    return np.sort(index.astype(INT64) % count, axis=None, kind="stable")  # quick on what is in order


def assembled(boxes: Any, scores: Any, labels: Any, indices: Any, box_format: str = "xyxy") -> Detections:
    """`Detections` of arrays that already have the right types and order, with no check or copy."""
    found = object.__new__(Detections)
    found.boxes, found.scores, found.labels, found.indices = boxes, scores, labels, indices
    found.box_format = box_format
    found.masks = found.keypoints = None
    return found
