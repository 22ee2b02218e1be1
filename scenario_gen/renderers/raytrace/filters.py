"""Image-space filters that smooth one-sample shadows and edges, by averaging over pixels of the same surface.

Per-ray arrays have N entries. `ray_index_map` is the (H, W) index of each pixel's ray, -1 where there is none.
"""

from typing import NamedTuple

import numpy as np
from numba import float32 as f32

from scenario_gen.renderers.raytrace.kernel_types import GBuffer, jit_inline, jit_kernel

# The (x, y) offsets of an edge pixel's four extra rays, on a rotated grid.
SUBPIXEL_OFFSETS = np.array([(-0.125, -0.375), (0.375, -0.125), (0.125, 0.375), (-0.375, 0.125)], np.float32)
# The tangent plane at a hit. One record is contiguous, since the filters read all its fields for each neighbor.
SURFACE_PLANE = np.dtype([("position_m", np.float32, 3), ("normal", np.float32, 3), ("tolerance_m", np.float32)])

_MIN_NORMAL_COSINE = 0.6
_MAX_EDGE_RADIANCE = 2


class RadianceComponents(NamedTuple):
    """The (N, 3) float32 terms of each ray's radiance, before shadows, ambient occlusion and fog."""

    direct: np.ndarray
    ambient: np.ndarray
    emission: np.ndarray  # for a miss, the sky
    reflection: np.ndarray


@jit_kernel
def copy_tangent_planes(planes: np.ndarray, gbuffer: GBuffer) -> None:
    """Sets the positions and normals of the (N,) SURFACE_PLANE `planes` from `gbuffer`, faster than NumPy would."""
    position_m = gbuffer.position_m
    normal = gbuffer.shading_normal
    for i in range(len(planes)):
        for axis in range(3):
            planes[i]["position_m"][axis] = position_m[i, axis]
            planes[i]["normal"][axis] = normal[i, axis]


@jit_inline
def _are_coplanar(planes: np.ndarray, i: int, j: int) -> bool:
    """Returns whether hit `j` is within the tolerance of the tangent plane of hit `i`, with a similar normal."""
    plane = planes[i]
    neighbor = planes[j]
    distance_m = f32(0)
    normal_cosine = f32(0)
    for axis in range(3):
        distance_m += (neighbor["position_m"][axis] - plane["position_m"][axis]) * plane["normal"][axis]
        normal_cosine += neighbor["normal"][axis] * plane["normal"][axis]
    return abs(distance_m) < plane["tolerance_m"] and normal_cosine > _MIN_NORMAL_COSINE


@jit_kernel
def filter_edge_aware(
    values: np.ndarray, planes: np.ndarray, ray_index_map: np.ndarray, window_size: int
) -> np.ndarray:
    """Returns the (N,) `values` averaged over the coplanar pixels of a square window of `window_size` pixels.

    The window starts one pixel above and to the left. `planes` is (N,) SURFACE_PLANE. A negative value means that
    there is no sample: it is neither used nor replaced.
    """
    filtered = values.copy()
    height, width = ray_index_map.shape
    for y in range(height):
        for x in range(width):
            i = ray_index_map[y, x]
            if i < 0 or values[i] < 0:
                continue
            total = values[i]
            sample_count = f32(1)
            for row in range(max(y - 1, 0), min(y - 1 + window_size, height)):
                for column in range(max(x - 1, 0), min(x - 1 + window_size, width)):
                    j = ray_index_map[row, column]
                    if j >= 0 and j != i and values[j] >= 0 and (values[j] == values[i] or _are_coplanar(planes, i, j)):
                        total += values[j]
                        sample_count += f32(1)
            filtered[i] = total / sample_count
    return filtered


@jit_kernel
def combine_lighting(
    components: RadianceComponents,
    shadow_visibility: np.ndarray,
    ambient_visibility: np.ndarray,
    planes: np.ndarray,
    range_m: np.ndarray,
    roughness: np.ndarray,
    ray_index_map: np.ndarray,
    extinction_per_m: float,
    fog_color: np.ndarray,
) -> np.ndarray:
    """Returns the (H, W, 3) float32 radiance that `components` sum to, attenuated toward the (3,) `fog_color`.

    The (N,) `shadow_visibility` scales the direct term. The (N,) `ambient_visibility`, which is sampled at even rows
    and columns, scales the ambient term. Reflections are blurred where the (N,) `roughness` is above 0.
    """
    direct, ambient, emission, reflection = components
    height, width = ray_index_map.shape
    radiance = np.zeros((height, width, 3), np.float32)
    one = f32(1)
    for y in range(height):
        for x in range(width):
            i = ray_index_map[y, x]
            if i < 0:
                continue
            if range_m[i] < 0:
                for c in range(3):
                    radiance[y, x, c] = emission[i, c]
                continue
            # A weak prior of 0.75 applies where no neighboring sample is coplanar.
            visibility_sum = f32(0.0075)
            visibility_weight = f32(0.01)
            for row in range(y - y % 2, min(y + 2, height), 2):
                for column in range(x - x % 2, min(x + 2, width), 2):
                    j = ray_index_map[row, column]
                    if j >= 0 and ambient_visibility[j] >= 0 and (j == i or _are_coplanar(planes, i, j)):
                        visibility_sum += ambient_visibility[j]
                        visibility_weight += one
            red, green, blue = reflection[i, 0], reflection[i, 1], reflection[i, 2]
            reflection_count = one
            if roughness[i] > 0:
                for row in range(max(y - 1, 0), min(y + 2, height)):
                    for column in range(max(x - 1, 0), min(x + 2, width)):
                        j = ray_index_map[row, column]
                        if j >= 0 and j != i and roughness[j] > 0:
                            red += reflection[j, 0]
                            green += reflection[j, 1]
                            blue += reflection[j, 2]
                            reflection_count += one
            ambient_weight = f32(0.06) + f32(0.94) * visibility_sum / visibility_weight
            transmittance = np.exp(-extinction_per_m * range_m[i])
            for c, reflection_sum in enumerate((red, green, blue)):
                surface_radiance = (
                    direct[i, c] * max(shadow_visibility[i], f32(0))
                    + ambient[i, c] * ambient_weight
                    + emission[i, c]
                    + reflection_sum / reflection_count
                )
                radiance[y, x, c] = fog_color[c] + (surface_radiance - fog_color[c]) * transmittance
    return radiance


