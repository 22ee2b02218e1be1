"""Ego masks: images that mark the pixels in which a camera sees its own vehicle."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from scenario_gen.cameras.lens import Lens
from scenario_gen.core.errors import InputError
from scenario_gen.core.labels import Mask

_ASPECT_RATIO_TOLERANCE = 0.02


def read_ego_mask(path: Path, lens: Lens) -> Mask | None:
    """Returns the black pixels of the image at `path`, resized to the size of `lens`, or None if there are none.

    The image may have any size with the aspect ratio of `lens`.
    """
    try:
        return _read_cached_mask(path, path.stat().st_mtime_ns, lens)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot be read as an image: {error}") from None


@lru_cache(maxsize=64)
def _read_cached_mask(path: Path, modified_ns: int, lens: Lens) -> Mask | None:
    """`modified_ns` is only a cache key."""
    width, height = lens.size_px
    with Image.open(path) as image:
        if abs(image.width / image.height * height / width - 1) > _ASPECT_RATIO_TOLERANCE:
            raise InputError(
                f"{path}: must have the aspect ratio of its camera, {width} × {height} px; "
                f"got {image.width} × {image.height} px."
            )
        # Transparent pixels are not part of the mask.
        opaque_image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        gray = np.array(opaque_image.convert("L").resize(lens.size_px, Image.Resampling.NEAREST))
    is_ego = gray <= gray.max() / 2  # a mask has the values 0 and 255, or 0 and 1
    u, v = np.clip(np.rint(lens.center_px), 0, np.subtract(lens.size_px, 1)).astype(int)
    if is_ego[v, u]:
        raise InputError(f"{path}: is black at the principal point. Black must mark the vehicle, and white the scene.")
    return Mask.from_array(is_ego) if is_ego.any() else None
