"""Effects that are drawn in image space: the point images of distant lights, and falling rain and snow."""

from typing import NamedTuple

import cv2
import numpy as np

from scenario_gen.core.seeds import create_rng
from scenario_gen.raycast.view import View
from scenario_gen.renderers.raytrace.environment import Lighting
from scenario_gen.renderers.raytrace.lights import HEADLAMP_SPOT_EXPONENT


class _Particles(NamedTuple):
    particle_count: int
    radius_m: float
    fall_distance_m: float  # during one exposure
    max_opacity: int  # of 255


class _ProjectedPoints(NamedTuple):
    pixels: np.ndarray  # (N, 2) x and y
    range_m: np.ndarray  # (N,)
    clearance_m: np.ndarray  # (N,) from each point to the surface at its pixel; -inf outside the image


_PARTICLES = {"rain": _Particles(5000, 0.0007, 0.13, 70), "snow": _Particles(6000, 0.0035, 0.02, 200)}
_PARTICLE_MIN_CORNER_M = (-7.0, -7.0, 0)  # relative to the ego
_PARTICLE_MAX_CORNER_M = (7.0, 7.0, 4)
_MIN_PARTICLE_RANGE_M = 0.4
_SUBPIXEL_BITS = 3
_MIN_POINT_LIGHT_RANGE_M = 14  # primary rays resolve a nearer light, so its point image gets no brighter


def add_light_bloom_sources(radiance: np.ndarray, view: View, lighting: Lighting, pixel_angle_rad: float) -> None:
    """Adds each visible light of `view` to its pixel of the (H, W, 3) `radiance`, as a source of bloom.

    A distant light is smaller than `pixel_angle_rad`, so primary rays usually miss it.
    """
    lights = view.accelerated_scene.mesh.lights
    sky = lighting.sky
    if not (sky.light_intensity and lights.light_count):
        return
    pixels, range_m, clearance_m = _project_points(view, lights.position_m)
    spot_cosine = np.einsum("ij,ij->i", view.origin_m - lights.position_m, lights.direction) / range_m
    # The pixel must show the object that carries the light, or the bloom would reveal an object without a label.
    is_visible = (np.abs(clearance_m) < 0.6 + 0.02 * range_m) & (spot_cosine > 0)
    is_headlamp = lights.spot_exponent > HEADLAMP_SPOT_EXPONENT
    is_downlight = lights.direction[:, 2] < -0.9
    beam = np.select([is_headlamp, is_downlight], [0.012 * spot_cosine**4, 0.02], 0.45 * spot_cosine)
    pixel_area_m2 = np.square(np.maximum(range_m, _MIN_POINT_LIGHT_RANGE_M) * pixel_angle_rad)
    gain = sky.light_intensity * beam * np.exp(-sky.extinction_per_m * range_m / 2) / pixel_area_m2
    columns, rows = np.rint(pixels[is_visible]).astype(int).T
    np.add.at(radiance, (rows, columns), lights.intensity[is_visible] * gain[is_visible, None])


def add_precipitation(radiance: np.ndarray, view: View, lighting: Lighting, pixel_angle_rad: float) -> None:
    """Draws the rain or snow of `lighting` into the (H, W, 3) `radiance` of `view`, as motion-blurred streaks."""
    if lighting.precipitation is None:
        return
    particles = _PARTICLES[lighting.precipitation]
    rng = create_rng(lighting.seed, "falling")
    shape = (particles.particle_count, 3)
    ego_position_m = view.accelerated_scene.scene.world_from_ego[:3, 3]
    starts_m = rng.uniform(_PARTICLE_MIN_CORNER_M, _PARTICLE_MAX_CORNER_M, shape) + ego_position_m
    mean_direction = np.array([*rng.normal(0, 0.2, 2), -1])
    displacements_m = (mean_direction + rng.normal(0, 0.05, shape)) * particles.fall_distance_m
    starts = _project_points(view, starts_m)
    ends = _project_points(view, starts_m + displacements_m)
    is_visible = (starts.clearance_m > 0) & (ends.clearance_m > 0) & (starts.range_m > _MIN_PARTICLE_RANGE_M)
    # Drop the streaks that cross the seam of a panorama.
    is_visible &= np.abs(starts.pixels - ends.pixels).max(axis=1) < radiance.shape[1] / 4

    widths_px = 2 * particles.radius_m / (starts.range_m[is_visible] * pixel_angle_rad)
    start_points = (starts.pixels[is_visible] * 2**_SUBPIXEL_BITS).astype(int)
    end_points = (ends.pixels[is_visible] * 2**_SUBPIXEL_BITS).astype(int)
    opacity = np.zeros(radiance.shape[:2], np.uint8)
    for start, end, width_px in zip(start_points, end_points, widths_px, strict=True):
        streak_opacity = min(width_px, 1) * particles.max_opacity
        cv2.line(opacity, start, end, streak_opacity, max(int(width_px), 1), cv2.LINE_AA, _SUBPIXEL_BITS)
    rows, columns = np.nonzero(opacity)
    color = lighting.sky.ambient_color * 0.75 + 0.12 * lighting.sky.light_intensity
    radiance[rows, columns] += (color - radiance[rows, columns]) * (opacity[rows, columns, None] / np.float32(255))


def _project_points(view: View, points_m: np.ndarray) -> _ProjectedPoints:
    offsets_m = points_m - view.origin_m
    range_m = np.linalg.norm(offsets_m, axis=1) + 1e-9
    lens = view.camera.lens
    pixels, is_valid = lens.project(offsets_m @ view.world_from_camera[:3, :3])
    columns, rows = np.clip(np.rint(np.nan_to_num(pixels)), 0, np.subtract(lens.size_px, 1)).astype(int).T
    ray_indices = view.ray_grid.ray_index_map[rows, columns]
    clearance_m = np.where(is_valid & (ray_indices >= 0), view.hits.range_m[ray_indices] - range_m, -np.inf)
    return _ProjectedPoints(pixels, range_m, clearance_m)
