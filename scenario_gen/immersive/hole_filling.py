"""Fills the unknown pixels of an image by pull-push interpolation."""

import cv2
import numpy as np

# A quarter of its pixels make a coarser pixel fully known, so that a thin line keeps its weight nearby.
_MIN_COVERAGE = 0.25


def fill_holes(image: np.ndarray, known_mask: np.ndarray) -> np.ndarray:
    """Returns the (H, W, 3) `image` as float32, with pixels outside (H, W) `known_mask` set to nearby averages."""
    return _interpolate_pyramid(np.dstack([image * known_mask[..., None], known_mask]).astype(np.float32))


def _interpolate_pyramid(premultiplied: np.ndarray) -> np.ndarray:
    """Returns the (H, W, 3) colors for (H, W, 4) `premultiplied` colors and their coverage."""
    height, width = premultiplied.shape[:2]
    if max(height, width) == 1:
        return premultiplied[..., :3] / max(premultiplied[0, 0, 3], 1e-9)
    downsampled = cv2.resize(premultiplied, ((width + 1) // 2, (height + 1) // 2), interpolation=cv2.INTER_AREA)
    coarse_colors = _interpolate_pyramid(downsampled / np.maximum(downsampled[..., 3:], _MIN_COVERAGE))
    return premultiplied[..., :3] + (1 - premultiplied[..., 3:]) * cv2.resize(coarse_colors, (width, height))
