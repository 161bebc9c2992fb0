"""Photos of any kind as uint8 RGB."""

import contextlib
import io
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from boxcull._checks import inputs
from boxcull._checks.arrays import as_array
from boxcull.errors import InputError

MAX_PIXELS = 1_000_000_000  # in a file that is cut into tiles; reading it takes 7 bytes for each
MAX_SENT_BYTES = 2**30

_WHITE = 255
_PIXELS_AT_A_TIME = 1 << 22
_lifting = threading.Lock()


class PhotoFile(NamedTuple):
    """A file's content, for a process that may not see the file."""

    name: str
    content: bytes


def load_photo(image: Any) -> np.ndarray:
    """uint8 RGB [H, W, 3], as a viewer shows it: upright by its EXIF tag, and on white where it is transparent.

    `image` is a path, a Pillow image, or a uint8 or uint16 array: grey [H, W], RGB [H, W, 3] or RGBA [H, W, 4].
    """
    if isinstance(image, str | os.PathLike):
        return _from_file(image, image)
    if isinstance(image, PhotoFile):
        return _from_file(image.name, io.BytesIO(image.content))
    if isinstance(image, Image.Image):
        return _from_picture(ImageOps.exif_transpose(image))
    return _from_array(as_array("image", image))


def read_file(path: str | os.PathLike[str]) -> PhotoFile:
    with _reading(path):
        inputs.check_size("a photo that is sent whole", os.path.getsize(path), MAX_SENT_BYTES, "bytes")
        return PhotoFile(os.fspath(path), Path(path).read_bytes())


def load_large(image: Any) -> np.ndarray:
    """An array whose tiles `load_photo` takes. A file may be past Pillow's own limit, and an array is not read."""
    if isinstance(image, Image.Image):
        return load_photo(image)
    if not isinstance(image, str | os.PathLike):
        return _checked(as_array("image", image))
    with _reading(image), _without_pillows_limit(), Image.open(image) as picture:
        inputs.check_size("an image", picture.width * picture.height, MAX_PIXELS, "pixels")
        ImageOps.exif_transpose(picture, in_place=True)
        width, height = picture.size
        pixels, step = np.empty((height, width, 3), np.uint8), _PIXELS_AT_A_TIME // width + 1
        for top in range(0, height, step):  # converting all at once would take several more copies
            pixels[top : top + step] = _from_picture(picture.crop((0, top, width, min(top + step, height))))
        return pixels


@contextlib.contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Pillow has only this one setting, for the whole process."""
    with _lifting:
        usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = usual


def _from_file(path: str | os.PathLike[str], source: Any) -> np.ndarray:
    with _reading(path), Image.open(source) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        return _from_picture(picture)


@contextlib.contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"{path} has too many pixels to be one photo: cut it into tiles (--tile)") from None
    except UnidentifiedImageError:
        raise InputError(f"{path} cannot be read: it is not a picture in a format that Pillow knows") from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders report damage with errors of many kinds
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _from_picture(picture: Image.Image) -> np.ndarray:
    if picture.mode.startswith("I"):  # Pillow's own conversion would cut these off at 255
        values = np.asarray(picture)
        if values.size and not 0 <= values.min() <= values.max() <= 65535:
            raise InputError(f"image must have 8 or 16 bits, got values from {values.min()} to {values.max()}")
        return _from_array(values.astype(np.uint16))
    if picture.mode == "F":
        return _from_array(np.asarray(picture))
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    return _from_array(np.asarray(picture if picture.mode == mode else picture.convert(mode)))


def _checked(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise InputError(f"image must be uint8 or uint16, so that the value of white is known; got {pixels.dtype}")
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise inputs.wrong_shape("image", "[H, W], [H, W, 3] or [H, W, 4]", pixels.shape)
    return pixels


def _from_array(pixels: np.ndarray) -> np.ndarray:
    inputs.check_size("image", _checked(pixels).size)
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.shape[2:] == (4,):
        picture = Image.fromarray(pixels)
        paper = Image.new("RGB", picture.size, (_WHITE,) * 3)
        paper.paste(picture, mask=picture)
        return np.asarray(paper)
    return pixels if pixels.shape[2:] == (3,) else pixels.reshape(*pixels.shape[:2], 1).repeat(3, axis=2)
