import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import boxcull as bc
from boxcull._engine import threads as engine_threads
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
        raise bc.InputError(item)

    with pytest.raises(bc.InputError, match="first"):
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


def test_any_error_in_a_helper_reaches_the_caller_and_ends_the_batch():
    both, helper_is_done, taken = threading.Barrier(2, timeout=250), threading.Event(), []
    caller = threading.current_thread()

    class Pool:
        def offer(self, job):
            threading.Thread(target=lambda: (job(), helper_is_done.set())).start()

    def work(item):
        taken.append(item)
        both.wait()
        if threading.current_thread() is not caller:
            raise MemoryError
        helper_is_done.wait(250)

    with mock.patch.object(engine_threads, "_pool", Pool()), pytest.raises(MemoryError):
        engine_threads.spread(work, range(9), 2)
    assert sorted(taken) == [0, 1]


def test_the_caller_does_the_work_where_no_thread_can_start(monkeypatch):
    monkeypatch.setattr(engine_threads, "_pool", engine_threads._Pool())
    with mock.patch("_thread.start_new_thread", side_effect=RuntimeError):
        assert engine_threads.spread(abs, [-1, -2, -3], 3) == [1, 2, 3]


def test_a_bad_thread_count_is_refused():
    with pytest.raises(bc.InputError, match="count must be an integer from 1"):
        bc.set_num_threads(0)
