import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from boxcull.engine import threads as engine_threads

import boxcull as bc
from tests.support import scenes

HEAD = bc.heads.YoloV8(num_classes=80, max_detections=50)


def batch(seed=0, images=16):
    rng = np.random.default_rng(seed)
    boxes = np.float32(rng.uniform(20, 200, (images, 4, 600)))
    return np.concatenate([boxes, scenes.sparse_scores((images, 80, 600), rng)], axis=1)


def test_any_number_of_threads_gives_the_same_answer(threads):
    output = batch(images=37)
    alone = [HEAD(image[None])[0] for image in output]
    for count in (1, 2, 5):
        threads(count)
        assert bc.get_num_threads() == count
        assert HEAD(output) == alone


def test_work_is_spread_and_the_first_error_wins():
    both = threading.Barrier(2, timeout=30)

    def fail_together(item):
        both.wait()
        raise KeyError(item)

    with pytest.raises(KeyError, match="first"):
        engine_threads.spread(fail_together, ["first", "second"], 2)


def test_eight_threads_share_one_head(threads):
    threads(2)
    outputs = [batch(seed, images=1 + 5 * seed) for seed in range(4)]
    expected = list(map(HEAD, outputs))
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(HEAD, outputs * 12)) == expected * 12


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_heads_and_results_cross_to_other_processes(threads, method):
    threads(2)
    expected = HEAD(output := batch())  # so that a fork finds the pool running
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert pool.submit(HEAD, output).result(timeout=250) == expected


def test_only_a_crowd_is_handed_to_another_thread(monkeypatch):
    handed, call = [], engine_threads.call
    monkeypatch.setattr(
        engine_threads, "call", lambda kernel, long, *rest: handed.append(long) or call(kernel, long, *rest)
    )
    for kind in ("clustered", "pile"):
        bc.merge(*scenes.scene(kind, 9000))
    assert handed == [False, True]


@pytest.mark.skipif(os.name == "nt", reason="needs setitimer")
@pytest.mark.parametrize("function", [bc.nms, bc.merge, bc.soft_nms, bc.matrix_nms])
def test_a_signal_ends_a_call_that_would_take_hours(function):
    boxes, scores = scenes.scene("pile", 2_000_000)
    options = {"score_threshold": None} | ({} if function is bc.matrix_nms else {"iou_threshold": 1})
    if function is bc.nms:
        options["overlap"] = "ios"
    function(boxes[:9], scores[:9], **options)

    def interrupt(*_):
        raise InterruptedError

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, 0.6)
    try:
        with pytest.raises(InterruptedError):
            function(boxes, scores, **options)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    engine_threads._pool.shutdown()  # returns only if the kernel has stopped too
    engine_threads._forget_pool()


def test_a_bad_thread_count_is_refused():
    with pytest.raises(bc.InputError, match="count must be an integer from 1"):
        bc.set_num_threads(0)
