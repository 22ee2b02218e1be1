"""Ambient light and emission, and the ambient-occlusion and reflection rays."""

import numpy as np
from numba import float32 as f32

from scenario_gen.renderers.raytrace.environment import Sky
from scenario_gen.renderers.raytrace.kernel_types import (
    UNBOUNDED_DISTANCE_M,
    GBuffer,
    RayBatch,
    allocate_ray_batch,
    jit_kernel,
    truncate_ray_batch,
)
from scenario_gen.renderers.raytrace.materials import GLOSSY_SPECULAR_STRENGTH

OCCLUSION_SAMPLE_COUNT = 16
# The ground reflects light, so it occludes only surfaces within this distance.
_GROUND_OCCLUSION_DISTANCE_M = 0.35


def _build_sphere_samples(sample_count: int) -> np.ndarray:
    """Returns (`sample_count`, 3) float32 points of a Fibonacci sphere, permuted so that consecutive ones differ."""
    steps = np.arange(sample_count) + 0.5
    z = 1 - 2 * steps / sample_count
    azimuth = steps * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - z**2)
    points = np.column_stack([radius * np.cos(azimuth), radius * np.sin(azimuth), z])
    return points[np.arange(sample_count) * 7 % sample_count].astype(np.float32)


# A normal plus a uniform point on the unit sphere is a cosine-weighted direction.
_SPHERE_SAMPLES = _build_sphere_samples(OCCLUSION_SAMPLE_COUNT)


@jit_kernel
def compute_ambient_and_emission(ambient: np.ndarray, emission: np.ndarray, gbuffer: GBuffer, sky: Sky) -> None:
    """Sets the (N, 3) `ambient` radiance of each hit in `gbuffer` under an unoccluded `sky`, and its `emission`."""
    normal = gbuffer.shading_normal
    albedo = gbuffer.albedo
    surface_emission = gbuffer.emission
    metallic = gbuffer.metallic
    range_m = gbuffer.range_m
    sky_color = sky.ambient_color
    ground_color = sky.ground_bounce_color
    sun_direction = sky.sun_direction
    for i in range(len(range_m)):
        if range_m[i] < 0:
            continue
        sky_fraction = f32(0.5) + f32(0.5) * normal[i, 2]
        # The sky is brighter toward the sun.
        sun_alignment = normal[i, 0] * sun_direction[0] + normal[i, 1] * sun_direction[1]
        weight = (f32(1) + f32(0.2) * sun_alignment) * (f32(1) - metallic[i])
        for c in range(3):
            ambient[i, c] = albedo[i, c] * weight * (ground_color[c] + (sky_color[c] - ground_color[c]) * sky_fraction)
            emission[i, c] = surface_emission[i, c]


@jit_kernel
def generate_occlusion_rays(gbuffer: GBuffer, sample_indices: np.ndarray, max_distance_m: float) -> RayBatch:
    """Returns one cosine-weighted ambient-occlusion ray per hit whose entry in `sample_indices` is not negative.

    The (N,) `sample_indices` are below OCCLUSION_SAMPLE_COUNT. Upward rays end at `max_distance_m`.
    """
    position_m = gbuffer.position_m
    normal = gbuffer.geometric_normal
    range_m = gbuffer.range_m
    batch = allocate_ray_batch(len(range_m))
    surface_indices, origins_m, directions, max_distances_m = batch
    ray_count = 0
    for i in range(len(range_m)):
        if sample_indices[i] < 0 or range_m[i] < 0:
            continue
        squared_length = f32(0)
        for axis in range(3):
            directions[ray_count, axis] = normal[i, axis] * f32(1.03) + _SPHERE_SAMPLES[sample_indices[i], axis]
            origins_m[ray_count, axis] = position_m[i, axis]
            squared_length += directions[ray_count, axis] ** 2
        for axis in range(3):
            directions[ray_count, axis] /= np.sqrt(squared_length)
        surface_indices[ray_count] = i
        max_distances_m[ray_count] = max_distance_m if directions[ray_count, 2] > 0.05 else _GROUND_OCCLUSION_DISTANCE_M
        ray_count += 1
    return truncate_ray_batch(batch, ray_count)


@jit_kernel
def generate_reflection_rays(
    gbuffer: GBuffer, rays: np.ndarray, sample_indices: np.ndarray
) -> tuple[RayBatch, np.ndarray]:
    """Returns the reflection of each of the (N, 3) `rays` that hits a glossy surface, and the (M, 3) reflectances.

    The (N,) `sample_indices`, in [0, 9), select the perturbation on a rough surface.
    """
    position_m = gbuffer.position_m
    normal = gbuffer.shading_normal
    geometric_normal = gbuffer.geometric_normal
    albedo = gbuffer.albedo
    specular_strength = gbuffer.specular_strength
    metallic = gbuffer.metallic
    roughness = gbuffer.roughness
    range_m = gbuffer.range_m
    batch = allocate_ray_batch(len(range_m))
    surface_indices, origins_m, directions, max_distances_m = batch
    reflectances = np.empty_like(rays)
    ray_count = 0
    for i in range(len(range_m)):
        if range_m[i] < 0 or specular_strength[i] < GLOSSY_SPECULAR_STRENGTH:
            continue
        cosine = max(-(rays[i, 0] * normal[i, 0] + rays[i, 1] * normal[i, 1] + rays[i, 2] * normal[i, 2]), f32(0.02))
        # Schlick's approximation.
        fresnel = specular_strength[i] * (f32(0.06) + f32(0.85) * (f32(1) - cosine) ** 5)
        geometric_cosine = f32(0)
        for axis in range(3):
            directions[ray_count, axis] = rays[i, axis] + f32(2) * cosine * normal[i, axis]
            geometric_cosine += directions[ray_count, axis] * geometric_normal[i, axis]
        # Ripples stretch the reflections in a wet road vertically.
        directions[ray_count, 2] *= f32(1) + roughness[i] * f32(0.17) * f32(sample_indices[i] * 4 % 9 - 4)
        squared_length = f32(0)
        for axis in range(3):
            # A reflection about the shading normal can point into the triangle.
            directions[ray_count, axis] += geometric_normal[i, axis] * max(f32(0.01) - geometric_cosine, f32(0))
            squared_length += directions[ray_count, axis] ** 2
        for axis in range(3):
            directions[ray_count, axis] /= np.sqrt(squared_length)
            origins_m[ray_count, axis] = position_m[i, axis]
            reflectances[ray_count, axis] = fresnel + metallic[i] * albedo[i, axis]
        surface_indices[ray_count] = i
        max_distances_m[ray_count] = UNBOUNDED_DISTANCE_M
        ray_count += 1
    return truncate_ray_batch(batch, ray_count), reflectances[:ray_count]
