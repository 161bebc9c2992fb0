import numba
import pytest
from hypothesis import HealthCheck, settings

import boxcull as bc
from boxcull.kernels.jit import Kernel

# Seeded, so that a failure repeats; and a first example may have to compile.
settings.register_profile(
    "quick", max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=3000, derandomize=False)
settings.load_profile("quick")


def _fits(value, declared):
    given = numba.typeof(value)
    if not isinstance(declared, numba.types.Array):
        return given == declared
    return (
        isinstance(given, numba.types.Array)
        and (given.dtype, given.ndim) == (declared.dtype, declared.ndim)
        and (declared.layout == "A" or value.flags.c_contiguous)
        and (given.mutable or not declared.mutable)
    )


def _check_kernel_calls():
    """In use nothing checks a kernel's arguments against its signature, so every call in the tests does."""
    compile_variant = Kernel.__missing__

    def checked_variant(kernel, key):
        entry = compile_variant(kernel, key)
        signature = kernel.signature(key)
        assert key in kernel.keys_of_all_variants(), "warmup() would not compile this variant"

        def checked(*arguments):
            for position, (value, declared) in enumerate(zip(arguments, signature, strict=True)):
                assert _fits(value, declared), f"argument {position} is {numba.typeof(value)}, not {declared}"
            return entry(*arguments)

        kernel[key] = checked
        return checked

    Kernel.__missing__ = checked_variant


_check_kernel_calls()


@pytest.fixture
def threads():
    """`threads(n)` sets the thread count for one test."""
    yield bc.set_num_threads
    bc.set_num_threads(None)
