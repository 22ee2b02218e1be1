"""Direct lighting from the sun and the scene's lights, and its shadow rays."""

from typing import NamedTuple

import numpy as np
from numba import float32 as f32

from scenario_gen.renderers.raytrace.environment import Sky
from scenario_gen.renderers.raytrace.kernel_types import (
    UNBOUNDED_DISTANCE_M,
    GBuffer,
    RayBatch,
    allocate_ray_batch,
    jit_inline,
    jit_kernel,
    truncate_ray_batch,
)
from scenario_gen.renderers.raytrace.materials import GLOSSY_SPECULAR_STRENGTH
from scenario_gen.scene.lights import NO_LIGHTS, Lights

HEADLAMP_SPOT_EXPONENT = 5  # a light with a higher spot exponent is a headlamp: a narrow, dipped beam
LIGHT_SAMPLE_COUNT = 9

_CELL_SIZE_M = 5.0
_CELLS_PER_AXIS = 96
_CUTOFF_IRRADIANCE = 0.012  # a light's range ends where its irradiance falls to this value
_MAX_LIGHT_RANGE_M = 34
_LIGHT_RADIUS_M = 0.12
_LIGHT_CLEARANCE_M = 0.2  # a shadow ray ends this far before its light, so that the light's housing does not occlude it
_MIN_SHADOWED_RADIANCE = 1e-4


class LightGrid(NamedTuple):
    """The lights that reach each cell of a horizontal grid around the ego, in compressed sparse row form."""

    lights: Lights  # with the intensities scaled for the time of day
    squared_ranges_m2: np.ndarray  # (L,) float32
    origin_m: np.ndarray  # (2,) float32 minimum corner of the grid
    cell_offsets: np.ndarray  # (cell count + 1,) into `light_indices`
    light_indices: np.ndarray


def build_light_grid(lights: Lights, intensity_scale: float, center_m: np.ndarray) -> LightGrid:
    """Returns a grid around the world position `center_m` of `lights`, with intensities times `intensity_scale`."""
    if not intensity_scale:
        lights = NO_LIGHTS
    lights = lights._replace(intensity=lights.intensity * np.float32(intensity_scale))
    ranges_m = np.minimum(np.sqrt(lights.intensity.max(axis=1) / _CUTOFF_IRRADIANCE), _MAX_LIGHT_RANGE_M)
    origin_m = (np.round(center_m[:2] / _CELL_SIZE_M) - _CELLS_PER_AXIS / 2) * _CELL_SIZE_M
    cell_indices = np.indices((_CELLS_PER_AXIS, _CELLS_PER_AXIS)).reshape(2, -1).T
    cell_centers_m = ((cell_indices + 0.5) * _CELL_SIZE_M + origin_m).astype(np.float32)
    # Each light is bounded by a circle. A headlamp's lies in front of it, and has half the radius.
    is_headlamp = lights.spot_exponent > HEADLAMP_SPOT_EXPONENT
    circle_centers_m = (
        lights.position_m[:, :2] + lights.direction[:, :2] * np.where(is_headlamp, ranges_m / 2, 0)[:, None]
    )
    circle_radii_m = ranges_m * np.where(is_headlamp, 0.5, 1) + 0.71 * _CELL_SIZE_M
    distances_m = np.hypot(
        cell_centers_m[:, :1] - circle_centers_m[:, 0], cell_centers_m[:, 1:] - circle_centers_m[:, 1]
    )
    reaches_cell = distances_m < circle_radii_m
    return LightGrid(
        lights=lights,
        squared_ranges_m2=ranges_m**2,
        origin_m=origin_m.astype(np.float32),
        cell_offsets=np.r_[0, reaches_cell.sum(axis=1).cumsum()],
        light_indices=np.ascontiguousarray(np.nonzero(reaches_cell)[1]),
    )


