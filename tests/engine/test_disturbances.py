import os

import pytest

from tests.engine import disturbances, workloads
from tests.engine.isolated import output_of

needs_timer = pytest.mark.skipif(os.name == "nt", reason="needs setitimer")


@needs_timer
def test_a_handler_that_raises_leaves_every_function_working():
    assert set(output_of(disturbances.interrupt_loops_of_calls).splitlines()) > set(workloads.every(2))


@needs_timer
def test_a_handler_that_raises_leaves_the_pool_working():
    assert output_of(disturbances.interrupt_the_pool) == ""


@needs_timer
def test_a_signal_ends_a_call_that_would_go_on_for_long():
    assert set(output_of(disturbances.interrupt_endless_calls).splitlines()) > set(workloads.endless(8))


@pytest.mark.parametrize(
    ("title", "while_waiting"), [("head", False), ("multiclass_nms", False), ("onnx", False), ("onnx", True)]
)
def test_ctrl_c_stops_the_helpers_of_a_batch(title, while_waiting):
    assert output_of(disturbances.press_ctrl_c_in_a_batch, title, while_waiting) == "the helper has stopped\n"


def test_a_process_can_end_while_a_daemon_thread_is_in_a_call():
    assert output_of(disturbances.exit_during_a_call) == "leaving\n"


def test_long_calls_release_the_gil():
    assert (
        set(output_of(disturbances.let_other_threads_run).split()) == set(workloads.ENTRIES) - disturbances.NEVER_LONG
    )


def test_another_thread_may_overwrite_any_input():
    overwritten = {line.partition(",")[0] for line in output_of(disturbances.overwrite_inputs).splitlines()}
    assert overwritten == set(workloads.ENTRIES)
