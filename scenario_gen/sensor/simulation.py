"""Simulates a camera's lens and sensor, applying each artifact in the order of the optical path."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from scenario_gen.cameras.lens import Lens
from scenario_gen.cameras.pixel_rays import get_pixel_rays
from scenario_gen.core.seeds import create_rng
from scenario_gen.sensor.soiling import add_droplets, add_mud
from scenario_gen.sensor.tonemap import apply_bloom, compute_bloom, tonemap_to_srgb
from scenario_gen.spec.schema import SensorSpec

_MIDDLE_GRAY = 0.18
_WAVELENGTHS_NM = np.array([610, 550, 465])
_SECOND_RADIATION_CONSTANT_NM_K = 1.4388e7
_LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722])
_SHOT_NOISE_VARIANCE = 0.012  # per unit of radiance
_READ_NOISE_VARIANCE = 1e-4
_GLARE_LEVEL_COUNT = 8


@dataclass(frozen=True)
class SensorOutput:
    image: np.ndarray  # (H, W, 3) uint8 sRGB
    transmittance: np.ndarray | None = None  # (H, W) float32 fraction of contrast that soiling and glare leave
    noiseless_image: np.ndarray | None = None  # for measuring exposure, which noise would bias
    blur_px: float = 0.0


def simulate_sensor(
    radiance: np.ndarray, lens: Lens, sensor: SensorSpec, seed: int, bloom_strength: float = 0.0
) -> SensorOutput:
    """Returns the image that `sensor` records of the (H, W, 3) float32 linear `radiance` through `lens`.

    `seed` selects the soiling and the noise, and `bloom_strength` scales the bloom around highlights. No artifact
    displaces the green channel, so labels stay aligned.
    """
    valid_mask = get_pixel_rays(lens).get_valid_mask()
    radiance = apply_bloom(radiance, bloom_strength)
    if sensor == SensorSpec(jpeg_quality=sensor.jpeg_quality):
        return SensorOutput(tonemap_to_srgb(radiance, valid_mask))
    transmittance = np.ones(valid_mask.shape, np.float32)
    if sensor.glare:
        transmittance *= _add_veiling_glare(radiance, sensor.glare)
    if sensor.droplets:
        transmittance *= 1 - add_droplets(radiance, sensor.droplets, create_rng(seed, "droplets"))
    if sensor.mud:
        transmittance *= 1 - add_mud(radiance, sensor.mud, valid_mask, create_rng(seed, "mud"))
    if sensor.fringe_px:
        _add_chromatic_aberration(radiance, lens, sensor.fringe_px)
    if sensor.blur_px:
        radiance = cv2.GaussianBlur(radiance, (0, 0), sensor.blur_px)
    if sensor.vignetting:
        radiance *= (1 - sensor.vignetting * _compute_normalized_radius(lens) ** 2)[..., None]
    radiance = cv2.transform(radiance, _build_color_matrix(sensor))
    noiseless_image = None
    if sensor.noise:
        noiseless_image = _tonemap_with_contrast(radiance, valid_mask, sensor.contrast)
        _add_noise(radiance, sensor.noise, create_rng(seed, "noise"))
    image = _tonemap_with_contrast(radiance, valid_mask, sensor.contrast)
    if sensor.sharpening:
        blurred_image = cv2.GaussianBlur(image, (0, 0), 1.2)
        image = cv2.addWeighted(image, 1 + sensor.sharpening, blurred_image, -sensor.sharpening, 0)
    return SensorOutput(image, transmittance, noiseless_image, sensor.blur_px)


def _add_veiling_glare(radiance: np.ndarray, strength: float) -> np.ndarray:
    """Adds scattered light to `radiance` in place. Returns the (H, W) fraction of contrast that remains."""
    glare = compute_bloom(radiance, _GLARE_LEVEL_COUNT) + 0.25 * np.float32(cv2.mean(radiance)[:3])
    glare = cv2.resize(glare, radiance.shape[1::-1]) * strength
    radiance += glare
    # Glare that is brighter than white leaves no contrast.
    return np.clip(1.25 - glare[..., 1], 0, 1)


def _add_chromatic_aberration(radiance: np.ndarray, lens: Lens, fringe_px: float) -> None:
    """Scales red up and blue down about the principal point, by `fringe_px` at the image border."""
    principal_point_px = tuple(_get_principal_point(lens))
    for channel, sign in ((0, 1), (2, -1)):
        matrix = cv2.getRotationMatrix2D(principal_point_px, 0, 1 + sign * fringe_px / (max(lens.size_px) / 2))
        radiance[..., channel] = cv2.warpAffine(
            radiance[..., channel], matrix, lens.size_px, borderMode=cv2.BORDER_REPLICATE
        )


def _add_noise(radiance: np.ndarray, strength: float, rng: np.random.Generator) -> None:
    standard_deviation = cv2.sqrt(np.maximum(radiance, 0) * _SHOT_NOISE_VARIANCE + _READ_NOISE_VARIANCE) * strength
    # Demosaicing correlates neighboring pixels. The factor 1.5 restores the variance that the blur removes.
    noise = cv2.GaussianBlur(rng.standard_normal(radiance.shape, np.float32), (3, 3), 0.5)
    radiance += standard_deviation * noise * 1.5


def _tonemap_with_contrast(radiance: np.ndarray, valid_mask: np.ndarray, contrast: float) -> np.ndarray:
    if contrast != 1:
        radiance = cv2.pow(np.maximum(radiance, 0) / _MIDDLE_GRAY, contrast) * _MIDDLE_GRAY
    return tonemap_to_srgb(radiance, valid_mask)


def _build_color_matrix(sensor: SensorSpec) -> np.ndarray:
    """Returns the (3, 3) matrix of exposure, white balance and saturation. A higher `white_balance_k` is warmer."""
    # Wien's approximation of the black-body spectrum, relative to 6500 K.
    gains = np.exp(_SECOND_RADIATION_CONSTANT_NM_K / _WAVELENGTHS_NM * (1 / sensor.white_balance_k - 1 / 6500))
    gains *= (1, 1 - 0.3 * sensor.tint, 1)
    saturation_matrix = sensor.saturation * np.eye(3) + (1 - sensor.saturation) * _LUMINANCE_WEIGHTS
    return 2**sensor.exposure_ev * gains[:, None] / (gains @ _LUMINANCE_WEIGHTS) * saturation_matrix


def _get_principal_point(lens: Lens) -> np.ndarray:
    return lens.project([[0, 0, 1]])[0][0]


@lru_cache(maxsize=16)
def _compute_normalized_radius(lens: Lens) -> np.ndarray:
    """Returns each pixel's (H, W) distance from the principal point, scaled to 1 at the farthest valid pixel."""
    valid_mask = get_pixel_rays(lens).get_valid_mask()
    center_x, center_y = _get_principal_point(lens)
    rows, columns = np.indices(valid_mask.shape)
    radius_px = np.hypot(columns - center_x, rows - center_y)
    return np.minimum(radius_px / radius_px[valid_mask].max(), 1).astype(np.float32)
