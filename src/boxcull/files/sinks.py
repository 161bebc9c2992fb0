"""Where finished rows of text go: one file, or a folder with a file for each image. Both are whole or absent."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from boxcull import saving
from boxcull.errors import InputError
from boxcull.files.paths import PathLike, without_ending

#: Takes some rows, without line ends. An interrupt leaves all of them written or none.
AddRows: TypeAlias = Callable[[Sequence[str]], None]
#: Takes a path inside the folder, and all the rows of that file.
AddFile: TypeAlias = Callable[[str, Sequence[str]], None]


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")  # a file name need not be valid Unicode


def _lines(rows: Sequence[str]) -> bytes:
    return _encoded("\n".join([*rows, ""]))


@contextlib.contextmanager
def line_file(path: PathLike) -> Iterator[AddRows]:
    with saving.whole_file(path) as draft, draft.open("wb") as file:

        def add(rows: Sequence[str]) -> None:
            file.write(_lines(rows))

        yield add


@contextlib.contextmanager
def json_list(path: PathLike) -> Iterator[AddRows]:
    with saving.whole_file(path) as draft, draft.open("wb") as file:
        before = "[\n"

        def add(rows: Sequence[str]) -> None:
            nonlocal before
            if rows:
                data = _encoded(before + ",\n".join(rows))
                before = ",\n"  # Python takes an interrupt only after the call below, so the two go together
                file.write(data)

        yield add
        file.write(b"[]\n" if before == "[\n" else b"\n]\n")


@contextlib.contextmanager
def folder(path: PathLike) -> Iterator[AddFile]:
    """The files appear when the block ends without an error. Other files in the folder stay as they are."""
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} must be a folder to write, got a file")
    draft = (target if target.exists() else target.parent) / f".{os.urandom(4).hex()}.part"
    finished, unfinished = draft / "finished", draft / "unfinished"
    try:
        finished.mkdir(parents=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None

    def add(name: str, rows: Sequence[str]) -> None:
        if (target / name).is_dir():
            raise InputError(f"{Path(path, name)} must be a file to write, got a folder")
        unfinished.write_bytes(_lines(rows))
        (finished / name).parent.mkdir(parents=True, exist_ok=True)
        unfinished.replace(finished / name)

    try:
        yield add
        _move_into(finished, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _move_into(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for name in os.listdir(source):
            _move_into(source / name, target / name)
    else:
        source.replace(target)


def one_image_only(path: PathLike) -> InputError:
    return InputError(f"{path} can hold YOLO text for one image, got several. Name a folder instead")


class LabelNames:
    """Gives each image a .txt path of its own, which stays inside the folder whatever the image is called."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def claim(self, image: str) -> str:
        """a/b.jpg gets a/b.txt; if that is taken, a/b.jpg.txt, then a/b.jpg.2.txt."""
        given = PureWindowsPath(image.replace("\0", "_"))  # which splits at both kinds of slash
        path = "/".join(part for part in given.parts[bool(given.anchor) :] if part != "..") or "image"
        name, attempt = f"{without_ending(path)}.txt", 0
        while name.casefold() in self._taken:  # some file systems ignore case
            attempt += 1
            name = f"{path}.txt" if attempt == 1 else f"{path}.{attempt}.txt"
        self._taken.add(name.casefold())
        return name
