"""Textures of road wear and of the noise that modulates materials. Each generator returns (H, W, 8) uint8 texels."""

import cv2
import numpy as np

from scenario_gen.assets.textures.canvas import TexelValue, TextureCanvas

(
    SPECKLE_CHANNEL,
    STAIN_CHANNEL,
    CRACK_CHANNEL,
    BRICK_CHANNEL,
    SLAB_CHANNEL,
    TILE_CHANNEL,
    CLOUD_CHANNEL,
    GRASS_CHANNEL,
) = range(8)
LANE_VARIANT_COUNT = 8
LANE_LENGTH_M = 40.0
_NOISE_SIZE_PX = 512


def _generate_fractal_noise(rng: np.random.Generator, spectral_exponent: float) -> np.ndarray:
    """Returns tileable noise of mean 0 and variance 1, whose amplitude is frequency ** -`spectral_exponent`."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(_NOISE_SIZE_PX), np.fft.fftfreq(_NOISE_SIZE_PX))) * _NOISE_SIZE_PX
    spectrum = np.fft.rfft2(rng.normal(size=(_NOISE_SIZE_PX, _NOISE_SIZE_PX)))
    noise = np.fft.irfft2(spectrum / np.maximum(frequency, 3) ** spectral_exponent)
    return (noise - noise.mean()) / noise.std()


def _generate_masonry_pattern(
    rng: np.random.Generator, column_count: int, row_count: int, joint_width_px: int, joint_value: float
) -> np.ndarray:
    """Returns blocks of random value in a running bond: every second row is offset by half a block."""
    y, x = np.indices((_NOISE_SIZE_PX, _NOISE_SIZE_PX))
    block_width = _NOISE_SIZE_PX // column_count
    row, y_in_block = np.divmod(y, _NOISE_SIZE_PX // row_count)
    column, x_in_block = np.divmod(x + row % 2 * (block_width // 2), block_width)
    block_values = rng.normal(0, 0.7, (row_count, column_count))[row, column % column_count]
    return np.where(np.minimum(x_in_block, y_in_block) < joint_width_px, joint_value, block_values)


def generate_noise_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates one scalar pattern per channel, encoded as 128 + 40 * value."""
    patterns = np.empty((_NOISE_SIZE_PX, _NOISE_SIZE_PX, 8))
    speckles = _generate_fractal_noise(rng, 0.3)
    stains = _generate_fractal_noise(rng, 1.15)
    cracks = -3 * np.exp(-np.square(_generate_fractal_noise(rng, 1.7) / 0.025))
    has_cracks = _generate_fractal_noise(rng, 2) > 0.2
    tiles = _generate_masonry_pattern(rng, 16, 16, joint_width_px=3, joint_value=-2.5)
    bricks = _generate_masonry_pattern(rng, 8, 32, joint_width_px=2, joint_value=2.2)
    slabs = _generate_masonry_pattern(rng, 4, 8, joint_width_px=2, joint_value=-3)
    patterns[..., SPECKLE_CHANNEL] = speckles
    patterns[..., STAIN_CHANNEL] = stains
    patterns[..., CRACK_CHANNEL] = cracks * has_cracks + stains / 3
    patterns[..., BRICK_CHANNEL] = bricks
    patterns[..., SLAB_CHANNEL] = slabs + speckles / 3
    patterns[..., TILE_CHANNEL] = tiles + np.arange(_NOISE_SIZE_PX)[:, None] % 32 / 32
    patterns[..., CLOUD_CHANNEL] = _generate_fractal_noise(rng, 1.55)
    patterns[..., GRASS_CHANNEL] = _generate_fractal_noise(rng, 0.7)
    return (128 + 40 * patterns).clip(0, 255).astype(np.uint8)


def generate_lane_texture(variant: int, rng: np.random.Generator) -> np.ndarray:
    """Generates `LANE_LENGTH_M` of one lane: patches, sealed cracks, manhole covers, tire tracks and oil."""
    width_px, height_px = 128, 1024
    canvas = TextureCanvas.create_filled(width_px, height_px, TexelValue(tint=0.8), extent=(0, 0, 3.3, LANE_LENGTH_M))
    patch_count = rng.integers(0, 2 + variant // 2)
    for _ in range(patch_count):
        left = rng.uniform(0, 2)
        bottom = rng.uniform(1, 32)
        right = left + rng.uniform(0.6, 2.5)
        top = bottom + rng.uniform(0.8, 7)
        canvas.fill_rectangle(left, bottom, right, top, TexelValue(tint=rng.uniform(0.5, 1)))
    crack_count = variant
    for _ in range(crack_count):
        steps = rng.normal(0, 0.1, (24, 2)) + ((0, 0.4) if rng.random() < 0.6 else (0.2, 0))
        points = steps.cumsum(axis=0) + rng.uniform((0, 0), (3.3, 30))
        canvas.draw_polyline(points, TexelValue(tint=rng.uniform(0.25, 0.5)))
    manhole_count = variant % 3
    for _ in range(manhole_count):
        x = rng.uniform(0.7, 2.6)
        y = rng.uniform(2, 38)
        for radius, tint in ((0.42, 0.95), (0.35, 0.2), (0.3, 0.45), (0.17, 0.3)):
            canvas.fill_ellipse(x, y, radius, TexelValue(tint=tint))
    lateral = np.linspace(-1, 1, width_px)
    tracks = rng.uniform(-0.1, 0.12) * np.exp(-np.square((abs(lateral) - 0.48) / 0.2))
    oil = rng.uniform(0, 0.25) * np.exp(-np.square(lateral / 0.2))
    oil = oil * cv2.resize(rng.random((40, 6)), (width_px, height_px))
    tints = canvas.planes[0][..., 3]
    tints[:] = (tints * (1 + tracks - oil)).clip(0, 255)
    canvas.darken_with_noise(0.07, (24, 8), rng)
    return canvas.to_texels()
