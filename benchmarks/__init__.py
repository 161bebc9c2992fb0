"""`python -m benchmarks`: boxcull beside its peers, in one run, with equal results."""
