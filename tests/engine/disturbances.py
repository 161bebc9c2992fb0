"""Signals and other threads that get in the way of a call. Each check needs a process of its own."""

import _thread
import contextlib
import hashlib
import pickle
import random
import signal
import sys
import threading
import time
from functools import partial

import numpy as np

import boxcull as bc
from boxcull._engine import hooks, threads
from boxcull._engine.code import native
from tests.engine import abuse, workloads
from tests.support import scenes

NEVER_LONG = {"plain_reformat"}  # these entries take only small input, and keep the GIL


class Alarm(Exception):
    pass


def digest(result):
    """Of the bits of all arrays within a result."""
    if isinstance(result, bc.Detections):
        result = [result.boxes, result.scores, result.labels, result.indices, result.masks, result.keypoints]
    if isinstance(result, list | tuple):
        return hashlib.sha256(" ".join(map(digest, result)).encode()).hexdigest()
    if isinstance(result, np.ndarray):
        result = result.dtype.str, result.shape, result.tobytes()
    return hashlib.sha256(pickle.dumps(result)).hexdigest()


def print_digests():
    print(bc.instruction_set())
    for side, dtype in ((5, np.float32), (9, np.float64), (45, np.float32)):
        for title, call in workloads.every(side, dtype).items():
            print(side, title, digest(call()))


def _interrupt_often(call, times, longest_wait):
    fired = []

    def ring(*_):
        fired.append(None)
        raise Alarm

    signal.signal(signal.SIGALRM, ring)
    expected, rng = digest(call()), random.Random(0)
    for count in range(times):
        with contextlib.suppress(Alarm):
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, longest_wait))
            while len(fired) == count:
                call()
    assert digest(call()) == expected


def interrupt_loops_of_calls():
    bc.set_num_threads(3)
    threads.BYTES_WORTH_A_THREAD = 1
    crowd = scenes.scene("clustered", 20_000)
    calls = {f"{function.__name__} of a crowd": partial(function, *crowd) for function in (bc.merge, bc.soft_nms)}
    for title, call in (calls | workloads.every(16)).items():
        print(title, flush=True)
        _interrupt_often(call, 36, 5e-4)


def interrupt_the_pool():
    def call():
        return threads.spread(lambda item: time.sleep(0) or item, range(4), 4)

    _interrupt_often(call, 3000, 2e-4)
    together = threading.Barrier(2)  # the pool still gives a helper
    assert sorted(threads.spread(lambda _: together.wait(), range(2), 2)) == [0, 1]


def _idle_work():
    """Native calls that go round a loop for long, with nothing in it to compare or to read."""
    task, table, thresholds, tensors, _ = workloads.native_calls(workloads.every(2)["multiclass_nms"])["detect"]
    no_rows = tuple((values[:1, :0], affine) for values, affine in tensors)
    pairs, one = np.broadcast_to(np.int32(0), (2**40, 2)), np.zeros(1, np.int32)
    return {
        "empty images": lambda: native.detect(task, table, thresholds, no_rows, (0, 1_000_000)),
        "pairs": lambda: native.link(pairs, np.zeros(1), one, 1),
    }


def interrupt_endless_calls():
    """A call that never pauses would let the handler run only once, at its end."""
    rings = iter(())

    def ring(*_):
        if next(rings, False):  # in one step, as the next signal may interrupt this handler
            raise Alarm

    def under_fire(name, entry, *arguments):
        nonlocal rings
        if name == "first_problem":
            return entry(*arguments)
        rings = iter((False, True))
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
            return entry(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    bc.set_num_threads(1)
    signal.signal(signal.SIGALRM, ring)
    for title, call in (workloads.endless() | _idle_work()).items():
        print(title, flush=True)
        with workloads.spying(under_fire), contextlib.suppress(Alarm):
            call()
            raise AssertionError("the call ran to its end")


def press_ctrl_c_in_a_batch(title, while_waiting):
    """With `while_waiting`, the caller has done its own share by then."""
    call, both_in, ends = workloads.endless()[title], threading.Barrier(3), []

    def meet_and_run(name, entry, *arguments):
        if threading.current_thread() is threading.main_thread():
            both_in.wait()
            ends.append("the caller is under way")
            return [] if while_waiting else entry(*arguments)
        both_in.wait()
        try:
            return entry(*arguments)
        except hooks.Abandoned:
            ends.append("the helper has stopped")
            raise

    def press():
        both_in.wait()
        while not ends:
            time.sleep(0.001)
        _thread.interrupt_main()

    bc.set_num_threads(2)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    threading.Thread(target=press).start()
    with workloads.spying(meet_and_run), contextlib.suppress(KeyboardInterrupt):
        call()
        raise AssertionError("the call ran to its end")
    while len(ends) < 2:
        time.sleep(0.001)
    print(ends[-1])


def exit_during_a_call():
    call, entered = workloads.endless()["soft_nms"], threading.Event()
    with workloads.spying(lambda name, entry, *arguments: entered.set() or entry(*arguments)):
        threading.Thread(target=call, daemon=True).start()
        entered.wait()
    print("leaving")


def let_other_threads_run():
    """With no switching by the clock, another thread runs only if the native function lets it."""
    calls = {}
    for call in workloads.every(130).values():
        if len(calls) < len(workloads.ENTRIES):
            calls = workloads.native_calls(call) | calls
    calls = {name: arguments for name, arguments in calls.items() if name not in NEVER_LONG}
    sys.setswitchinterval(1000)
    for name, arguments in calls.items():
        print(name, flush=True)
        gate, ran = threading.Lock(), []
        gate.acquire()
        threading.Thread(target=lambda gate=gate, ran=ran: ran.append(gate.acquire())).start()
        gate.release()
        while not ran:
            getattr(native, name)(*arguments)


def _overwrite(array, original, is_done, rng):
    values = (np.nan, np.inf, -np.inf, 0, -1, 3e38, 1e-42) if array.dtype.kind == "f" else (-1, 0, 1, 3, 2**31 - 1)
    with np.errstate(all="ignore"):
        versions = [np.flip(original), *(np.array(value).astype(array.dtype) for value in values)]
    while not is_done:
        step = rng.choice((1, 1, 3, 50))
        array[..., ::step] = np.broadcast_to(rng.choice(versions), array.shape)[..., ::step]
        array[...] = original  # so that a call often gets past its first look


def overwrite_inputs(rounds=5, side=70):
    """Each array that a native function gets, in turn. Those of a public call are the caller's own."""
    rng = random.Random(0)
    sys.setswitchinterval(1e-4)
    for title, call in workloads.every(side).items():
        for name, arguments in workloads.native_calls(call).items():
            print(f"{name}, from {title}", flush=True)
            for array in abuse.arrays_in(arguments):
                if not array.flags.writeable or array.size < side:
                    continue
                is_done = []
                writer = threading.Thread(target=_overwrite, args=(array, array.copy(), is_done, rng), daemon=True)
                writer.start()
                for _ in range(rounds):
                    with contextlib.suppress(ValueError):
                        getattr(native, name)(*arguments)
                is_done.append(None)
                writer.join()
