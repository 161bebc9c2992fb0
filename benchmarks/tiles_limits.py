"""What joining tiles costs at scale, and what tiling costs in accuracy: `python -m benchmarks.tiles_limits`."""

import contextlib
import io
import json
import math
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import boxcull as bc

TILE, OBJECTS_PER_TILE = 640, 120


def scattered_tiles(count):
    """About `count` boxes, but no fewer: what each tile sees of objects of 10 to 60 pixels. Also the windows."""
    step = TILE * 4 // 5
    random = np.random.default_rng(0)
    # The objects repeat from tile to tile, so that making the scene takes no memory beside its detections.
    corners = random.uniform(0, step, (OBJECTS_PER_TILE, 2))
    cell = np.hstack((corners, corners + random.uniform(10, 60, corners.shape)))
    boxes = np.concatenate([cell + np.tile((x, y), 2) * step for x in (-1, 0, 1) for y in (-1, 0, 1)]).clip(0, TILE)
    labels = np.tile(random.integers(0, 10, len(cell)), 9)
    visible = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    boxes, labels = boxes[visible].astype(np.float32), labels[visible]
    tile_count = math.ceil(count / len(boxes))
    windows = bc.tiles.plan(TILE + step * math.isqrt(tile_count), TILE)[:tile_count]
    return [bc.Detections(boxes, random.random(len(boxes), np.float32), labels) for _ in windows], windows


def _peak_of_a_join(count):
    import resource

    bc.tiles.join(*scattered_tiles(count))
    with contextlib.suppress(OSError):  # on Linux, ru_maxrss starts from the parent's
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def peak_gigabytes(count=10_000_000):
    """The peak of a fresh process that joins `count` boxes, with the interpreter, the input and the result."""
    bc.tiles.join(*scattered_tiles(1000))  # so that the kernels are cached
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(_peak_of_a_join, count).result() / 1e9


def time_ratio(count=10_000_000, rounds=3):
    """The processor time to join `count` boxes over that for a tenth of them: the least of interleaved `rounds`."""
    scenes, seconds = (scattered_tiles(count // 10), scattered_tiles(count)), [math.inf, math.inf]
    bc.tiles.join(*scattered_tiles(1000))
    for at, scene in [*enumerate(scenes)] * rounds:
        start = time.process_time()
        bc.tiles.join(*scene)
        seconds[at] = min(seconds[at], time.process_time() - start)
    return seconds[1] / seconds[0]


def mosaic(folder):
    """The photos of a COCO folder, packed in rows as one image; its annotations; and each photo's window."""
    labelled = json.loads((Path(folder) / "instances.json").read_text())
    photos = sorted(labelled["images"], key=lambda photo: photo["height"])
    windows, width, (x, y, bottom) = {}, 4000, (0, 0, 0)
    for photo in photos:
        x, y = (0, bottom) if x + photo["width"] > width else (x, y)
        windows[photo["id"]] = x, y, x + photo["width"], y + photo["height"]
        x, bottom = x + photo["width"], y + photo["height"]
    image = np.full((bottom, width, 3), 114, np.uint8)
    for photo in photos:
        x1, y1, x2, y2 = windows[photo["id"]]
        image[y1:y2, x1:x2] = bc.detector.load_photo(Path(folder) / photo["file_name"])
    notes = [
        note | {"image_id": 0, "bbox": np.add(note["bbox"], (*windows[note["image_id"]][:2], 0, 0)).tolist()}
        for note in labelled["annotations"]
    ]
    return image, labelled | {"images": [{"id": 0}], "annotations": notes}, list(windows.values())


def average_precision(parts, labelled):
    """COCO's AP of some `Detections` in the mosaic's pixels, with no cap on their number."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    ids = sorted(category["id"] for category in labelled["categories"])
    rows = [
        {"image_id": 0, "category_id": ids[label], "bbox": box.tolist(), "score": score}
        for found in parts
        for box, score, label in found.convert("xywh")
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {"info": {}} | labelled
        truth.createIndex()
        judge = COCOeval(truth, truth.loadRes(rows), "bbox")
        judge.params.maxDets, judge.params.areaRng = [len(rows)], judge.params.areaRng[:1]
        judge.evaluate()
        judge.accumulate()
    precision = judge.eval["precision"]
    return float(precision[precision > -1].mean())


def mosaic_precisions(detector, folder, tile_size=TILE, overlap=0.2):
    """The AP photo by photo, and that of the same photos as one tiled mosaic. `detector` has COCO's 80 classes."""
    image, labelled, windows = mosaic(folder)
    apart = [bc.tiles.shift(detector(image[y1:y2, x1:x2]), (x1, y1, x2, y2)) for x1, y1, x2, y2 in windows]
    tiled = bc.detector.detect_tiles(detector, image, tile_size, overlap)
    return average_precision(apart, labelled), average_precision([tiled], labelled)


if __name__ == "__main__":
    print(f"ten million boxes: {peak_gigabytes():.2f} GB, and {time_ratio():.1f} times the time of one million")
