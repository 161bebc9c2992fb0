"""`python -m benchmarks`: boxcull beside its peers, in one run, with equal results."""

import os

for variable in (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
):
    os.environ[variable] = "1"  # one thread each; libraries read these as they load
