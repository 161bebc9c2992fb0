"""Targets that have no peer: memory, growth with size, threads, start-up and Ctrl-C."""

import functools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

import boxcull as bc
from benchmarks import tiles_limits
from tests.support import data, scenes

ROOT = Path(__file__).parents[1]


class Limit(NamedTuple):
    name: str
    measure: Callable[[], float]
    unit: str
    most: float | None = None
    least: float | None = None


def in_new_process(program, **environment):
    """What `program` prints, as a number."""
    command = [sys.executable, "-c", program]
    return float(
        subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True, stdout=subprocess.PIPE).stdout
    )


def memory_status(field):
    """Megabytes, from Linux."""
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * 1024 / 1e6


def peak_growth(call):
    """How far the resident memory rises during `call`, in megabytes."""
    Path("/proc/self/clear_refs").write_text("5")
    before = memory_status("VmRSS")
    call()
    return memory_status("VmHWM") - before


def variant_call(variant, count, kind="clustered"):
    boxes, scores = (scenes.rotated if variant == "rotated nms" else scenes.scene)(kind, count)
    if variant == "fuse":
        return functools.partial(bc.fuse, [bc.Detections(boxes[model::2], scores[model::2]) for model in range(2)])
    if variant == "rotated nms":
        return functools.partial(bc.nms, boxes, scores, box_format="cxcywhr")
    return functools.partial(getattr(bc, variant), boxes, scores)


def working_memory(variant, count, kind="clustered"):
    program = (
        f"from benchmarks.limits import *; variant_call({variant!r}, 9)();"
        f"print(peak_growth(variant_call({variant!r}, {count}, {kind!r})))"
    )
    return in_new_process(program, MALLOC_MMAP_THRESHOLD_="65536")  # so that freed memory hides none that is needed


def seconds(call, repeats=7):
    call()
    return statistics.median(timeit.repeat(call, number=1, repeat=repeats))


def time_growth(variant, count, kind):
    return seconds(variant_call(variant, 10 * count, kind)) / seconds(variant_call(variant, count, kind), 21)


def memory_growth(variant):
    return working_memory(variant, 1_000_000) / working_memory(variant, 100_000)


def two_thread_gain(images):
    output = np.resize(data.recording("agpl/yolov8n_int8")["output"], (images, 84, 8400))
    call, gains = functools.partial(bc.heads.YoloV8(num_classes=80, score_threshold=0.001), output), []
    for _ in range(15):
        bc.set_num_threads(2)
        both = seconds(call, 3)
        bc.set_num_threads(1)
        gains.append(seconds(call, 3) / both)
    return statistics.median(gains)


def growth_over_a_million_calls():
    boxes, scores = scenes.scene("clustered", 20)
    head, output = (
        bc.heads.YoloV8(num_classes=1),
        bc.Quantized(scenes.quantize(scores, "int8").values.reshape(1, 5, 4), 0.01),
    )

    def calls(count):
        for _ in range(count):
            bc.nms(boxes, scores)
            head(output)

    calls(10_000)
    return peak_growth(functools.partial(calls, 1_000_000))


FIRST_NMS = "import boxcull, numpy; boxcull.nms(numpy.ones((9, 4), 'f'), numpy.ones(9, 'f'))"
FIRST_HEAD = "import boxcull, numpy; boxcull.heads.YoloV8(num_classes=80)(numpy.ones((1, 84, 99), 'f'))"


def process_seconds(*arguments, **environment):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=os.environ | environment, check=True)
    return time.perf_counter() - start


def warm_start():
    """Over the time that Numba needs for one trivial cached function."""
    with tempfile.TemporaryDirectory() as folder:
        trivial = Path(folder, "trivial.py")
        trivial.write_text("import numba\n@numba.njit(cache=True)\ndef add(x): return x + 1\nadd(1)\n")
        return statistics.median(process_seconds("-c", FIRST_NMS) / process_seconds(trivial) for _ in range(9))


def cold_start(program):
    with tempfile.TemporaryDirectory() as folder:
        return process_seconds("-c", program, NUMBA_CACHE_DIR=folder)


def seconds_to_stop():
    program = (
        "import boxcull; from tests.support import scenes; boxes, scores = scenes.scene('pile', 3_000_000);"
        "boxcull.nms(boxes[:9], scores[:9]); print(flush=True); boxcull.nms(boxes, scores, 1, overlap='ios')"
    )
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        process.stdout.readline()
        time.sleep(2)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.wait()
    return time.perf_counter() - start


def limits():
    partial = functools.partial
    for kind in ("clustered", "apart"):
        yield Limit(f"memory: nms, 1,000,000 {kind}", partial(working_memory, "nms", 1_000_000, kind), "MB", 150)
    yield Limit("memory: growth over a million calls", growth_over_a_million_calls, "MB", 1)
    for variant in ("nms", "soft_nms", "matrix_nms", "merge", "fuse", "rotated nms"):
        for count in (10_000, 100_000):
            yield Limit(
                f"growth: time of {variant}, {count:,} apart to ten times that",
                partial(time_growth, variant, count, "apart"),
                "x",
                15,
            )
    for variant in ("soft_nms", "matrix_nms", "merge", "fuse", "rotated nms"):
        yield Limit(f"growth: memory of {variant}, 100,000 to ten times that", partial(memory_growth, variant), "x", 11)
    for variant in ("soft_nms", "matrix_nms", "merge", "fuse", "rotated nms"):
        yield Limit(
            f"growth: time of {variant}, 10,000 half padding to ten times that",
            partial(time_growth, variant, 10_000, "padded"),
            "x",
            15,
        )
    yield Limit("memory: tiles.join, 10,000,000 boxes", tiles_limits.peak_gigabytes, "GB", 1.5)
    yield Limit("growth: time of tiles.join, 1,000,000 to ten times that", tiles_limits.time_ratio, "x", 15)
    for images in (8, 64):
        yield Limit(
            f"threads: two over one, YoloV8 batch of {images}", partial(two_thread_gain, images), "x", least=1.6
        )
    yield Limit("start-up: first nms, warm cache, over Numba's least", warm_start, "x", 1.2)
    yield Limit("start-up: first nms, cold cache", partial(cold_start, FIRST_NMS), "s", 5)
    yield Limit("start-up: first head, cold cache", partial(cold_start, FIRST_HEAD), "s", 10)
    yield Limit("Ctrl-C: from the signal to the exit", seconds_to_stop, "s", 1)
