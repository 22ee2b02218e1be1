"""Lists, reads and encodes image files."""

import io
import re
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from scenario_gen.core.errors import InputError

MAX_IMAGE_PIXELS = 150_000_000
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".tif", ".tiff")


def list_image_paths(path: Path) -> list[Path]:
    """Returns `path` if it is an image file, or else the non-hidden image files under it, sorted."""
    candidates = path.rglob("[!.]*") if path.is_dir() else [path]
    return sorted(entry for entry in candidates if entry.suffix.lower() in IMAGE_SUFFIXES and entry.is_file())


def sort_paths_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sorts `paths` case-insensitively, with 2.png before 10.png."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(24), path.as_posix().lower()))


def read_image(path: Path, mode: str = "RGB", size_px: tuple[int, int] | None = None) -> np.ndarray:
    """Returns the image at `path` as a uint8 array in the Pillow `mode`, with its EXIF orientation applied.

    `size_px` is the (width, height) that its labels assume. If only the stored orientation has it, that is returned.
    """
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored_image:
            if stored_image.width * stored_image.height > MAX_IMAGE_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(stored_image)
            if size_px is not None and image.size != size_px:
                if stored_image.size != size_px:
                    raise InputError(f"{path}: is {image.size} px, but its labels are for {size_px}.")
                image = stored_image
            # Pillow would clip 16-bit values to 8 bits instead of scaling them.
            if image.mode.startswith("I"):
                image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
            return np.array(image if image.mode == mode else image.convert(mode))
    except Image.DecompressionBombError:
        raise InputError(f"{path}: its pixel count exceeds the maximum of {MAX_IMAGE_PIXELS}.") from None
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path}: cannot be read as an image: {getattr(error, 'strerror', None) or error}") from None


def encode_image(image: np.ndarray, format: str, **options: Any) -> bytes:
    """Encodes the array `image` in the Pillow `format`, with the encoder's `options`."""
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, format, **options)
    return stream.getvalue()
