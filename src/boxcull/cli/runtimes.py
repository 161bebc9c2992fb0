"""Keeping the inference runtimes' own logging out of a command's messages."""

import contextlib
import os
from collections.abc import Iterator

_STDERR = 2


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """For opening a model. LiteRT logs from native code, with no setting to stop it; its errors are raised too."""
    with open(os.devnull, "w") as nowhere:
        saved = os.dup(_STDERR)
        try:
            os.dup2(nowhere.fileno(), _STDERR)
            yield
        finally:
            os.dup2(saved, _STDERR)
            os.close(saved)
