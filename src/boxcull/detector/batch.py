"""A detector over many photos, and over large ones."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxcull import tiles
from boxcull._checks import options
from boxcull._engine import threads
from boxcull.detections import Detections
from boxcull.detector import runs, workers
from boxcull.detector.core import Detector
from boxcull.detector.photos import load_photo
from boxcull.detector.preprocessing import Prepared
from boxcull.detector.runs import Outcome
from boxcull.errors import InputError
from boxcull.tiles.windows import USUAL_OVERLAP

# HEIC needs a plug-in for Pillow. It is listed so that such photos are reported rather than passed over.
PHOTO_ENDINGS = frozenset(
    ".avif .bmp .gif .heic .heif .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
_MOST_LOADERS = 4


class Photo(NamedTuple):
    path: Path
    name: str  # its path from the folder that holds all the photos, with forward slashes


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


def detect_photos(
    detector: Detector,
    paths: Iterable[str | os.PathLike[str]],
    *,
    tile_size: tuple[int, int] | int | None = None,
    overlap: float = USUAL_OVERLAP,
    masks: bool = True,
    executor: Executor | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Iterator[Outcome]:
    """An `Outcome` for each photo, in order. Only the next few are under way, so memory stays flat.

    With a `tile_size`, each is cut into tiles. The options are those of `detect_tiles`.
    """
    masks = options.flag("masks", masks)
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(f"executor must be a concurrent.futures.Executor, got {type(executor).__name__}")
    if tile_size is None:
        return (
            _loading_ahead(detector, paths, masks)
            if executor is None
            else runs.outcomes(detector, paths, None, masks, executor, None)
        )
    tiles.plan(1, tile_size, overlap)  # a bad option is no photo's fault
    return runs.outcomes(detector, paths, runs.Tiling(tile_size, overlap), masks, executor, progress)


def detect_tiles(
    detector: Detector,
    image: Any,
    tile_size: tuple[int, int] | int,
    overlap: float = USUAL_OVERLAP,
    *,
    masks: bool = True,
    executor: Executor | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Detections:
    """The detections of a large image, found tile by tile and joined. The detector's limits hold for each tile.

    Args:
        image: a path, a Pillow image or an array. An array is read a tile at a time, so it may be memory-mapped.
        tile_size, overlap: as in `boxcull.tiles.plan`.
        masks: False leaves masks out, as each has the size of the whole image.
        executor: any from `concurrent.futures`, or that of `cluster`. Other processes open the model once each.
        progress: is told how many tiles are done, and of how many.
    """
    tile_size = options.image_size("tile_size", tile_size)
    (outcome,) = detect_photos(
        detector, [image], tile_size=tile_size, overlap=overlap, masks=masks, executor=executor, progress=progress
    )
    if outcome.found is None:
        raise outcome.error or AssertionError
    return outcome.found


def cluster(
    scheduler: Any, detector: Detector, *, timeout: float = 5, on_no_workers: Callable[[], object] | None = None
) -> contextlib.AbstractContextManager[Executor]:
    """For a `with` block: a Dask cluster as an executor for `detector`. Its workers need none of this machine's files.

    Args:
        scheduler: its address, or a `distributed.Client`.
        timeout: the seconds in which it must answer.
        on_no_workers: is called if the cluster has none yet. A run waits for them.
    """
    from boxcull.detector import dask_cluster

    return dask_cluster.connected(scheduler, detector, options.positive("timeout", timeout), on_no_workers)


def _loading_ahead(detector: Detector, paths: Iterable[str | os.PathLike[str]], masks: bool) -> Iterator[Outcome]:
    """The model runs here, while threads load the next photos."""

    def load(path: str | os.PathLike[str]) -> tuple[np.ndarray, Prepared, float]:
        start = time.perf_counter()
        pixels = load_photo(path)
        return pixels, detector.prepare(pixels), time.perf_counter() - start

    loaders = min(threads.get_num_threads(), _MOST_LOADERS)
    pool = ThreadPoolExecutor(loaders, "boxcull-photos")
    try:
        for path, loaded in workers.in_order(load, ((path, path) for path in paths), pool, jobs_per_worker=1):
            try:
                pixels, prepared, loading = loaded()
                outcome = runs.detected(detector, prepared, loading, masks)._replace(path=path, pixels=pixels)
            except InputError as error:
                outcome = runs.failure(path, error)
            yield outcome
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
