"""Photos of any kind as uint8 RGB."""

import os
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from boxcull import inputs
from boxcull.arrays import as_array
from boxcull.errors import InputError

_WHITE = 255


def load_photo(image: Any) -> np.ndarray:
    """uint8 RGB [H, W, 3], as a viewer shows it: upright by its EXIF tag, and on white where it is transparent.

    `image` is a path, a Pillow image, or a uint8 or uint16 array: grey [H, W], RGB [H, W, 3] or RGBA [H, W, 4].
    """
    if isinstance(image, str | os.PathLike):
        return _from_file(image)
    if isinstance(image, Image.Image):
        return _from_picture(ImageOps.exif_transpose(image))
    return _from_array(as_array("image", image))


def _from_file(path: str | os.PathLike[str]) -> np.ndarray:
    try:
        with Image.open(path) as picture:
            ImageOps.exif_transpose(picture, in_place=True)
            return _from_picture(picture)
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


def _from_array(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise InputError(f"image must be uint8 or uint16, so that the value of white is known; got {pixels.dtype}")
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise inputs.wrong_shape("image", "[H, W], [H, W, 3] or [H, W, 4]", pixels.shape)
    inputs.check_size("image", pixels.size)
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.shape[2:] == (4,):
        picture = Image.fromarray(pixels)
        paper = Image.new("RGB", picture.size, (_WHITE,) * 3)
        paper.paste(picture, mask=picture)
        return np.asarray(paper)
    return pixels if pixels.shape[2:] == (3,) else pixels.reshape(*pixels.shape[:2], 1).repeat(3, axis=2)
