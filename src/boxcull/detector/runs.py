"""A detector over photos or their tiles, as jobs for an executor."""

import contextlib
import dataclasses
import functools
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np

from boxcull import tiles
from boxcull.detections import Detections
from boxcull.detector import photos, workers
from boxcull.detector.core import Detector
from boxcull.detector.preprocessing import Prepared
from boxcull.errors import InputError


class Seconds(NamedTuple):
    loading: float = 0.0  # reading and pre-processing, which overlap the others
    model: float = 0.0
    postprocessing: float = 0.0


class Outcome(NamedTuple):
    """What became of one photo: `found` and `size`, or else an `error`."""

    path: Any
    found: Detections | None = None
    pixels: np.ndarray | None = None  # None where only a worker has seen them
    error: InputError | None = None
    seconds: Seconds = Seconds()
    size: tuple[int, ...] = ()  # height and width
    is_full: bool = False  # it, or one of its tiles, has as many detections as the head allows


class Tiling(NamedTuple):
    size: tuple[int, int] | int
    overlap: float


def detected(detector: Detector, prepared: Prepared, loading: float, masks: bool) -> Outcome:
    """Run the network and the head. The caller adds the photo's path and pixels to the outcome."""
    start = time.perf_counter()
    outputs = detector.infer(prepared.tensor)
    inferred = time.perf_counter()
    found = detector.decode(outputs, prepared.letterbox)
    found.masks = found.masks if masks else None
    seconds = Seconds(loading, inferred - start, time.perf_counter() - inferred)
    return Outcome(
        None, found, None, None, seconds, prepared.letterbox.image_size, len(found) == detector.head.max_detections
    )


def failure(path: Any, error: InputError) -> Outcome:
    """Its message starts with the photo's path."""
    is_named = not isinstance(path, str | os.PathLike) or str(error).startswith(f"{path} ")
    return Outcome(path, error=error if is_named else InputError(f"{path}: {error}"))


def _work(handle: workers.Handle, masks: bool, image: Any) -> Outcome:
    if image is None:  # stands in for a photo that could not be read, to keep its place
        return Outcome(None)
    detector, start = handle.detector(), time.perf_counter()
    return detected(detector, detector.prepare(image), time.perf_counter() - start, masks)


@dataclasses.dataclass
class _Photo:
    source: Any
    pixels: np.ndarray | None = None
    windows: np.ndarray | None = None
    loading: float = 0.0
    error: InputError | None = None


def _jobs(images: Iterable[Any], tiling: Tiling | None) -> Iterator[tuple[_Photo, Any]]:
    """Each job holds its own pixels or file content, so workers need not see any photo's file."""
    for image in images:
        photo, start, content = _Photo(image), time.perf_counter(), None
        try:
            if tiling:
                photo.pixels = photos.load_large(image)
                photo.windows = tiles.plan(photo.pixels.shape[:2], *tiling)
            else:
                content = photos.read_file(image)
        except InputError as error:
            photo.error = error
        photo.loading = time.perf_counter() - start
        if photo.pixels is None or photo.windows is None:
            yield photo, content
            continue
        for x1, y1, x2, y2 in itertools.takewhile(lambda _, photo=photo: not photo.error, photo.windows):  # type: ignore[misc]
            yield photo, photo.pixels[y1:y2, x1:x2]


def outcomes(
    detector: Detector,
    images: Iterable[Any],
    tiling: Tiling | None,
    masks: bool,
    executor: Executor | None,
    progress: Callable[[int, int], object] | None,
) -> Iterator[Outcome]:
    work = functools.partial(_work, workers.Handle(detector), masks)
    results, previous = workers.in_order(work, _jobs(images, tiling), executor), None
    with contextlib.closing(results):  # type: ignore[type-var]
        for photo, result in results:
            if photo is previous:  # a tile of a photo that has failed
                continue
            previous = photo
            try:
                if photo.error:
                    raise photo.error
                parts = itertools.chain([result], (later for _, later in results))
                outcome = _joined(detector, photo, parts, progress) if tiling else result()
                outcome = outcome._replace(path=photo.source)
            except workers.WorkerError:
                raise
            except InputError as error:
                photo.error, outcome = error, failure(photo.source, error)
            photo.pixels = None
            yield outcome


def _joined(
    detector: Detector,
    photo: _Photo,
    results: Iterator[Callable[[], Outcome]],
    progress: Callable[[int, int], object] | None,
) -> Outcome:
    assert photo.pixels is not None
    assert photo.windows is not None
    count, seconds, is_full, joining_from = len(photo.windows), np.array((photo.loading, 0, 0)), False, 0.0

    def each_tile() -> Iterator[Any]:
        nonlocal seconds, is_full, joining_from
        for done, result in enumerate(itertools.islice(results, count), 1):
            part = result()
            seconds, is_full = seconds + part.seconds, is_full or part.is_full
            if part.found is not None and part.found.box_format == "xyxy":  # a head's inside-out box is just empty
                np.maximum(part.found.boxes[:, 2:], part.found.boxes[:, :2], out=part.found.boxes[:, 2:])
            if progress:
                progress(done, count)
            joining_from = time.perf_counter()
            yield part.found

    found = tiles.join(each_tile(), photo.windows, class_agnostic=detector.head.class_agnostic)
    seconds[2] += time.perf_counter() - joining_from
    return Outcome(None, found, photo.pixels, None, Seconds(*seconds.tolist()), photo.pixels.shape[:2], is_full)
