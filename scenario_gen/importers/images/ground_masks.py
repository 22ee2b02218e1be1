"""Ground masks: images whose white pixels mark the free ground on which an actor can stand."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from scenario_gen.cameras.lens import has_same_aspect_ratio
from scenario_gen.core.errors import InputError
from scenario_gen.io.images import encode_image

# Antialiasing and JPEG give a binary mask some intermediate values. A map of several classes has more.
_INTERMEDIATE_RANGE = (0.1, 0.9)  # as fractions of the maximum
_MAX_INTERMEDIATE_FRACTION = 0.1


def encode_ground_mask(path: Path, size_px: tuple[int, int]) -> bytes:
    """Returns the binary mask at `path` as a PNG of `size_px` (width, height), with 255 on the ground and otherwise 0.

    The mask may have any size with that aspect ratio, and any value for the ground. Transparent pixels are not ground.
    """
    values = _read_mask_values(path)
    height, width = values.shape
    if not has_same_aspect_ratio((width, height), size_px):
        raise InputError(
            f"{path}: must have the aspect ratio of its image, {size_px[0]} × {size_px[1]} px; "
            f"got {width} × {height} px."
        )
    low, high = np.multiply(_INTERMEDIATE_RANGE, values.max())
    if ((values > low) & (values < high)).mean() > _MAX_INTERMEDIATE_FRACTION:
        raise InputError(
            f"{path}: a ground mask must be white on free ground and black elsewhere; "
            f"got {len(np.unique(values))} levels. Convert a map of classes to a binary mask."
        )
    mask = Image.fromarray((values > values.max() / 2) * np.uint8(255))
    return encode_image(np.asarray(mask.resize(size_px, Image.Resampling.NEAREST)), "PNG")


def _read_mask_values(path: Path) -> np.ndarray:
    """Returns the (H, W) maximum over the color channels, at the file's own bit depth."""
    try:
        with Image.open(path) as stored_image:
            image = ImageOps.exif_transpose(stored_image)
            if image.mode.startswith(("I", "F")):
                return np.array(image)
            pixels = np.array(image.convert("RGBA"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image: {error}") from None
    return pixels[..., :3].max(axis=2) * (pixels[..., 3] > 127)
