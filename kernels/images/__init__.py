"""Kernels that write pixels."""
