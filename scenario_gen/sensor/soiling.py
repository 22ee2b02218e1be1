"""Mud and water droplets on the lens."""

import cv2
import numpy as np

_MUD_COLOR = np.array([0.2, 0.135, 0.075], np.float32)
_MUD_MAP_SIZE_PX = 256
_MAX_DROPLET_COUNT = 600


def add_mud(radiance: np.ndarray, coverage: float, valid_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Covers the fraction `coverage` of the (H, W) `valid_mask` with mud, in the (H, W, 3) `radiance`, in place.

    Returns the (H, W) opacity. With the same state of `rng`, a higher `coverage` enlarges the same patches.
    """
    size_px = radiance.shape[1::-1]
    thickness = _generate_fractal_noise(rng, (_MUD_MAP_SIZE_PX, _MUD_MAP_SIZE_PX), (5, 11, 23, 50))
    is_valid = cv2.resize(valid_mask.view(np.uint8), thickness.shape, interpolation=cv2.INTER_NEAREST).view(bool)
    thickness = (thickness - np.quantile(thickness[is_valid], 1 - coverage)) / thickness.std()
    # A translucent film surrounds each opaque patch.
    film_opacity = cv2.resize(np.clip(thickness * 2.2 + 0.75, 0, 1), size_px)
    patch_opacity = cv2.resize(np.clip(thickness * 2.5 + 0.2, 0, 1), size_px)
    defocused = _defocus_image(radiance, 48)
    illumination = defocused.mean(axis=(0, 1)).mean() * 0.9 + defocused * 0.25
    mud_radiance = illumination * _MUD_COLOR * cv2.resize(1.3 - 0.35 * thickness.clip(0, 2.5), size_px)[..., None]
    radiance += (defocused * 0.8 - radiance) * film_opacity[..., None]
    radiance += (mud_radiance - radiance) * patch_opacity[..., None]
    return film_opacity


def add_droplets(radiance: np.ndarray, coverage: float, rng: np.random.Generator) -> np.ndarray:
    """Covers the fraction `coverage` of the (H, W, 3) `radiance` with droplets sampled from `rng`, in place.

    Returns the (H, W) opacity. A droplet shows its surroundings inverted, and too blurred to resemble an object.
    """
    height, width = radiance.shape[:2]
    defocused = _defocus_image(radiance, 72)
    opacity = np.zeros((height, width), np.float32)
    # Droplets overlap, so a total area A covers the fraction 1 - exp(-A).
    required_area = -np.log(1 - min(coverage, 0.95))
    total_area = 0.0
    for x_fraction, y_fraction, size, elongation in rng.random((_MAX_DROPLET_COUNT, 4)):
        if total_area > required_area:
            break
        radii_px = max(width, height) * (0.012 + 0.06 * size**2) * np.array([1, 1 + 0.4 * elongation])
        total_area += np.pi * radii_px.prod() / (width * height)
        x = x_fraction * width
        y = y_fraction * height
        rows = np.arange(max(int(y - radii_px[1]), 0), min(int(y + radii_px[1]) + 1, height))[:, None]
        columns = np.arange(max(int(x - radii_px[0]), 0), min(int(x + radii_px[0]) + 1, width))
        normalized_radius = np.hypot((columns - x) / radii_px[0], (rows - y) / radii_px[1])
        source_rows = np.clip(y - 2.5 * (rows - y), 0, height - 1).astype(int)
        source_columns = np.clip(x - 2.5 * (columns - x), 0, width - 1).astype(int)
        refracted = defocused[source_rows, source_columns] * (1.05 - 0.45 * normalized_radius[..., None] ** 4)
        droplet_opacity = np.clip((1 - normalized_radius) * 6, 0, 1)
        radiance[rows, columns] += (refracted - radiance[rows, columns]) * droplet_opacity[..., None]
        opacity[rows, columns] = np.maximum(opacity[rows, columns], droplet_opacity)
    return opacity


def _generate_fractal_noise(
    rng: np.random.Generator, size_px: tuple[int, int], frequencies: tuple[int, ...]
) -> np.ndarray:
    octaves = [
        cv2.resize(rng.standard_normal((frequency, frequency), np.float32), size_px, interpolation=cv2.INTER_CUBIC)
        / frequency**0.6
        for frequency in frequencies
    ]
    return np.sum(octaves, axis=0)


def _defocus_image(image: np.ndarray, width_px: int) -> np.ndarray:
    """Returns `image` blurred to the detail of an image that is `width_px` wide."""
    height_px = max(width_px * image.shape[0] // image.shape[1], 1)
    downsampled = cv2.resize(image, (width_px, height_px), interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(downsampled, (0, 0), 1.2), image.shape[1::-1])
