"""The radiance of the sky."""

import numpy as np
from numba import float32 as f32

from scenario_gen.assets.textures.ground import CLOUD_CHANNEL, STAIN_CHANNEL
from scenario_gen.renderers.raytrace.environment import Sky
from scenario_gen.renderers.raytrace.kernel_types import jit_kernel
from scenario_gen.renderers.raytrace.texture_sampling import sample_noise_texture

_SUN_DISK_COSINE = 0.99988
_SUN_DISK_GAIN = 120  # the disk's radiance as a multiple of `Sky.sun_color`
_FOG_LAYER_HEIGHT_M = 45


@jit_kernel
def shade_sky(
    radiance: np.ndarray,
    rays: np.ndarray,
    face_indices: np.ndarray,
    sky: Sky,
    pixel_angle_rad: float,
    texels: np.ndarray,
    mip_offsets: np.ndarray,
) -> None:
    """Sets the (N, 3) `radiance` of the (N, 3) `rays` whose entry in `face_indices` is negative, a miss.

    `texels` and `mip_offsets` are the texture atlas, and `pixel_angle_rad` selects the clouds' mip level.
    """
    sun_direction = sky.sun_direction
    sun_color = sky.sun_color
    horizon_color = sky.horizon_color
    zenith_color = sky.zenith_color
    cloud_color = sky.cloud_color
    cloud_cover = f32(sky.cloud_cover)
    cloud_offset = f32(sky.cloud_offset)
    one = f32(1)
    for i in range(len(rays)):
        if face_indices[i] >= 0:
            continue
        elevation_sine = max(rays[i, 2], f32(0))
        # The distance to a cloud layer at unit height, which curves down so that it is finite at the horizon.
        distance = one / (elevation_sine + f32(0.16))
        u = rays[i, 0] * distance + cloud_offset * f32(91)
        v = rays[i, 1] * distance + cloud_offset * f32(37)
        footprint = f32(pixel_angle_rad) * distance * distance * f32(0.5)
        coarse_noise = sample_noise_texture(texels, mip_offsets, CLOUD_CHANNEL, u, v, f32(0.11), footprint)
        fine_noise = sample_noise_texture(texels, mip_offsets, STAIN_CHANNEL, u, v, f32(0.3), footprint)
        cloud_density = coarse_noise + f32(0.25) * fine_noise
        cloud_density += f32(5) * cloud_cover - f32(2.5)
        cloud_opacity = min(max(cloud_density * f32(0.9), f32(0)), one) * min(elevation_sine * f32(9), one)
        cloud_brightness = max(f32(1.1) - f32(0.1) * cloud_density, f32(0.4))
        sun_cosine = rays[i, 0] * sun_direction[0] + rays[i, 1] * sun_direction[1] + rays[i, 2] * sun_direction[2]
        sun_weight = f32(0.0016) / (f32(1.003) - sun_cosine) + f32(0.1) * max(sun_cosine, f32(0)) ** 4
        if sun_cosine > _SUN_DISK_COSINE:
            sun_weight += f32(_SUN_DISK_GAIN) * max(one - cloud_cover * cloud_cover - f32(0.1), f32(0))
        zenith_weight = np.sqrt(elevation_sine)
        fog_opacity = min(f32(sky.extinction_per_m) * f32(_FOG_LAYER_HEIGHT_M) * distance, one)
        for c in range(3):
            clear_sky = horizon_color[c] + (zenith_color[c] - horizon_color[c]) * zenith_weight
            cloudy_sky = clear_sky + (cloud_color[c] * cloud_brightness - clear_sky) * cloud_opacity
            radiance[i, c] = cloudy_sky + (horizon_color[c] - cloudy_sky) * fog_opacity + sun_weight * sun_color[c]
