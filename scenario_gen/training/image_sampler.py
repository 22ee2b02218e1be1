"""Uniform sampling of the images in a directory."""

from pathlib import Path

import cv2
import numpy as np

from scenario_gen.core.errors import InputError
from scenario_gen.dataset.manifest import MANIFEST_FILENAME
from scenario_gen.io.hashing import compute_sha256
from scenario_gen.io.images import list_image_paths, read_image
from scenario_gen.training.cache import ArrayCache, ArrayDict


class ImageDirectorySampler:
    """Samples from every image under `directory`, or from the train split if it is a dataset."""

    def __init__(self, directory: Path, cache: ArrayCache) -> None:
        is_dataset = (directory / MANIFEST_FILENAME).is_file()
        self.image_paths = list_image_paths(directory / "images" / "train" if is_dataset else directory)
        if not self.image_paths:
            raise InputError(f"{directory}: contains no images.")
        self.cache = cache
        # Files are identified by name and size, because hashing a large collection would take minutes.
        self.cache_keys = [
            compute_sha256(f"{path.relative_to(directory)} {path.stat().st_size}")[:24] for path in self.image_paths
        ]
        self.digest = compute_sha256("".join(self.cache_keys))

    def sample_image(self, rng: np.random.Generator, panorama_height_px: int | None = None) -> np.ndarray:
        """Returns an (H, W, 3) uint8 image. With `panorama_height_px` it must be 2:1, and is resized to that height."""
        index = rng.integers(len(self.image_paths))
        path = self.image_paths[index]

        def compute_entries() -> list[ArrayDict]:
            image = read_image(path)
            if panorama_height_px:
                height, width = image.shape[:2]
                if abs(width / height - 2) > 0.02:
                    raise InputError(f"{path}: a panorama must have an aspect ratio of 2:1; got {width}x{height}.")
                image = cv2.resize(image, (2 * panorama_height_px, panorama_height_px), interpolation=cv2.INTER_AREA)
            return [{"image": image}]

        return self.cache.load_arrays(f"{self.cache_keys[index]}-{panorama_height_px}", 0, compute_entries)["image"]
