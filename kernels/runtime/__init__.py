"""What a kernel has in place of Python's run time: memory, errors, and a way to be interrupted."""
