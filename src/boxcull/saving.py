"""Writing a file whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from boxcull.errors import InputError


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if the block ends without an error."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{target} must be a file to write, got a folder")
    if target.exists() and not target.is_file():  # /dev/stdout or a pipe cannot be replaced
        yield target
        return
    target = target.resolve()  # so that a link stays a link
    draft = target.with_name(f".{os.urandom(4).hex()}.part{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, draft)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
