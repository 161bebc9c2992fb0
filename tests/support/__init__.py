"""Inputs and peer runtimes, for the tests and the benchmark."""
