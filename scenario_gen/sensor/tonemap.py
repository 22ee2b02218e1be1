"""Bloom, and tone mapping from linear radiance to 8-bit sRGB. A radiance of 1 is diffuse white."""

import cv2
import numpy as np

from scenario_gen.core.jit import jit

_MAX_RADIANCE = 4.0
_KNEE_RADIANCE = 0.5
_TABLE_SIZE = 1 << 15
# Channel crosstalk: this fraction of a pixel's peak radiance above the threshold is added to all its channels.
_CROSSTALK_FRACTION = 0.03
_CROSSTALK_THRESHOLD = 2
_BLOOM_THRESHOLD = 1.8
_BLOOM_LEVEL_COUNT = 5
_BLOOM_SIZE_PX = 480  # the approximate size of the bloom pyramid's finest level


def _compute_srgb_levels(radiance: np.ndarray) -> np.ndarray:
    """Returns unrounded levels in [0, 255]. The tone curve is linear up to the knee, and then approaches 1."""
    shoulder = 1 - (1 - _KNEE_RADIANCE) * np.exp((_KNEE_RADIANCE - radiance) / (1 - _KNEE_RADIANCE))
    compressed = np.where(radiance < _KNEE_RADIANCE, radiance, shoulder)
    return 255 * np.where(compressed < 0.0031308, 12.92 * compressed, 1.055 * compressed ** (1 / 2.4) - 0.055)


_TABLE_RADIANCE = np.linspace(0, _MAX_RADIANCE, _TABLE_SIZE)
_TABLE_LEVELS = _compute_srgb_levels(_TABLE_RADIANCE)
_LEVEL_BY_RADIANCE = np.round(_TABLE_LEVELS).astype(np.uint8)
_RADIANCE_BY_LEVEL = np.interp(np.arange(256), _TABLE_LEVELS, _TABLE_RADIANCE).astype(np.float32)


def convert_srgb_to_radiance(image: np.ndarray) -> np.ndarray:
    """Returns the (H, W, 3) float32 radiance that `tonemap_to_srgb` maps to the uint8 sRGB `image`.

    This is for renderers whose output is already tone-mapped. A fully saturated highlight, such as (255, 0, 0), is
    outside the sensor's gamut and has slightly negative components.
    """
    radiance = cv2.LUT(image, _RADIANCE_BY_LEVEL)
    # The table gives the radiance after crosstalk, which has also increased the peak that it is computed from.
    peak_radiance = np.maximum(np.maximum(radiance[..., 0], radiance[..., 1]), radiance[..., 2])
    has_crosstalk = peak_radiance > _CROSSTALK_THRESHOLD
    excess = peak_radiance[has_crosstalk] - _CROSSTALK_THRESHOLD
    radiance[has_crosstalk] -= excess[:, None] * (_CROSSTALK_FRACTION / (1 + _CROSSTALK_FRACTION))
    return radiance


@jit(fastmath=True)
def tonemap_to_srgb(radiance: np.ndarray, valid_mask: np.ndarray) -> np.ndarray:
    """Returns the (H, W, 3) float32 `radiance` as uint8 sRGB, black outside the (H, W) `valid_mask`."""
    image = np.zeros(radiance.shape, np.uint8)
    for y, x in np.ndindex(valid_mask.shape):
        if valid_mask[y, x]:
            peak_radiance = max(radiance[y, x, 0], radiance[y, x, 1], radiance[y, x, 2])
            crosstalk = _CROSSTALK_FRACTION * max(peak_radiance - _CROSSTALK_THRESHOLD, 0)
            for c in range(3):
                clipped = min(max(radiance[y, x, c] + crosstalk, 0), _MAX_RADIANCE)
                image[y, x, c] = _LEVEL_BY_RADIANCE[int(clipped * ((_TABLE_SIZE - 1) / _MAX_RADIANCE))]
    return image


def compute_bloom(radiance: np.ndarray, level_count: int = _BLOOM_LEVEL_COUNT) -> np.ndarray:
    """Returns the highlights of the (H, W, 3) `radiance`, blurred by a pyramid of `level_count` levels.

    The result is downsampled to about _BLOOM_SIZE_PX.
    """
    size_px = radiance.shape[1::-1]
    downscale = max(round(max(radiance.shape) / _BLOOM_SIZE_PX), 1)
    highlights = cv2.threshold(radiance, _BLOOM_THRESHOLD, 0, cv2.THRESH_TOZERO)[1]
    base_size_px = [max(round(length_px / downscale), 1) for length_px in size_px]
    pyramid = [cv2.resize(highlights, base_size_px, interpolation=cv2.INTER_AREA)]
    for _ in range(level_count):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    total = pyramid.pop()
    for level in reversed(pyramid):
        total = cv2.pyrUp(total, dstsize=level.shape[1::-1]) + level
    return cv2.GaussianBlur(total, (0, 0), 0.8) / (level_count + 1)


def apply_bloom(radiance: np.ndarray, strength: float) -> np.ndarray:
    """Returns a new array of the (H, W, 3) `radiance` plus `strength` times its bloom."""
    if not strength:
        return radiance.copy()
    return cv2.scaleAdd(cv2.resize(compute_bloom(radiance), radiance.shape[1::-1]), strength, radiance)
