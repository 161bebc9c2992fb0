"""The functions that Python calls. Each checks whatever the kernels behind it rely on."""