@jit_inline
def _compute_specular_term(
    normals: np.ndarray,
    specular_strengths: np.ndarray,
    roughness: np.ndarray,
    rays: np.ndarray,
    i: int,
    to_light: tuple[float, float, float],
) -> float:
    """Returns the highlight at hit `i` per unit irradiance: narrow on paint, and elongated on a wet road."""
    hx, hy, hz = to_light[0] - rays[i, 0], to_light[1] - rays[i, 1], to_light[2] - rays[i, 2]
    squared_length = hx * hx + hy * hy + hz * hz + f32(1e-9)  # of the half vector
    normal_component = hx * normals[i, 0] + hy * normals[i, 1] + hz * normals[i, 2]
    specular_strength = specular_strengths[i]
    lobe_width = f32(0.0025) + f32(0.012) * roughness[i] if specular_strength > GLOSSY_SPECULAR_STRENGTH else f32(0.15)
    lobe = lobe_width / (lobe_width + f32(1) - normal_component * normal_component / squared_length)
    grazing_weight = f32(1) - np.sqrt(squared_length) * f32(0.5)
    return specular_strength * lobe * lobe * (f32(0.012) + f32(0.25) * grazing_weight**5) / lobe_width


@jit_kernel
def compute_direct_lighting(
    radiance: np.ndarray, gbuffer: GBuffer, rays: np.ndarray, sample_indices: np.ndarray, sky: Sky, grid: LightGrid
) -> RayBatch:
    """Sets the (N, 3) `radiance` that the hits in `gbuffer` reflect back along `rays`, without shadows.

    The sources are the sun of `sky` and the lights of `grid`. Returns one shadow ray per lit hit. Its entry in the (N,)
    `sample_indices`, below LIGHT_SAMPLE_COUNT, selects a source in proportion to its contribution, and a point on it.
    """
    position_m = gbuffer.position_m
    shading_normal = gbuffer.shading_normal
    geometric_normal = gbuffer.geometric_normal
    albedo = gbuffer.albedo
    specular_strengths = gbuffer.specular_strength
    metallic = gbuffer.metallic
    roughness = gbuffer.roughness
    range_m = gbuffer.range_m
    light_positions_m = grid.lights.position_m
    light_directions = grid.lights.direction
    intensities = grid.lights.intensity
    spot_exponents = grid.lights.spot_exponent
    squared_ranges_m2 = grid.squared_ranges_m2
    cell_offsets = grid.cell_offsets
    light_indices = grid.light_indices
    grid_x, grid_y = grid.origin_m[0], grid.origin_m[1]
    sun_direction = sky.sun_direction
    sun_color = sky.sun_color

    shadow_rays = allocate_ray_batch(len(range_m))
    surface_indices, origins_m, directions, max_distances_m = shadow_rays
    ray_count = 0
    cumulative_radiance = np.empty(len(spot_exponents), np.float32)
    for i in range(len(range_m)):
        if range_m[i] < 0:
            continue
        px, py, pz = position_m[i, 0], position_m[i, 1], position_m[i, 2]
        nx, ny, nz = shading_normal[i, 0], shading_normal[i, 1], shading_normal[i, 2]
        diffuse_weight = f32(1) - f32(0.6) * metallic[i]
        diffuse = (albedo[i, 0] * diffuse_weight, albedo[i, 1] * diffuse_weight, albedo[i, 2] * diffuse_weight)

        to_sun = (sun_direction[0], sun_direction[1], sun_direction[2])
        cosine = max(nx * to_sun[0] + ny * to_sun[1] + nz * to_sun[2], f32(0))
        specular = f32(0)
        if cosine > 0 and specular_strengths[i] > 0:
            specular = _compute_specular_term(shading_normal, specular_strengths, roughness, rays, i, to_sun)
        red = sun_color[0] * (diffuse[0] * cosine + specular)
        green = sun_color[1] * (diffuse[1] * cosine + specular)
        blue = sun_color[2] * (diffuse[2] * cosine + specular)
        sun_radiance = red + green + blue

        start = stop = 0
        cell_x = (px - grid_x) * f32(1 / _CELL_SIZE_M)
        cell_y = (py - grid_y) * f32(1 / _CELL_SIZE_M)
        if len(spot_exponents) and 0 <= cell_x < _CELLS_PER_AXIS and 0 <= cell_y < _CELLS_PER_AXIS:
            cell_index = int(cell_x) * _CELLS_PER_AXIS + int(cell_y)
            start, stop = cell_offsets[cell_index], cell_offsets[cell_index + 1]
        for slot in range(start, stop):
            light = light_indices[slot]
            x, y, z = (
                light_positions_m[light, 0] - px,
                light_positions_m[light, 1] - py,
                light_positions_m[light, 2] - pz,
            )
            squared_distance = x * x + y * y + z * z + f32(1e-6)
            # Both cosines are still multiplied by the distance here.
            spot_cosine = -(
                x * light_directions[light, 0] + y * light_directions[light, 1] + z * light_directions[light, 2]
            )
            cosine = nx * x + ny * y + nz * z
            if squared_distance < squared_ranges_m2[light] and spot_cosine > 0 and cosine > 0:
                inverse_distance = f32(1) / np.sqrt(squared_distance)
                spot_cosine *= inverse_distance
                spot_exponent = spot_exponents[light]
                # A rational approximation of spot_cosine ** spot_exponent, which is cheaper than the power.
                beam = (spot_cosine / (spot_cosine + spot_exponent * f32(0.5) * (f32(1) - spot_cosine))) ** 2
                if spot_exponent > HEADLAMP_SPOT_EXPONENT:
                    # A dipped beam is cut off above the horizontal.
                    beam *= beam * min(max(f32(0.4) + f32(14) * z * inverse_distance, f32(0.06)), f32(1))
                # The inverse square law, regularized near the light and windowed to 0 at its range.
                window = f32(1) - squared_distance / squared_ranges_m2[light]
                attenuation = beam * window / (squared_distance + f32(0.5) + spot_exponent * f32(0.5))
                specular = f32(0)
                if specular_strengths[i] > GLOSSY_SPECULAR_STRENGTH:
                    to_light = (x * inverse_distance, y * inverse_distance, z * inverse_distance)
                    specular = _compute_specular_term(shading_normal, specular_strengths, roughness, rays, i, to_light)
                cosine *= inverse_distance
                red += intensities[light, 0] * attenuation * (diffuse[0] * cosine + specular)
                green += intensities[light, 1] * attenuation * (diffuse[1] * cosine + specular)
                blue += intensities[light, 2] * attenuation * (diffuse[2] * cosine + specular)
            cumulative_radiance[slot - start] = red + green + blue
        radiance[i, 0], radiance[i, 1], radiance[i, 2] = red, green, blue
        if red + green + blue < _MIN_SHADOWED_RADIANCE:
            continue

        # Stratified inverse transform sampling of the source.
        sample_index = sample_indices[i]
        quantile = (f32(sample_index * 4 % LIGHT_SAMPLE_COUNT) + f32(0.5)) / f32(LIGHT_SAMPLE_COUNT)
        threshold = quantile * (red + green + blue)
        x, y, z = to_sun
        distance_m = f32(UNBOUNDED_DISTANCE_M)
        angular_radius = f32(sky.sun_radius_rad)
        if threshold > sun_radiance:
            slot = start
            while slot < stop - 1 and cumulative_radiance[slot - start] < threshold:
                slot += 1
            light = light_indices[slot]
            x, y, z = (
                light_positions_m[light, 0] - px,
                light_positions_m[light, 1] - py,
                light_positions_m[light, 2] - pz,
            )
            distance_m = np.sqrt(x * x + y * y + z * z + f32(1e-6))
            x, y, z = x / distance_m, y / distance_m, z / distance_m
            angular_radius = f32(_LIGHT_RADIUS_M) / distance_m
            distance_m = max(distance_m - f32(_LIGHT_CLEARANCE_M), f32(0.01))
        jitter = (
            f32(sample_index % 3 - 1),
            f32(sample_index // 3 - 1),
            f32((sample_index + sample_index // 3) % 3 - 1),
        )
        for axis, component in enumerate((x, y, z)):
            directions[ray_count, axis] = component + angular_radius * jitter[axis]
            # Offset a smooth-shaded surface above its triangles, which would otherwise shadow each other.
            is_smooth = shading_normal[i, axis] != geometric_normal[i, axis]
            offset_m = shading_normal[i, axis] * f32(0.02) if is_smooth else f32(0)
            origins_m[ray_count, axis] = position_m[i, axis] + offset_m
        surface_indices[ray_count] = i
        max_distances_m[ray_count] = distance_m
        ray_count += 1
    return truncate_ray_batch(shadow_rays, ray_count)
