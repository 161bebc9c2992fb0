"""The suppression functions: their signatures, checks and docstrings."""
