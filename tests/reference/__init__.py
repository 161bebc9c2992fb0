"""Slow, obvious NumPy versions of what the kernels do. They import nothing from boxcull."""