@jit_kernel
def generate_edge_rays(
    surface_ids: np.ndarray, rays: np.ndarray, ray_index_map: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (E, 2) rows and columns of the edge pixels, and the (4E, 3) directions of their subpixel rays.

    An edge pixel differs from one of its four neighbors in the (N,) `surface_ids`. `rays` is (N, 3).
    """
    height, width = ray_index_map.shape
    edge_pixels = np.empty((len(rays), 2), np.int32)
    edge_count = 0
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            i = ray_index_map[y, x]
            neighbors = (
                ray_index_map[y, x - 1],
                ray_index_map[y, x + 1],
                ray_index_map[y - 1, x],
                ray_index_map[y + 1, x],
            )
            if i >= 0 and min(neighbors) >= 0:
                is_edge = False
                for j in neighbors:
                    is_edge |= surface_ids[j] != surface_ids[i]
                # Branchless append: the entry is overwritten unless the count advances.
                edge_pixels[edge_count, 0] = y
                edge_pixels[edge_count, 1] = x
                edge_count += is_edge
    subpixel_rays = np.empty((4 * edge_count, 3), np.float32)
    for edge_index in range(edge_count):
        y, x = edge_pixels[edge_index, 0], edge_pixels[edge_index, 1]
        for axis in range(3):
            x_difference = rays[ray_index_map[y, x + 1], axis] - rays[ray_index_map[y, x - 1], axis]
            y_difference = rays[ray_index_map[y + 1, x], axis] - rays[ray_index_map[y - 1, x], axis]
            for k in range(4):
                offset = f32(0.5) * (SUBPIXEL_OFFSETS[k, 0] * x_difference + SUBPIXEL_OFFSETS[k, 1] * y_difference)
                subpixel_rays[4 * edge_index + k, axis] = rays[ray_index_map[y, x], axis] + offset
    return edge_pixels[:edge_count], subpixel_rays


@jit_kernel
def antialias_edges(
    radiance: np.ndarray,
    edge_pixels: np.ndarray,
    subpixel_surface_ids: np.ndarray,
    surface_ids: np.ndarray,
    ray_index_map: np.ndarray,
) -> None:
    """Replaces each of the (E, 2) `edge_pixels` of the (H, W, 3) `radiance` by the mean of its four subpixel samples.

    A sample copies the nearest pixel whose entry in `surface_ids` equals its own in the (4E,) `subpixel_surface_ids`.
    A surface that no primary ray hits is therefore not drawn, so nothing in the image lacks a label.
    """
    edge_radiance = np.zeros((len(edge_pixels), 3), np.float32)
    for edge_index in range(len(edge_pixels)):
        y, x = edge_pixels[edge_index, 0], edge_pixels[edge_index, 1]
        for k in range(4):
            surface_id = subpixel_surface_ids[4 * edge_index + k]
            row, column = y, x
            if surface_ids[ray_index_map[y, x]] != surface_id:
                min_squared_distance = f32(9)
                for dy in range(-1, 2):
                    for dx in range(-1, 2):
                        j = ray_index_map[y + dy, x + dx]
                        x_distance = f32(dx) - SUBPIXEL_OFFSETS[k, 0]
                        y_distance = f32(dy) - SUBPIXEL_OFFSETS[k, 1]
                        squared_distance = x_distance**2 + y_distance**2
                        if j >= 0 and surface_ids[j] == surface_id and squared_distance < min_squared_distance:
                            min_squared_distance = squared_distance
                            row, column = y + dy, x + dx
            for c in range(3):
                # Without the clamp, one sample of a light source would saturate the pixel and the edge would alias.
                max_radiance = max(radiance[y, x, c], f32(_MAX_EDGE_RADIANCE))
                edge_radiance[edge_index, c] += f32(0.25) * min(radiance[row, column, c], max_radiance)
    for edge_index in range(len(edge_pixels)):
        for c in range(3):
            radiance[edge_pixels[edge_index, 0], edge_pixels[edge_index, 1], c] = edge_radiance[edge_index, c]
