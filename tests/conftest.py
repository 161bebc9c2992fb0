import pytest
from hypothesis import HealthCheck, settings

import boxcull as bc

pytest_plugins = ["tests.support.skips"]

# Seeded, so that a failure repeats.
settings.register_profile(
    "quick", max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=3000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture
def threads():
    """`threads(n)` sets the thread count for one test."""
    yield bc.set_num_threads
    bc.set_num_threads(None)
