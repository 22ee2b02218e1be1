"""Texture atlas lookups, inlined into the shading kernels."""

from typing import NamedTuple

import numpy as np
from numba import float32 as f32

from scenario_gen.assets.textures import NOISE
from scenario_gen.renderers.raytrace.kernel_types import jit_inline

_MAX_TEXELS_PER_PIXEL = 1.6
_NOISE_SIZE_TEXELS = 512
_NOISE_MEAN = 128
_NOISE_STANDARD_DEVIATION = 40


class BilinearTaps(NamedTuple):
    """The atlas indices of the four texels around a point, and the point's fractional position between them."""

    top_left: np.uint64
    top_right: np.uint64
    bottom_left: np.uint64
    bottom_right: np.uint64
    x_fraction: float
    y_fraction: float


@jit_inline
def get_bilinear_taps(
    mip_offsets: np.ndarray, texture_id: int, u: float, v: float, texels_per_pixel: float
) -> BilinearTaps:
    """Returns the taps at (`u`, `v`) of a repeating texture, at the mip level for `texels_per_pixel` at level 0."""
    level = 0
    while texels_per_pixel > _MAX_TEXELS_PER_PIXEL and level < mip_offsets.shape[1] - 1:
        texels_per_pixel = texels_per_pixel * f32(0.5)
        level += 1
    offset = mip_offsets[texture_id, level, 0]
    width = mip_offsets[texture_id, level, 1]
    height = mip_offsets[texture_id, level, 2]
    x = f32(u) * f32(width) - f32(0.5)
    y = f32(-v) * f32(height) - f32(0.5)
    x_floor = np.floor(x)
    y_floor = np.floor(y)
    column = np.int64(x_floor)
    row = np.int64(y_floor)
    # Texture sizes are powers of two, so a bit mask wraps the coordinates.
    top = offset + (row & (height - 1)) * width
    bottom = offset + ((row + 1) & (height - 1)) * width
    left = column & (width - 1)
    right = (column + 1) & (width - 1)
    return BilinearTaps(
        np.uint64(top + left),
        np.uint64(top + right),
        np.uint64(bottom + left),
        np.uint64(bottom + right),
        x - x_floor,
        y - y_floor,
    )


@jit_inline
def sample_bilinear(texels: np.ndarray, taps: BilinearTaps, channel: int) -> float:
    """Returns `channel` of the atlas `texels`, interpolated at `taps`, in [0, 255]."""
    top_left = f32(texels[taps.top_left, channel])
    top_right = f32(texels[taps.top_right, channel])
    bottom_left = f32(texels[taps.bottom_left, channel])
    bottom_right = f32(texels[taps.bottom_right, channel])
    top = top_left + (top_right - top_left) * taps.x_fraction
    bottom = bottom_left + (bottom_right - bottom_left) * taps.x_fraction
    return top + (bottom - top) * taps.y_fraction


@jit_inline
def sample_noise_texture(
    texels: np.ndarray, mip_offsets: np.ndarray, channel: int, u: float, v: float, frequency: float, footprint: float
) -> float:
    """Returns `channel` of the noise texture at (`u`, `v`), with a mean of 0 and a standard deviation of about 1.

    The texture repeats `frequency` times per unit of `u` and `v`. `footprint` is a pixel's width in the same unit.
    """
    texels_per_pixel = f32(footprint * frequency * f32(_NOISE_SIZE_TEXELS))
    taps = get_bilinear_taps(mip_offsets, NOISE, u * frequency, v * frequency, texels_per_pixel)
    return (sample_bilinear(texels, taps, channel) - f32(_NOISE_MEAN)) * f32(1 / _NOISE_STANDARD_DEVIATION)
