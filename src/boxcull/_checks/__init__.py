"""The input gate: it converts what callers pass to what kernels read, or words the error."""
