"""The detections of a batch, as the engine gives them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from boxcull import kernels
from boxcull.arrays import FLOAT32, INT64
from boxcull.detections import Detections, assembled
from boxcull.kernels.settings import IMAGE, LABEL, ROW


class Kept(NamedTuple):
    """Parallel arrays that run image by image, best first within each."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    rows: np.ndarray
    ends: np.ndarray  # for each image, where its detections end

    @staticmethod
    def joined(batches: Sequence["Kept"]) -> "Kept":
        if len(batches) == 1:
            return batches[0]
        boxes, scores, labels, rows, _ = map(np.concatenate, zip(*batches, strict=True))
        counts = [count for batch in batches for count in batch.counts()]
        return Kept(boxes, scores, labels, rows, np.cumsum(counts, dtype=INT64))

    def counts(self) -> list[int]:
        ends = self.ends.tolist()
        return ends if len(ends) == 1 else [end - start for start, end in zip([0, *ends], ends, strict=False)]

    def parts(self) -> list[slice]:
        ends = self.ends.tolist()
        return list(map(slice, [0, *ends], ends))

    def images(self) -> np.ndarray:
        """Each detection's image."""
        return np.arange(len(self.ends), dtype=INT64).repeat(self.counts())

    def table(self) -> np.ndarray:
        """These as a candidate table, to fetch more of their values."""
        table = np.empty((len(self.rows), 3), INT64)
        table[:, IMAGE] = self.images() if len(self.ends) > 1 else 0
        table[:, ROW], table[:, LABEL] = self.rows, self.labels
        return table

    def with_images(self, slots: list[int], others: "Kept") -> "Kept":
        """A copy in which the images at `slots` are replaced by those of `others`."""
        both = Kept.joined((self, others))
        sources = np.arange(len(self.ends))
        sources[slots] = len(self.ends) + np.arange(len(slots))
        counts = np.array(both.counts())[sources]
        ends = counts.cumsum()
        picks = np.arange(ends[-1]) + (both.ends[sources] - ends).repeat(counts)
        return Kept(both.boxes[picks], both.scores[picks], both.labels[picks], both.rows[picks], ends)

    def padded(self, values: np.ndarray, length: int) -> np.ndarray:
        """`values`, which has a row for each detection, as float32 [images, length, ...] with zeros behind."""
        if len(self.ends) == 1 and len(values) == length:
            return values.astype(FLOAT32, copy=False)[None]
        out = np.zeros((len(self.ends), length, *values.shape[1:]), FLOAT32)
        if len(out) == 1:
            out[0, : len(values)] = values
        else:
            out[np.arange(length) < np.array(self.counts())[:, None]] = values
        return out

    def rows_by_class(self, first_label: int, rows_per_image: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Paddle's outputs: [K, 6] as class, score and box, by image and class; int32 rows [K, 1]; int32 counts."""
        return kernels.gather.rows_by_class[self.boxes.dtype, self.scores.dtype](*self, first_label, rows_per_image)

    def detections(self, box_format: str = "xyxy", **extras: np.ndarray) -> list[Detections]:
        """One `Detections` per image. `extras` are its masks or keypoints, for the whole batch."""
        boxes, scores, labels, rows, ends = self
        if len(ends) == 1 and not extras:
            return [assembled(boxes, scores, labels, rows, box_format)]
        batch = []
        for part in self.parts():
            batch.append(found := assembled(boxes[part], scores[part], labels[part], rows[part], box_format))
            for name, values in extras.items():
                setattr(found, name, values[part])
        return batch
