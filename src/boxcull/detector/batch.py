"""A detector over many photos."""

import collections
import itertools
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxcull.detections import Detections
from boxcull.detector.core import Detector
from boxcull.detector.photos import load_photo
from boxcull.detector.preprocessing import Prepared
from boxcull.engine import threads
from boxcull.errors import InputError

# HEIC needs a plug-in for Pillow. It is listed so that such photos are reported rather than passed over.
PHOTO_ENDINGS = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
_MOST_LOADERS = 4


class Photo(NamedTuple):
    path: Path
    name: str  # its path from the folder that holds all the photos, with forward slashes


class Seconds(NamedTuple):
    loading: float = 0.0  # reading and pre-processing, which overlap the others
    model: float = 0.0
    postprocessing: float = 0.0


class Outcome(NamedTuple):
    """What became of one photo: `found` and `pixels`, or else an `error`."""

    path: str | os.PathLike[str]
    found: Detections | None
    pixels: np.ndarray | None
    error: InputError | None
    seconds: Seconds


def find_photos(paths: Sequence[str | os.PathLike[str]], *, skip: str | os.PathLike[str] | None = None) -> list[Photo]:
    """The given files, and the photos in the given folders and below, each once.

    Hidden entries and the folder `skip` are passed over. A path that does not exist stays, to fail when it is read.
    """
    found: dict[str, Path] = {}
    roots = []
    for path in map(Path, paths):
        is_folder = path.is_dir()
        inside = list(_photos_in(path, {os.path.realpath(skip)} if skip else set())) if is_folder else [path]
        if not inside:
            raise InputError(f"{path} must hold photos, such as .jpg or .png files; got none")
        roots.append(os.path.abspath(path if is_folder else path.parent))
        found |= {os.path.abspath(photo): photo for photo in inside}
    root = os.path.commonpath(roots) if roots else ""
    return [Photo(path, Path(absolute).relative_to(root).as_posix()) for absolute, path in found.items()]


def _photos_in(folder: Path, seen: set[str]) -> Iterator[Path]:
    seen.add(os.path.realpath(folder))  # links may form a circle
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            if os.path.realpath(entry) not in seen:
                yield from _photos_in(entry, seen)
        elif entry.suffix.lower() in PHOTO_ENDINGS:
            yield entry


def detect_photos(detector: Detector, paths: Iterable[str | os.PathLike[str]]) -> Iterator[Outcome]:
    """An `Outcome` for each photo, in order. The next few load while the model runs, so memory stays flat."""

    def load(path: str | os.PathLike[str]) -> tuple[np.ndarray, Prepared, float]:
        start = time.perf_counter()
        pixels = load_photo(path)
        return pixels, detector.prepare(pixels), time.perf_counter() - start

    loaders = min(threads.get_num_threads(), _MOST_LOADERS)
    pool = ThreadPoolExecutor(loaders, "boxcull-photos")
    try:
        jobs = ((path, pool.submit(load, path)) for path in paths)
        ahead = collections.deque(itertools.islice(jobs, loaders))
        while ahead:
            ahead.extend(itertools.islice(jobs, 1))
            path, job = ahead.popleft()
            try:
                outcome = _detected(detector, path, *job.result())
            except InputError as error:
                outcome = Outcome(path, None, None, error, Seconds())
            yield outcome
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _detected(
    detector: Detector, path: str | os.PathLike[str], pixels: np.ndarray, prepared: Prepared, loading: float
) -> Outcome:
    start = time.perf_counter()
    try:
        outputs = detector.infer(prepared.tensor)
        inferred = time.perf_counter()
        found = detector.decode(outputs, prepared.letterbox)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Outcome(path, found, pixels, None, Seconds(loading, inferred - start, time.perf_counter() - inferred))
