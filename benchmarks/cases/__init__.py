"""Each module here has a `cases()` that yields `harness.Case`s."""
