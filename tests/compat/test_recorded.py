"""boxcull gives the answers that were recorded from the real runtimes. These tests need none of them."""

import pytest

from tests.compat import comparisons
from tests.recorded import storage

each_operator = pytest.mark.parametrize("comparison", comparisons.ALL, ids=lambda comparison: comparison.name)


def gives(comparison, answer, arguments):
    try:
        comparison.assert_gives(answer, arguments)
    except AssertionError:
        return False
    return True


@each_operator
def test_recorded_answers(comparison):
    runtime, cases = storage.load(comparison.name)
    for number, case in enumerate(cases):
        try:
            comparison.assert_gives(**case)
        except AssertionError as error:
            options = {name: case["arguments"].get(name) for name in comparison.options}
            error.add_note(f"case {number} of {runtime}, with {options}")
            raise


@each_operator
def test_each_value_of_each_option_is_recorded_where_it_matters(comparison):
    """Some case with that value fails under another, so the recording would notice an option that is ignored."""
    _, cases = storage.load(comparison.name)
    unproven = [
        (name, value)
        for name, values in comparison.options.items()
        for value in values
        if len(values) > 1
        and all(
            gives(comparison, case["answer"], case["arguments"] | {name: other})
            for case in cases
            if name in case["arguments"] and case["arguments"][name] == value
            for other in values
            if other != value
        )
    ]
    assert unproven == []
